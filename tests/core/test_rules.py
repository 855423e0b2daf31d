"""The game taken apart: `sample`, `costs`, the tasks' params, and the rules made of them."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import rcjax
from rcjax.core.seeds import Seed
from tests import documented, probes
from tests.core.test_game import KEY, playing, small

FIXED = {"encoder": "identity", "decoder": "identity"}
RATE = 0.5


def assert_close(found, expected):
    close = functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-6)
    jax.tree.map(close, found, expected)


def weights(state):
    return {"policy": state.policy, "encoder": state.encoder, "decoder": state.decoder}


def gradients(game, state, batch):
    """Of c1 in the policy, and of c2 in the encoder and the decoder."""
    first, second = jax.jacrev(lambda own: game.costs(state.replace(**own), batch))(weights(state))
    return second | {"policy": first["policy"]}


def descended(state, gradient, roles=("policy", "encoder", "decoder")):
    moved = optax.tree.add_scale(weights(state), -RATE, gradient)
    return state.replace(**{role: moved[role] for role in roles})


def plain_alternating(game, state):
    state, batch = game.sample(KEY, state)
    state = descended(state, gradients(game, state, batch), ["policy"])
    state, batch = game.resample(KEY, state, batch)
    return descended(state, gradients(game, state, batch), ["encoder", "decoder"])


def plain_extragradient(game, state):
    first, second = jax.random.split(KEY)
    state, batch = game.sample(first, state)
    ahead, batch = game.sample(second, descended(state, gradients(game, state, batch)))
    return descended(state, gradients(game, ahead, batch))


@pytest.mark.parametrize(
    ("rule", "plain"), [("alternating", plain_alternating), ("extragradient", plain_extragradient)]
)
def test_a_rule_with_sgd_makes_the_textbooks_update(rule, plain):
    tasks = probes.quiz(probes.RELABELLED), probes.quiz()
    game = small(*tasks, rule=rule, optimizer=optax.sgd(RATE))

    @jax.jit
    def both():
        start = game.init(KEY, 2.0)
        start = start.replace(policy=jax.tree.map(lambda leaf: 100 * leaf, start.policy))
        return weights(start), weights(game.step(KEY, start)[0]), weights(plain(game, start))

    start, found, expected = both()
    assert_close(found, expected)
    for role in start:
        assert optax.tree.norm(optax.tree.sub(found[role], start[role])) > 1e-3


def test_the_policys_cost_is_its_own_loss_less_alpha_times_the_adapters():
    game = small(probes.quiz(probes.RELABELLED), probes.quiz())
    state, batch = jax.jit(lambda: game.sample(KEY, game.init(KEY, 0.0)))()
    own, adapters = game.costs(state, batch)
    weighted = game.costs(state.replace(alpha=jnp.float32(3)), batch)
    assert abs(adapters) > 1e-4
    assert_close(weighted, (own - 3 * adapters, adapters))


@pytest.mark.parametrize(
    ("learner", "rewards2", "decoder", "answer"),
    [
        # One policy solves task 2, and the decoder has to undo its labels.
        ("pg", probes.RELABELLED, "affine", 0),
        # Eight policies solve task 2, and two of them answer every cue of task 1 wrongly.
        ("ppo", probes.TWO_SUFFICE, "identity", 1),
    ],
)
def test_a_loop_of_ones_own_over_sample_and_costs_finds_c(learner, rewards2, decoder, answer):
    tasks = probes.quiz(), probes.quiz(rewards2)
    budget = rcjax.Budget(game_learner={"environments": 32, "steps": 4})
    spaces = {"policy": "affine", "encoder": "identity", "decoder": decoder}
    game = rcjax.Game(*tasks, learner=learner, budget=budget, progress=False, **spaces)
    optimizer = optax.adam(0.05)

    def step(carried, key):
        state, batch = game.sample(key, carried[0])
        updates, moments = optimizer.update(gradients(game, state, batch), carried[1])
        return (state.replace(**optax.apply_updates(weights(state), updates)), moments), None

    def play(key):
        state = game.init(key, 0.1)
        start = state, optimizer.init(weights(state))
        (state, _), _ = jax.lax.scan(step, start, jax.random.split(key, 300))
        return game.score(key, state, episodes=64)

    scores = jax.jit(jax.vmap(play))(jax.random.split(KEY, 8))
    np.testing.assert_array_equal(scores.policy_score, 1)
    assert np.median(scores.gap) == answer


def test_one_program_plays_seeds_alphas_and_gravities():
    game = small("cartpole-up", "cartpole-down", **FIXED)

    def play(key, alpha, gravity):
        state = game.init(key, alpha, params1={"gravity": gravity})
        state, metrics = jax.lax.scan(lambda s, k: game.step(k, s), state, jax.random.split(key, 8))
        return game.score(key, state, episodes=16), metrics

    grid = jax.vmap(jax.vmap(jax.vmap(play, (None, None, 0)), (None, 0, None)), (0, None, None))
    gravities = jnp.array([1.0, 9.8, 300.0])
    scores, metrics = jax.jit(grid)(jax.random.split(KEY), jnp.array([0.0, 5.0]), gravities)
    assert scores.gap.shape == (2, 2, 3)
    # The pole falls sooner under more gravity. At alpha 0 the policy takes no notice of task 1.
    for returns in (scores.task1_return, metrics.task1_return[..., -1]):
        assert (returns[..., 2] < returns[..., 0]).all()
    assert (np.ptp(metrics.policy_loss[:, 0], axis=1) == 0).all()
    assert (np.ptp(metrics.policy_loss[:, 1, :, -1], axis=1) > 0).all()


def test_each_task_plays_with_the_params_that_it_was_given():
    game = small(probes.counter(), probes.counter(), **FIXED)
    state = game.init(KEY, 1.0, params1={"reward": 0.25}, params2={"ends_at": 2})
    scores, metrics = game.score(KEY, state), game.step(KEY, state)[1]
    assert (scores.task1_return, scores.task2_return, scores.gap) == (1.25, 2, 0.75)
    assert (metrics.task1_return, metrics.task2_return) == (1, 2)  # four steps are taken
    with pytest.raises(ValueError, match="params"):
        game.init(KEY, 1.0, params2={"rewards": 1.0})


def test_params_are_never_cut_to_fit():
    counter = probes.counter()
    whole = dataclasses.replace(counter, params=counter.params | {"reward": 1})
    bounded = dataclasses.replace(counter, observation_space=rcjax.Box([0.0], [3.0]))
    bounded = dataclasses.replace(bounded, params=counter.params | {"ends_at": 3.0})
    game = small(whole, bounded, **FIXED)
    state = game.init(KEY, 1.0, params1={"reward": 0.25}, params2={"ends_at": 5.0})
    scores = game.score(KEY, state)
    assert scores.task1_return == 1.25
    assert np.isnan(scores.task2_return)  # it counts past its Box
    with pytest.raises(ValueError, match="too large"):
        game.init(KEY, 1.0, params1={"reward": 2**40})


def test_the_adaptive_rule_moves_alpha_at_its_stated_rate():
    game = small(probes.quiz(), probes.quiz(), rule="adaptive", iterations=40, **FIXED)

    def alpha(rewards):
        state = game.init(KEY, 2.0, params2=rewards)
        return game.step(KEY, state)[0].alpha

    always, never = jax.vmap(alpha)(np.stack([probes.ANYTHING, 0 * probes.ANYTHING]))
    assert_close((always, never), (2 * np.exp(20 / 40), 2 * np.exp(-20 / 40)))


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["pg", "ppo", "sac"])
def test_extragradient_solves_a_task_with_continuous_actions(learner):
    tasks, iterations = (probes.aim(slope=-1.0), probes.aim()), {"pg": 600, "ppo": 60, "sac": 2000}
    options = {"learner": learner, "iterations": iterations[learner], "progress": False}
    game = rcjax.Game(*tasks, rule="extragradient", encoder="affine", decoder="affine", **options)
    scores = jax.jit(playing(game, iterations[learner]))(KEY, 1e-3)[0]
    assert (scores.policy_score, scores.gap) == (1, 0)


@pytest.mark.slow
def test_the_loops_of_the_docs_run():
    making = documented.block("game.md", "def play(").partition("def play(")[0]
    loop, cube = (documented.block("game.md", words) for words in ("def descend(", "def gap("))
    found = documented.run(making + loop + cube, keys=jax.random.split(KEY))
    assert found["own_scores"].policy_score > 0.95
    assert found["gaps"].shape == (2, 2, 3)
    assert np.isfinite(found["gaps"]).all()


@pytest.mark.slow
def test_compare_plays_the_rule_that_it_is_given(tmp_path):
    tasks = probes.quiz(probes.RELABELLED), probes.quiz()
    options = {"rule": "extragradient", "iterations": 20, "decoder": "affine", "progress": False}
    grid = {"method": "paper", "seeds": 1, "alphas": [0.01], "out": tmp_path}
    result = rcjax.compare(*tasks, **grid, **options)
    assert rcjax.load(tmp_path).rule == "extragradient"
    game, seed = rcjax.Game(*tasks, **options), Seed.of(0, "game", 0, 0.01)
    start, keys = game.init(seed.start_key(), 0.01), jax.vmap(seed.step_key)(jnp.arange(20))
    metrics = jax.lax.scan(lambda state, key: game.step(key, state), start, keys)[1]
    played = result._curves["game"][0]["adapter_loss"]
    np.testing.assert_allclose(played, metrics.adapter_loss, rtol=1e-3, atol=1e-5)
    with pytest.raises(ValueError, match="rule 'extragradient', which is now 'adaptive'"):
        rcjax.compare(*tasks, **grid, **options | {"rule": "adaptive"})
