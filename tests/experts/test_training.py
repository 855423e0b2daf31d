import jax
import numpy as np
import pytest

from rcjax.experts import training
from rcjax.learning.training import Progress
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
    ("curve", "stops_at"),
    [
        (lambda n: min(n, 10), range(2 * 10, 2 * 40)),  # smoothing lags by up to 30
        (lambda n: min(n, 60), range(2 * 60, 2 * 90)),
        (lambda n: n, [None]),
        (lambda n: 0, [None]),
    ],
)
def test_a_run_has_converged_once_it_has_learnt_and_then_stood_still_as_long(curve, stops_at):
    progress, update = Progress(*np.full(3, np.nan, "f4"), 0), jax.jit(Progress.updated)
    for index in range(200):
        if (progress := update(progress, np.full(8, curve(index), "f4"), index)).converged(index):
            break
    assert (index if index < 199 else None) in stops_at
