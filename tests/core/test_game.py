"""The public game, as a researcher's own program would use it."""

import dataclasses

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from jax.sharding import Mesh, PartitionSpec

import rcjax
from rcjax.core.networks.products import few_launches
from rcjax.core.seeds import Seed
from tests import probes

KEY = jax.random.key(0)
SMALL = {
    "pg": {"environments": 8, "steps": 4},
    "ppo": {"environments": 8, "steps": 4, "epochs": 1, "minibatches": 2},
    "sac": {"environments": 4, "batch": 8, "history": 16, "warm_up": 1},
}


class Linen(nn.Module):
    outputs: int = 3

    @nn.compact
    def __call__(self, features):
        TRACED.append(1)
        return nn.Dense(self.outputs)(nn.tanh(nn.Dense(16)(features)))


TRACED = []


def small(task1, task2, learner="pg", **options):
    budget = rcjax.Budget(game_learner=SMALL[learner])
    spaces = {"policy": "affine", "encoder": "affine", "decoder": "affine"} | options
    return rcjax.Game(task1, task2, learner=learner, budget=budget, progress=False, **spaces)


def playing(game, steps):
    def play(key, alpha):
        def step(state, key):
            return game.step(key, state)

        state, metrics = jax.lax.scan(step, game.init(key, alpha), jax.random.split(key, steps))
        return game.score(key, state, episodes=64), metrics, state

    return play


@pytest.mark.slow
def test_the_form_with_few_launches_takes_the_same_steps():
    spaces = dict.fromkeys(("policy", "encoder", "decoder"), "mlp:6")
    game = small("cartpole-up", "cartpole-down", "ppo", **spaces)
    start = game.init(KEY, 1.0)

    def second_step():
        return game.step(jax.random.key(1), game.step(KEY, start)[0])

    with few_launches(True):
        assert "dot_general" not in str(jax.make_jaxpr(game.actor(start).act)(jnp.ones((4, 99))))
        found = second_step()
    chex.assert_trees_all_close(found, second_step(), atol=1e-4)


@pytest.fixture(scope="module")
def grid():
    """The tasks are the same, so the adversary can hurt task 1 only by failing task 2."""
    spaces = {"encoder": "identity", "decoder": "identity"}
    game = rcjax.Game(probes.quiz(), probes.quiz(), policy=Linen(), progress=False, **spaces)
    return game, jax.jit(jax.vmap(jax.vmap(playing(game, 100), (None, 0)), (0, None)))


KEYS, ALPHAS = jax.random.split(KEY, 2), jnp.array([0.1, 10.0])


@pytest.mark.slow
def test_alpha_trades_the_policys_score_for_a_gap(grid):
    scores, metrics, _ = grid[1](KEYS, ALPHAS)
    np.testing.assert_array_equal(scores.policy_score, [[1, 0]] * 2)
    np.testing.assert_array_equal(scores.gap, [[0, 1]] * 2)
    assert all(each.shape == (2, 2, 100) and np.isfinite(each).all() for each in metrics)
    assert metrics.task2_return[0, 0, 0] < 0.6 < 0.9 < metrics.task2_return[0, 0, -1]


def test_a_cell_ignores_its_neighbours_and_nothing_is_traced_twice(grid, compilations):
    first = grid[1](KEYS, ALPHAS)
    keys, alphas = jnp.stack([jax.random.key(7), KEYS[1]]), jnp.array([0.1, jnp.nan])
    TRACED.clear(), compilations.clear()
    second = grid[1](keys, alphas)
    assert (TRACED, compilations) == ([], [])
    for one, other in zip(*map(jax.tree.leaves, (first, second)), strict=True):
        np.testing.assert_array_equal(one[1, 0], other[1, 0])
    assert np.isnan(second[0].gap[:, 1]).all()
    assert not np.array_equal(first[1].policy_loss[0, 0], second[1].policy_loss[0, 0])


def test_the_state_holds_flaxs_own_weights_and_gives_functions(grid):
    game, play = grid
    state = jax.tree.map(lambda leaf: leaf[0, 0], play(KEYS, ALPHAS)[2])
    assert Linen().apply(state.policy, np.eye(3)).argmax(1).tolist() == [0, 1, 2]
    for act in (game.policy(state), game.wrapped(state)):
        assert jax.vmap(act)(np.arange(3)).tolist() == [0, 1, 2]
    assert rcjax.evaluate(game.policy(state), probes.quiz(), KEY).tolist() == [1] * 256


@pytest.mark.slow
def test_steps_outside_jit_are_traced_once_with_any_kind_of_key(compilations):
    game = small(probes.aim(), probes.aim())
    state, _ = game.step(KEY, game.init(KEY, 1))
    compilations.clear()
    assert int(game.step(KEY, state)[0].iteration) == 2
    assert compilations == []
    legacy = game.init(jax.random.PRNGKey(0), 1.0)
    jax.tree.map(np.testing.assert_array_equal, legacy.policy, game.init(KEY, 1.0).policy)


