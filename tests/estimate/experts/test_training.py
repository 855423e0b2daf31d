import gymnasium
import jax
import numpy as np
import pytest

import rcjax
from rcjax.estimate.experts import training
from rcjax.estimate.learning.convergence import Progress
from tests import probes


def test_the_curve_runs_from_an_untrained_policy_to_the_last_step():
    found = probes.profiled(probes.quiz(threshold=None))
    experts = found.train_experts()
    steps, returns = zip(*experts.curve, strict=True)
    assert experts.steps == experts.iterations * found.effort.expert_learner.steps_per_iteration
    np.testing.assert_array_equal(steps, np.linspace(0, experts.steps, 7))
    assert returns[0] < 0.7
    assert returns[-1] == 1
    assert not experts.still_improving


def test_a_run_that_stops_at_its_threshold_counts_only_the_steps_that_it_took():
    found = probes.profiled(probes.quiz(threshold=0.6))
    experts = found.train_experts()
    assert 0 < experts.steps < experts.iterations * found.effort.expert_learner.steps_per_iteration
    assert experts.curve[-1][0] == experts.steps
    assert not experts.still_improving


@pytest.mark.parametrize(
    ("means", "noise", "rising"),
    [
        ([0, 40, 70, 85, 90], 1, True),
        ([-1000, -960, -930, -915, -910], 1, True),
        ([0, 0, 0, 0, 5], 1, True),
        ([0, 40, 70, 85, 90], 300, False),
        ([0, 40, 80, 90, 95, 96, 100], 0, True),
        ([0, 40, 80, 90, 99, 100, 100], 0, False),
        ([0, 95, 99, 100, 100], 0, False),
        ([0, 100, 60, 90, 100], 0, False),
        ([5, 5, 5, 5, 5], 0, False),
    ],
)
def test_a_curve_rises_if_it_ends_clearly_above_all_before(means, noise, rising):
    luck = np.random.default_rng(0).normal(0, noise, (len(means), 128))
    luck -= luck.mean(1, keepdims=True)
    assert training.is_rising(np.array(means)[:, None] + luck) == rising


@pytest.mark.parametrize(
    ("returns", "others", "at_the_top"),
    [
        ([[9, 20], [80, 200], [200, 200]], [], True),
        ([[-90, -70], [-9, -1], [0, 0]], [], True),
        ([[1, 1], [5, 5], [9, 9]], [[[1, 1], [9, 9]]], True),
        ([[1, 1], [5, 5], [9, 9]], [[[1, 1], [8, 8]]], False),
        ([[9, 20], [80, 200], [190, 200]], [], False),
        ([[9, 20], [80, 201], [200, 200]], [], False),
    ],
)
def test_a_run_whose_episodes_all_earn_the_most_cannot_improve(returns, others, at_the_top):
    assert training.is_at_the_top(np.array(returns), [*map(np.array, others)]) == at_the_top


@pytest.mark.parametrize(("rises_for", "flat_at"), [(5, 25), (60, 120), (999, None)])
def test_a_run_is_flat_once_it_has_stood_still_as_long_as_it_rose(rises_for, flat_at):
    progress, update = Progress(*np.full(3, np.nan, "f4"), 0), jax.jit(Progress.updated)
    flat = []
    for index in range(150):
        progress = update(progress, min(index, rises_for), 0.0, index)
        flat += [index] * bool(progress.is_flat(index, 20))
    assert next(iter(flat), None) == flat_at


class Guess(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(3))
        return self.cue, {}

    def step(self, action):
        return self.cue, float(action == self.cue), True, False, {}


@pytest.mark.long
def test_runs_on_a_costly_task_stop_early_only_if_they_agree(monkeypatch):
    def trained():
        budget = rcjax.Budget(expert_learner={"environments": 8, "steps": 8}, expert_steps=6400)
        task = rcjax.environment_task(Guess, horizon=1)
        return probes.profiled(task, budget=budget).train_experts()

    early = trained()
    assert (early.ranked[0].mean_return, early.runs) == (1, 2)
    assert early.steps <= 3200
    assert not early.still_improving
    monkeypatch.setattr(training, "AGREEMENT", -1)
    assert trained().runs == 4
