import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import rcjax
from rcjax.core import episodes as loop
from rcjax.core.networks import function_spaces, policies
from rcjax.core.networks.coordinates import OneHot
from rcjax.core.networks.maps import Map
from rcjax.core.seeds import Seed
from tests import probes

KEY = jax.random.key(0)
LINE = probes.ready(probes.counter())[0].observations


def member(name, source=LINE, target=LINE, actions=LINE):
    space = function_spaces.fitted(
        function_spaces.parse("encoder", name, skip=True), source, actions
    )
    return Map.random(space, source, target, Seed.of())


def outputs(network, observations, actions):
    memory, found = np.zeros((network.memory_size, 1), "f4"), []
    for seen, action in zip(observations, actions, strict=True):
        inputs = jnp.concatenate([jnp.reshape(seen, (-1, 1)), memory])
        found.append(network(inputs)[:, 0])
        memory = network.remember(inputs, jnp.reshape(action, (-1, 1)))
    return np.array(found)


def test_a_history_holds_the_last_observations_and_actions_and_the_first_fills_the_past():
    network = member("affine+history:3", target=OneHot(6)).affine(np.eye(6))
    found = outputs(network, [1.0, 2.0, 3.0, 4.0], [10.0, 20.0, 30.0, 40.0])
    wanted = [[1, 0, 1, 0, 1, 0], [2, 10, 1, 0, 1, 0], [3, 20, 2, 10, 1, 0], [4, 30, 3, 20, 2, 10]]
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize(
    ("small", "large"),
    [("affine", "affine+history:2"), ("affine+history:2", "mlp:4+history:5"), ("affine", "gru:4")],
)
def test_a_larger_space_holds_the_smaller_ones_member(small, large):
    steps = np.random.default_rng(0).normal(size=(2, 8)).astype("f4")
    lifted = member(large).lifted(member(small))
    np.testing.assert_allclose(outputs(lifted, *steps), outputs(member(small), *steps), atol=1e-5)
    assert member(small).lifted(member(large)) is None


def test_the_gru_is_flaxs():
    network, steps = member("gru:5"), np.random.default_rng(0).normal(size=(2, 6)).astype("f4")
    weights, cell = network.weights, nn.GRUCell(5)
    layers = {
        f"{side}{gate}": {"kernel": kernel.T, "bias": bias[:, 0]}
        for side, name in (("i", "gates"), ("h", "recurrent"))
        for gate, kernel, bias in zip(
            "zrn", *(np.split(weights[name][part], 3) for part in ("kernel", "bias")), strict=True
        )
    }
    carry, wanted = np.zeros(5, "f4"), []
    for seen, action in zip(steps[0], [0, *steps[1]], strict=False):
        carry, _ = cell.apply({"params": layers}, carry, np.float32([seen, action]))
        wanted.append(weights["output"]["kernel"] @ carry)
    np.testing.assert_allclose(outputs(network, *steps), wanted, atol=1e-5)


@pytest.mark.parametrize(
    "space", ["gru:3", "mlp:4+history:2", nn.LSTMCell(3), nnx.GRUCell(1, 2, rngs=nnx.Rngs(0))]
)
def test_memory_never_leaks_between_episodes_and_is_recalled_as_it_was(space):
    task, _ = probes.ready(probes.counter(ends_at=3))
    policy = policies.unrestricted(member(space, task.observations, task.actions, task.actions))

    @jax.jit
    def played(policy):
        start = loop.Episodes.start(task, policy, KEY, 2)
        steps = loop.collect(task, policy, start, KEY, 9, explores=False)[1]
        columns = jax.tree.map(lambda x: loop.as_columns(x)[0], steps.replace(states=None))
        return steps.inputs, columns.inputs, loop.recalled(policy, columns, 9)

    inputs, columns, recalled = played(policy)
    assert inputs[2, 1:].any()
    assert not inputs[0, 1:].any()
    np.testing.assert_array_equal(inputs[:3], inputs[3:6])
    np.testing.assert_allclose(recalled, columns, atol=1e-6)


def counting(start):
    """It acts 1 at its third step alone, and earns 1 for that."""
    return rcjax.Recurrent(
        lambda n, seen: ({"n": n["n"] + 1}, (n["n"] == start + 2) * 1), {"n": start}
    )


@pytest.mark.parametrize("start", [0, 7])
def test_a_recurrent_policy_starts_each_episode_from_its_own_state(start):
    def step(key, count, action, params):
        return count + 1, jnp.zeros(1), action * 10.0**count, False

    task = dataclasses.replace(probes.counter(), step=step)
    assert rcjax.evaluate(counting(start), task, KEY, episodes=3).tolist() == [100] * 3
    policy = rcjax.import_policy(counting(start), task)
    assert isinstance(policy, rcjax.Recurrent)
    assert jax.lax.scan(policy, policy.initial_state, np.zeros((4, 1)))[1].tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda state, seen: (jnp.zeros(3), 0), r"returns a state like float32\[3\], but starts"),
        (lambda state, seen: 0, r"must return 2 values"),
        (lambda state, seen: (state, 0.5), "must return an integer"),
    ],
)
def test_a_bad_recurrent_policy_is_refused_by_name(step, message):
    with pytest.raises(ValueError, match=message):
        rcjax.import_policy(rcjax.Recurrent(step, np.zeros(2, "f4")), probes.counter())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"decoder": "gru:4"}, "a decoder keeps no memory"),
        ({"decoder": nn.GRUCell(3)}, "a decoder keeps no memory"),
        ({"encoder": "identity+history:4"}, "write affine\\+history:8"),
        ({"encoder": "affine+history:0"}, "history's length must be"),
        ({"ladder": "affine+history:4,affine+history:2"}, "from the smallest to the largest"),
    ],
)
def test_a_bad_space_with_memory_is_refused(options, message, compilations):
    with pytest.raises(ValueError, match=message):
        rcjax.compare(probes.quiz(), probes.quiz(), **options)
    assert compilations == []


def test_the_exact_solver_refuses_memory():
    task = rcjax.finite_task(horizon=1, initial=[1], transition=[[[1]] * 2], reward=[[0, 1]])
    with pytest.raises(ValueError, match="allows no memory"):
        rcjax.exact(task, task, encoder="any+history:2")