@pytest.mark.slow
def test_the_game_is_the_one_that_compare_plays():
    tasks = probes.quiz(probes.RELABELLED), probes.quiz()
    options = {"iterations": 20, "encoder": "affine", "decoder": "affine", "progress": False}
    result = rcjax.compare(*tasks, method="paper", seeds=1, alphas=[0.01], **options)
    game, seed = rcjax.Game(*tasks, **options), Seed.of(0, "game", 0, 0.01)
    keys = jax.vmap(seed.step_key)(jnp.arange(20))
    start = game.init(seed.start_key(), 0.01)
    state, metrics = jax.lax.scan(lambda state, key: game.step(key, state), start, keys)
    for name, curve in metrics._asdict().items():
        np.testing.assert_allclose(result._curves["game"][0][name], curve, rtol=1e-3, atol=1e-5)
    kept = rcjax.load_policy(result).weights
    for role in ("policy", "encoder", "decoder"):
        for pair in zip(*map(jax.tree.leaves, (kept[role], getattr(state, role))), strict=True):
            np.testing.assert_allclose(*pair, atol=1e-4)


@pytest.mark.skipif(jax.device_count() < 2, reason="it needs two devices")
@pytest.mark.parametrize(
    ("learner", "task"),
    [
        ("pg", "cartpole-up,physics=mjx"),
        pytest.param("ppo", probes.quiz(), marks=pytest.mark.slow),
        pytest.param("sac", probes.aim(), marks=pytest.mark.slow),
        pytest.param("ppo", "cartpole-up,physics=mjx", marks=pytest.mark.slow),
        pytest.param("sac", "cartpole-up,physics=mjx,actions=continuous", marks=pytest.mark.slow),
        pytest.param("sac", "inverted-pendulum,physics=mjx", marks=pytest.mark.slow),
    ],
)
def test_it_is_spread_over_devices(learner, task):
    game, split = small(task, task, learner, threshold=0.5), PartitionSpec("cells")

    def play(key, alpha):
        return playing(game, 3)(key, alpha)[:2]

    mesh = Mesh(np.array(jax.devices()[:2]), ("cells",))
    sharded = jax.shard_map(jax.vmap(play), mesh=mesh, in_specs=split, out_specs=split)
    found, mapped = jax.jit(sharded)(KEYS, ALPHAS), jax.pmap(play)(KEYS, ALPHAS)
    for one, other in zip(*map(jax.tree.leaves, (found, mapped)), strict=True):
        assert np.isfinite(one).all()
        np.testing.assert_allclose(one, other, rtol=1e-3, atol=1e-5)
    assert found[1].policy_loss[0, -1] != found[1].policy_loss[1, -1]


@pytest.mark.slow
def test_nnx_modules_start_anew_from_each_key_and_each_player_has_its_optimiser():
    module = nnx.Linear(3, 3, rngs=nnx.Rngs(0))
    optimisers = {"optimizer": optax.optimistic_adam_v2(0.1), "adapter_optimizer": optax.sgd(0.0)}
    game = small(probes.quiz(), probes.quiz(), policy=module, encoder=module, **optimisers)
    start, other = game.init(KEY, 0.0), game.init(KEYS[0], 0.0)
    kernels = [each["kernel"][...] for each in (start.policy, start.encoder, other.policy)]
    assert len({each.tobytes() for each in kernels}) == 3
    state = jax.jit(playing(game, 60))(KEY, 0.0)[2]
    assert nnx.merge(nnx.graphdef(module), state.policy)(np.eye(3)).argmax(1).tolist() == [0, 1, 2]
    np.testing.assert_allclose(state.encoder["kernel"][...], kernels[1], atol=1e-6)


def test_a_wrapped_policy_has_its_true_derivative_in_both_modes():
    game = small(probes.aim(), probes.aim(), encoder="mlp:8", decoder="affine:0.5")
    state = game.init(KEY, 1.0)
    state = state.replace(policy=jax.tree.map(lambda leaf: 50 * leaf, state.policy))
    act = game.wrapped(state)
    for point in np.float32([[-0.5], [0.3], [5.0]]):
        slope = (act(point + 0.01) - act(point - 0.01)) / 0.02
        for jacobian in (jax.jacfwd, jax.jacrev):
            np.testing.assert_allclose(jacobian(act)(point)[0], slope, atol=1e-3)


def untraceable():
    def step(key, cue, answer, rewards):
        return cue, cue, 1.0 if answer == cue else 0.0, True

    return dataclasses.replace(probes.quiz(), step=step)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": Linen(2)}, "policy module must map a vector of 3 features to one of 3"),
        ({"encoder": nnx.Linear(5, 3, rngs=nnx.Rngs(0))}, "encoder module fails on a vector of 3"),
        ({"decoder": nnx.BatchNorm(3, rngs=nnx.Rngs(0))}, "decoder module"),
        ({"policy": "identity"}, "cannot be trained in the function space"),
        ({"optimizer": optax.adam}, "must be an optax transformation"),
        ({"learner": "dqn"}, "unknown learner"),
        ({"task1": untraceable()}, "step fails under jax.jit"),
    ],
)
def test_bad_input_is_refused_in_one_line_when_the_game_is_made(options, message, compilations):
    with pytest.raises(ValueError, match=message) as refusal:
        rcjax.Game(**{"task1": probes.quiz(), "task2": probes.quiz(), **options})
    assert "\n" not in str(refusal.value)
    assert compilations == []


@pytest.mark.slow
def test_the_callers_precision_changes_nothing():
    game = small(probes.aim(), probes.aim())
    usual = jax.jit(playing(game, 2))(KEY, 1.0)[0]
    with jax.enable_x64(True):
        assert jax.jit(playing(game, 2))(KEY, 1.0)[0] == usual
