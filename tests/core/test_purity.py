"""`evaluate` and `Game` give on any mesh what they give on one device."""

import contextlib
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

import rcjax
from rcjax.core import purity
from tests import probes
from tests.core.test_game import playing, small

pytestmark = pytest.mark.skipif(jax.device_count() < 2, reason="it needs two devices")
KEY, SPLIT, WHOLE = jax.random.key(0), PartitionSpec("cells"), PartitionSpec()


def mesh_of(kind, names=("cells",)):
    devices = np.array(jax.devices()[:2]).reshape(-1, *[1] * (len(names) - 1))
    return Mesh(devices, names, axis_types=(kind,) * len(names))


def shard_map(function, mesh, **options):
    return jax.shard_map(jax.vmap(function), mesh=mesh, in_specs=SPLIT, out_specs=SPLIT, **options)


def vmap(function, mesh):
    return jax.vmap(function)


# How the cells are mapped, on which mesh, and whether that is also the context's.
WAYS = {
    "shard_map": (shard_map, AxisType.Auto, False),
    "unchecked shard_map": (functools.partial(shard_map, check_vma=False), AxisType.Auto, False),
    "explicit shard_map": (shard_map, AxisType.Explicit, True),
    "explicit vmap": (vmap, AxisType.Explicit, False),
    "explicit vmap, set_mesh": (vmap, AxisType.Explicit, True),
    "automatic vmap, set_mesh": (vmap, AxisType.Auto, True),
}


def assert_spreads(function, cells, way, names=("cells",)):
    mapping, kind, is_set = WAYS[way]
    mesh = mesh_of(kind, names)
    spread = jax.device_put(cells, NamedSharding(mesh, SPLIT))
    with jax.set_mesh(mesh) if is_set else contextlib.nullcontext():
        found = jax.jit(mapping(function, mesh))(spread)
    assert len(found.addressable_shards[0].data) == 1
    assert not np.array_equal(*np.asarray(found))
    np.testing.assert_allclose(found, jax.jit(jax.vmap(function))(cells), rtol=1e-4, atol=1e-6)


def push(gain):
    return lambda seen: jnp.where(gain * seen[2] + seen[3] > 0, 2, 1)


def smoothed(gain):
    def step(last, seen):
        return gain * seen[2], jnp.where(last + seen[3] > 0, 2, 1)

    return rcjax.Recurrent(step, jnp.float32(0))


def returns(policy, task="cartpole-up", key=KEY, **options):
    return rcjax.evaluate(policy, task, key, episodes=4, **options)


SCORES = {
    "keys": lambda x: returns(push(-1.0), key=jax.random.key(x.astype(int))),
    "params": lambda x: returns(push(-1.0), params={"gravity": 9 + x}),
    "weights": lambda x: returns(push(x)),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("varied", SCORES)
def test_evaluate_spreads(varied, way):
    assert_spreads(SCORES[varied], jnp.array([-5.0, 5.0]), way)


@pytest.mark.parametrize("way", ["shard_map", "explicit vmap"])
@pytest.mark.parametrize("task", ["cartpole-up,physics=mjx", "inverted-pendulum,physics=c"])
def test_a_policy_with_memory_spreads_on_a_simulator(task, way):
    assert_spreads(lambda gain: returns(smoothed(gain), task), jnp.array([-5.0, 5.0]), way)


def test_results_vary_along_no_more_axes_than_the_inputs():
    assert_spreads(SCORES["weights"], jnp.array([-5.0, 5.0]), "shard_map", ("cells", "unused"))


@pytest.mark.parametrize("way", ["shard_map", "explicit vmap, set_mesh"])
def test_a_game_spreads_and_its_policy_is_scored_in_place(way):
    with jax.set_mesh(mesh_of(AxisType.Explicit)):
        game = small(probes.quiz(), probes.quiz(), decoder="permutation")

    def play(key):
        _, metrics, state = playing(game, 2)(key, 1.0)
        return jnp.append(metrics.policy_loss, returns(game.wrapped(state), probes.quiz()))

    assert_spreads(play, jax.random.split(KEY), way)


def test_gradients_pass_between_the_devices_as_in_plain_jax():
    def cost(shared, own):
        return jax.lax.scan(lambda total, x: (jnp.sin(total + shared * x), None), 0.0, own)[0]

    def total(shared, owns):
        spread = jax.shard_map(
            jax.vmap(functools.partial(purity.call, cost), (None, 0)),
            mesh=mesh_of(AxisType.Auto),
            in_specs=(WHOLE, SPLIT),
            out_specs=SPLIT,
        )
        return spread(shared, owns) @ jnp.array([1.0, 3.0])

    def plain(shared, owns):
        return jax.vmap(cost, (None, 0))(shared, owns) @ jnp.array([1.0, 3.0])

    point = 0.7, jnp.arange(6.0).reshape(2, 3)
    found, expected = (jax.grad(each, (0, 1))(*point) for each in (total, plain))
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-5), found, expected)


def test_a_verb_ignores_the_callers_mesh(uncached):
    def trained():
        result = rcjax.train(probes.quiz(), preset="quick", progress=False)
        return jax.tree.leaves(rcjax.load_policy(result).weights)

    with jax.set_mesh(mesh_of(AxisType.Explicit)):
        found = trained()
    jax.tree.map(np.testing.assert_array_equal, found, trained())
