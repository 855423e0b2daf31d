"""g∘π∘h in all sixteen pairings of discrete and continuous spaces."""

import itertools

import flax.linen as nn
import jax
import numpy as np
import pytest
import scipy.special
import scipy.stats

from rcjax import Box, load_policy
from rcjax.core.networks import coordinates, function_spaces, policies
from rcjax.core.networks.coordinates import OneHot
from rcjax.core.networks.function_spaces import Identity, Perceptron
from rcjax.core.networks.maps import Map
from rcjax.core.networks.modules import Custom
from rcjax.core.networks.wrapped import Adapter, Wrapped
from rcjax.core.seeds import Seed
from rcjax.policies import storage
from rcjax.verbs.compare.result import Comparison

GENERATOR = np.random.default_rng(0)
SAMPLES = np.array([[1.0, 0.5], [0.0, 2.0]]) @ GENERATOR.normal(size=(2, 99)) + 0.1
SQUARE = coordinates.from_samples(Box([-0.3, -0.3], [0.4, 0.4]), SAMPLES)
PAIRINGS = list(itertools.product([OneHot(3), SQUARE], repeat=4))
NAMES = ["".join("d" if isinstance(s, OneHot) else "c" for s in spaces) for spaces in PAIRINGS]


def wrapped_between(o1, o2, a2, a1, space=Perceptron((8,))):  # noqa: B008
    encoder = Map.random(space, o1, o2, Seed.of("h")).rescaled(2.0)
    policy = policies.unrestricted(Map.random(Perceptron((8,)), o2, a2, Seed.of("π")).rescaled(2.0))
    decoder = Map.random(space, a2, a1, Seed.of("g")).rescaled(2.0)
    return Wrapped(policy, Adapter(encoder, decoder, np.full((a1.size, 1), -0.5, np.float32)))


def observations_of(space):
    return np.arange(3) if isinstance(space, OneHot) else SAMPLES[:, :3].astype(np.float32)


def element_of(outputs, space):
    return np.argmax(outputs, 0) if isinstance(space, OneHot) else space.elements(outputs)


def composed(wrapped, observations):
    """The definition: each function receives an element of a space, and nothing else."""
    h, policy, g = wrapped.adapter.encoder, wrapped.policy, wrapped.adapter.decoder
    for function, source, target in (
        (h, h.source, h.target),
        (policy, h.target, g.source),
        (g, g.source, g.target),
    ):
        observations = element_of(function(source.features(observations)), target)
    return observations


def paths(function, features, space):
    """Each element that `function` may pass on while training, with its probability."""
    outputs = function(features)
    if not isinstance(space, OneHot):
        return [(1.0, space.features(space.elements(outputs)))]
    return [(p, np.eye(3)[:, [i]]) for i, p in enumerate(scipy.special.softmax(outputs[:, 0]))]


@pytest.mark.parametrize("spaces", PAIRINGS, ids=NAMES)
def test_acting_has_no_side_channel(spaces):
    wrapped, observations = wrapped_between(*spaces), observations_of(spaces[0])
    actions = spaces[3].elements(wrapped.act(spaces[0].features(observations)))
    np.testing.assert_allclose(actions, composed(wrapped, observations), atol=1e-5)


@pytest.mark.parametrize("spaces", PAIRINGS, ids=NAMES)
def test_training_uses_the_exact_marginal(spaces):
    o1, o2, a2, a1 = spaces
    wrapped, features = wrapped_between(*spaces), o1.features(observations_of(o1))[:, :1]
    action = np.eye(a1.size)[:, :1]
    expected = 0.0
    for p, observation in paths(wrapped.adapter.encoder, features, o2):
        for q, passed in paths(wrapped.policy, observation, a2):
            outputs = np.ravel(wrapped.adapter.decoder(passed))
            density = scipy.stats.norm.pdf(action[:, 0], outputs, np.exp(-0.5)).prod()
            expected += p * q * (scipy.special.softmax(outputs)[0] if a1.size == 3 else density)
    log_probability = wrapped.distribution(features).log_probability(action)
    np.testing.assert_allclose(log_probability, np.log(expected), atol=1e-3)


@pytest.mark.parametrize("a1", [OneHot(3), SQUARE], ids=["categorical", "mixture"])
def test_samples_follow_the_marginal(a1):
    distribution = wrapped_between(OneHot(3), SQUARE, OneHot(3), a1).distribution(np.eye(3))
    samples = jax.vmap(distribution.sample)(distribution.noise(jax.random.key(0), 20_000))
    mean = distribution.probabilities if a1.size == 3 else distribution.means @ distribution.shares
    np.testing.assert_allclose(samples.mean(0), mean, atol=0.03)


def holding(wrapped):
    fields = dict.fromkeys(Comparison.__dataclass_fields__)
    return Comparison(**{**fields, "_policy": storage.store(wrapped)})


@pytest.mark.parametrize("spaces", PAIRINGS, ids=NAMES)
def test_a_stored_policy_acts_as_it_did(spaces):
    wrapped, observations = wrapped_between(*spaces), observations_of(spaces[0])
    actions = jax.vmap(load_policy(holding(wrapped)), -1, -1)(observations)
    np.testing.assert_allclose(actions, composed(wrapped, observations), atol=1e-5)


def test_a_users_module_is_a_space_and_must_be_supplied_to_load():
    module = nn.Sequential([nn.Dense(5), nn.relu, nn.Dense(2)])
    wrapped = wrapped_between(SQUARE, SQUARE, SQUARE, SQUARE, Custom(module))
    with pytest.raises(ValueError, match="pass it as encoder="):
        load_policy(holding(wrapped))
    policy = load_policy(holding(wrapped), encoder=module, decoder=module)
    expected = composed(wrapped, observations_of(SQUARE))[:, 0]
    np.testing.assert_allclose(policy(SAMPLES[:, 0]), expected, atol=1e-5)


@pytest.mark.parametrize("space", [Identity(), Perceptron(()), Perceptron((8, 8))])
def test_the_identity_is_in_the_tasks_own_units(space):
    plane = Box([-np.inf] * 2, np.inf)
    source, target = (coordinates.from_samples(plane, s) for s in (SAMPLES, 5 * SAMPLES[::-1] + 3))
    identity = Map.random(space, source, target, Seed.of()).identity()
    np.testing.assert_allclose(
        target.elements(identity(source.features(SAMPLES))), SAMPLES, atol=1e-4
    )


def test_the_members_of_a_small_space_are_all_of_its_tables():
    decoder = Map.random(Perceptron((8,)), OneHot(2), OneHot(3), Seed.of())
    tables = [tuple(np.argmax(member(np.eye(2)), 0).tolist()) for member in decoder.members()]
    assert tables == list(itertools.product(range(3), repeat=2))
    assert decoder.count() == 9


def test_without_its_skip_an_mlp_claims_no_affine_members():
    decoder = Map.random(Perceptron((8,), skip=False), OneHot(2), OneHot(2), Seed.of())
    assert (decoder.identity(), decoder.count()) == (None, None)


@pytest.mark.parametrize("text", ["mlp", "mlp:", "mlp:0", "mlp:8x", "mlp:99999", "cnn", "", 3])
def test_bad_spaces_are_refused(text):
    with pytest.raises(ValueError, match=r"encoder.*; use "):
        function_spaces.parse("encoder", text, skip=True)
