"""A run knows the user's code again, and runs that kept no signature still open."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rcjax
from rcjax.core.networks import coordinates, policies
from rcjax.core.networks.function_spaces import Identity, Perceptron
from rcjax.core.networks.maps import Map
from rcjax.core.networks.modules import Custom
from rcjax.core.networks.wrapped import Adapter, Wrapped
from rcjax.core.seeds import Seed
from rcjax.policies import names
from rcjax.results.stored_policy import IN_NPZ
from tests.core.networks.test_wrapped import holding
from tests.policies.test_importing import FREE, OBSERVATIONS, graph, op, sized
from tests.probes import quiz

X = OBSERVATIONS[0]


def run_of(policy, task=FREE, encoder=None, guide=None):
    ends = [coordinates.unscaled(each) for each in (task.observation_space, task.action_space)]
    weights = guide.init(Seed.of(), ends[0].size, ends[1].size) if guide else {}
    imported = dataclasses.replace(names.read(policy, task), guide=guide)
    network = policies.unrestricted(Map(imported, weights, *ends))
    spaces = Custom(encoder) if encoder else Identity(), Identity()
    h, g = (Map.random(each, end, end, Seed.of()) for each, end in zip(spaces, ends, strict=True))
    return holding(Wrapped(network, Adapter(h, g, np.zeros((ends[1].size, 1)))))


@pytest.mark.parametrize(
    ("task", "own", "alike", "others"),
    [
        (FREE, lambda x: 2 * x, lambda x: x + x, [lambda x: 2.1 * x, lambda x: (2 * x).clip(-5)]),
        (sized(rcjax.Discrete(4)), jnp.argmax, lambda x: x, [jnp.argmin, lambda x: x[:3]]),
        (quiz(), lambda cue: cue, lambda cue: cue % 3, [lambda cue: cue % 2, lambda: 0]),
    ],
    ids=["continuous", "choices", "finite"],
)
def test_a_function_is_known_by_its_actions(task, own, alike, others, tmp_path):
    run = run_of(own, task)
    run._policy.arrays.update(IN_NPZ.read(tmp_path, IN_NPZ.write(tmp_path, run._policy)).arrays)
    observation = X if task.observation_space.shape else 2
    np.testing.assert_allclose(rcjax.load_policy(run, policy=alike)(observation), own(observation))
    for other in others:
        with pytest.raises(ValueError, match="policy= is not this run's"):
            rcjax.load_policy(run, policy=other, adapted=False)


def test_a_function_is_passed_without_its_options_and_may_load_under_jit(tmp_path):
    (tmp_path / "own.py").write_text("def half(x): return x / 2")
    name = f"{tmp_path}/own.py:half"
    run = run_of(f"{name},actions=rescale", sized(rcjax.Box(np.zeros(4), 8)))
    action = jax.jit(lambda x: rcjax.load_policy(run, policy=name)(x))(X)
    np.testing.assert_allclose(action, 4 + 2 * X, atol=1e-5)


def test_a_policy_that_trained_with_a_guide_is_known_without_it():
    task = sized(rcjax.Discrete(4))
    run = run_of(jnp.argmax, task, guide=Perceptron((8,)))
    assert rcjax.load_policy(run, policy=jnp.argmax)(X) == X.argmax()


def test_a_module_is_known_by_its_outputs():
    own, other = (nn.Sequential([nn.Dense(5), f, nn.Dense(4)]) for f in (nn.relu, nn.tanh))
    run = run_of(jnp.sin, encoder=own)
    assert rcjax.load_policy(run, policy=jnp.sin, encoder=own.clone())(X).shape == (4,)
    with pytest.raises(ValueError, match="encoder= is not this run's flax:Sequential"):
        rcjax.load_policy(run, policy=jnp.sin, encoder=other)


def test_a_run_without_signatures_still_loads():
    run = run_of(jnp.sin)
    for part in ("inputs", "outputs"):
        del run._policy.arrays[f"signatures/policy/{part}"]
    np.testing.assert_allclose(rcjax.load_policy(run, policy=jnp.sin)(X), np.sin(X), atol=1e-6)


def test_a_stored_graph_loads_even_if_importing_would_refuse_it(tmp_path):
    run = run_of(graph(tmp_path / "p.onnx", op("Identity", "x")))
    norm = op("BatchNormalization", "x", *["ones"] * 4, training_mode=1, outputs=3)
    file = graph(tmp_path / "p.onnx", norm, ones=np.ones(4, np.float32))
    run._policy.arrays["imported/network/file"] = np.frombuffer(file.read_bytes(), np.uint8)
    np.testing.assert_allclose(rcjax.load_policy(run)(X), X, atol=1e-4)
