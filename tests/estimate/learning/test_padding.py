"""A small policy acts alike inside a larger space."""

import jax
import numpy as np
import pytest

import rcjax
from rcjax.core.networks import coordinates, function_spaces
from rcjax.core.networks.maps import Map
from rcjax.core.networks.policies import unrestricted
from rcjax.core.seeds import Seed
from rcjax.estimate.learning import padding

SEEN, ACTIONS = (coordinates.unscaled(rcjax.Box(-np.ones(size), 1)) for size in (3, 2))


def space(name):
    return function_spaces.fitted(function_spaces.policy_space(name), SEEN, ACTIONS)


def drawn(name):
    network, generator = Map.random(space(name), SEEN, ACTIONS, Seed.of()), np.random.default_rng(0)
    weights = jax.tree.map(lambda x: generator.normal(size=x.shape).astype("f4"), network.weights)
    return unrestricted(network.replace(weights=weights))


@jax.jit
def actions(policy):
    """Along three steps, so that a history counts."""
    seen = np.random.default_rng(1).normal(size=(3, 3, 100)).astype("f4")
    memory, taken = np.zeros((policy.memory_size, 100), "f4"), []
    for now in seen:
        inputs = jax.numpy.concatenate([now, memory])
        taken.append(policy.act(inputs))
        memory = policy.remember(inputs, taken[-1])
    return taken


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("affine", "mlp:8x8"),
        ("mlp:2", "mlp:8x8x8"),
        ("mlp:2x3", "mlp:4x4+history:2"),
        ("affine+history:2", "mlp:4+history:3"),
    ],
)
def test_a_policy_acts_alike_in_a_larger_space(small, large):
    policy = drawn(small)
    embedded = padding.inside(policy, space(large))
    assert embedded.network.space.name == large
    np.testing.assert_allclose(actions(embedded), actions(policy), atol=2e-5)


@pytest.mark.parametrize(
    ("small", "large"), [("mlp:2", "affine"), ("affine+history:2", "mlp:8"), ("mlp:2x2", "mlp:8")]
)
def test_a_space_that_may_lack_the_policy_is_refused(small, large):
    assert padding.inside(drawn(small), space(large)) is None


@pytest.mark.parametrize("name", ["affine", "mlp:1", "mlp:16", "gru:2"])
def test_padding_can_be_cut_off_again(name):
    policy = drawn(name)
    again = padding.cut_to(padding.padded(policy), space(name))
    jax.tree.map(np.testing.assert_array_equal, again, policy)
