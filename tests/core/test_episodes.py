import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct

from rcjax import make_task
from rcjax.core import backend
from rcjax.core import episodes as loop
from rcjax.core.episodes import Episodes
from rcjax.core.learners import critic as critics
from rcjax.core.seeds import Seed
from rcjax.estimate.learning import evaluation
from tests import probes

KEY = jax.random.key(0)


def collect(environment, policy, count=2, steps=23):
    episodes = Episodes.start(environment, policy, KEY, count)
    return loop.collect(environment, policy, episodes, jax.random.key(1), steps)


@pytest.mark.parametrize(("ends_at", "length"), [(np.inf, 5), (3, 3), (5, 5)])
def test_no_transition_crosses_episodes(ends_at, length):
    episodes, steps = collect(*probes.ready(probes.counter(ends_at=ends_at)))
    counts = np.arange(23) % length
    np.testing.assert_array_equal(steps.inputs[:, 0, 0], counts)
    np.testing.assert_array_equal(steps.next_inputs, steps.inputs + 1)
    np.testing.assert_array_equal(steps.ended[:, 0], counts == length - 1)
    np.testing.assert_array_equal(steps.terminated[:, 0], counts + 1 == ends_at)
    np.testing.assert_array_equal(episodes.last_return, length)


def test_every_episode_has_its_own_start():
    _, steps = collect(*probes.ready(probes.aim()), count=5, steps=10)
    assert len(np.unique(steps.inputs)) == 50


def test_every_step_has_its_own_key():
    def step(key, count, action, params):
        return count, jnp.zeros(1), jax.random.uniform(key), False

    environment, policy = probes.ready(dataclasses.replace(probes.counter(), step=step))
    assert len(np.unique(collect(environment, policy)[1].reward)) == 46
    returns = evaluation.returns(environment, [policy], 256, Seed.of())
    assert returns.var() == pytest.approx(5 / 12, rel=0.1)


def test_actions_reach_their_bounds_and_are_scaled_once():
    environment, policy = probes.ready(probes.aim(slope=0.0, offset=0.0))
    constants = [policy.constant(np.array([[value]])) for value in (-5.0, -1.0, 0.0, 1.0, 5.0)]
    actions = 1 - evaluation.returns(environment, constants, 1, Seed.of()).mean(1)
    np.testing.assert_allclose(actions, [0, 0, 1, 2, 2], atol=1e-6)


@pytest.mark.parametrize(("horizon", "ends_at"), [(1, 1), (4, 3), (4, 4), (3, 9), (9, 1)])
def test_advantages_equal_their_definition(horizon, ends_at):
    environment, policy = probes.ready(probes.counter(horizon, ends_at), discount=0.9)
    critic = critics.new_critic((8,), environment, Seed.of()).rescaled(30.0)
    steps = jax.device_get(collect(environment, policy, count=1, steps=11)[1])
    values, following = (critic(each[:, :, 0].T)[0] for each in (steps.inputs, steps.next_inputs))
    errors = 1 + 0.9 * following * ~steps.terminated[:, 0] - values

    def definition(time):
        last = next((t for t in range(time, 11) if steps.ended[t, 0]), 10)
        return sum(errors[t] * (0.9 * 0.8) ** (t - time) for t in range(time, last + 1))

    estimates, _ = critics.advantages(environment, critic, steps, 0.8)
    np.testing.assert_allclose(estimates[:, 0], [definition(t) for t in range(11)], atol=1e-4)


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        (probes.counter(), 5),
        (probes.counter(ends_at=3), 3),
        (probes.counter(reward=-2.0), -10),
        (probes.counter(reward=-2.0, reward_floor=-0.5), -2.5),
        (probes.counter(reward=np.nan, reward_floor=0.0), np.nan),
        (probes.counter(reward=-np.inf, reward_floor=0.0), np.nan),
    ],
)
def test_returns_are_undiscounted_sums(task, expected):
    environment, policy = probes.ready(task)
    np.testing.assert_array_equal(evaluation.returns(environment, [policy], 1, Seed.of()), expected)


def test_a_nan_observation_is_not_scored():
    environment, policy = probes.ready(make_task("cartpole-up"))
    broken = environment.replace(params={**environment.params, "force": np.float32(np.nan)})
    assert np.isnan(evaluation.scores(broken, [policy], 1, Seed.of())).all()


def test_the_score_clips_the_mean_and_not_each_episode():
    environment, _ = probes.ready(probes.counter(threshold=10.0, floor=2.0))
    returns = np.array([[0.0, 20.0], [0.0, 12.0], [-4.0, 2.0], [30.0, 30.0]])
    np.testing.assert_array_equal(environment.score(returns), [1, 0.5, 0, 1])


@pytest.mark.parametrize("plan", ["cpu", "accelerator"])
def test_scoring_stops_for_a_policy_once_it_is_clear_of_its_goal(plan, monkeypatch):
    monkeypatch.setattr(backend, "accelerated", lambda: plan != "cpu")
    environment, policy = probes.ready(probes.quiz())
    third = policy.constant(np.eye(3)[:, :1])
    goals, seed = [0.9, 1 / 3, 0.01], Seed.of()
    [whole] = evaluation.returns(environment, [third], 1024, seed)
    below, close, above = evaluation.returns_against(environment, [third] * 3, goals, 1024, seed)
    np.testing.assert_array_equal(close, whole)
    for cut in (below, above):
        np.testing.assert_array_equal(cut, whole[: len(whole) // 8])


def test_a_few_flawless_episodes_do_not_rule_out_rare_failures():
    environment, policy = probes.ready(probes.counter(horizon=200, threshold=200.0))
    [found] = evaluation.returns_against(environment, [policy], 0.99, 4096, Seed.of())
    assert len(found) == 512


class Counting(struct.PyTreeNode):
    """Its memory is the number of its steps in this episode."""

    memory_size = 1

    def act(self, inputs):
        return jnp.zeros((2, inputs.shape[1])).at[0].set(1.0)

    def remember(self, inputs, action):
        return inputs[1:] + 1


def test_an_actors_memory_is_carried_and_starts_anew_with_each_episode():
    environment, _ = probes.ready(probes.counter(ends_at=3))
    start = Episodes.start(environment, Counting(), KEY, 2)
    _, steps = loop.collect(environment, Counting(), start, KEY, 8, explores=False)
    np.testing.assert_array_equal(steps.inputs[:, 1, 0], np.arange(8) % 3)
    np.testing.assert_array_equal(steps.next_inputs[:, 1, 0], np.arange(8) % 3 + 1)
