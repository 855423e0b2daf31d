"""Each reported interval, on 200 simulated runs at each preset's sizes."""

import dataclasses
import math

import numpy as np
import pytest
from scipy import stats

from rcjax.core.environment import Environment
from rcjax.core.seeds import Seed
from rcjax.estimate import measurement, verdict
from rcjax.estimate.learning import evaluation, intervals
from rcjax.estimate.learning.presets import PRESETS
from rcjax.results import wording
from rcjax.verbs.distance.family import RADII
from rcjax.verbs.distance.summary import distance_intervals
from rcjax.verbs.represent import summary as fits
from tests import probes
from tests.verbs import simulated

RUNS, COVERED = 200, 0.93
# The smallest size has the fewest episodes, and so is the hardest to cover.
SIZES, ENVELOPE_SIZES = (
    [pytest.param(*size, marks=() if size == ("quick", True) else tier) for size in PRESETS]
    for tier in (pytest.mark.slow, pytest.mark.long)
)
every_size = pytest.mark.parametrize(("preset", "costly"), SIZES)

# The mean of an episode's score, and the score at each quantile.
SCORES = {
    "one failure in 1,000": (0.999, lambda u: u > 0.001),
    "one in 100": (0.99, lambda u: u > 0.01),
    "as many as the margin": (0.98, lambda u: u > 0.02),
    "one in 40": (0.975, lambda u: u > 0.025),
    "rare successes": (0.01, lambda u: u > 0.99),
    "flat at the margin": (0.98, stats.norm(0.98, 0.3).ppf),
    "flat near the margin": (0.97, stats.norm(0.97, 0.1).ppf),
    "flat at the threshold": (1.0, stats.norm(1, 0.3).ppf),
    "a long tail": (0.2 * math.exp(0.5), stats.lognorm(1, scale=0.2).ppf),
    "rare failures in noise": (0.99 * 1.0, lambda u: np.where(u > 0.01, 1 + 0.1 * (u - 0.505), 0)),
}


@pytest.fixture(scope="module")
def tasks():
    """By whether it is costly. A return is a score."""
    task = Environment.of(probes.counter(horizon=200, threshold=1.0))
    return {
        costly: task.replace(dynamics=dataclasses.replace(task.dynamics, costly=costly))
        for costly in (False, True)
    }


@pytest.fixture
def measured(tasks, monkeypatch):
    """An actor is a function from quantiles to scores. More episodes begin with the same ones."""

    def returns(task, actors, episodes, seed):
        quantiles = seed.generator().random(evaluation.played(task, episodes))
        return np.array([actor(quantiles) for actor in actors], float)

    def measure(actors, preset, costly, run=0):
        episodes = PRESETS[preset, costly].episodes
        return measurement.measure(tasks[costly], actors, episodes, Seed.of(run), verdict.MARGIN)

    monkeypatch.setattr(evaluation, "returns", returns)
    return measure


def coverage(found, truth):
    low, high = np.transpose(found)
    return np.mean((low <= truth + 1e-12) & (truth - 1e-12 <= high))


@every_size
@pytest.mark.parametrize("name", SCORES)
def test_a_gap_of_compare_ladder_order_sweep_verify_or_transfer(name, preset, costly, measured):
    score, actor = SCORES[name]
    found = [measured([actor], preset, costly, run) for run in range(RUNS)]
    assert coverage([each.interval for each in found], 1 - score) >= COVERED
    assert coverage([each.surely for each in found], 1 - score) >= 0.99
    assert all(each.interval[0] <= each.gap <= each.interval[1] for each in found)


@every_size
def test_the_papers_mean_over_seeds_clips_each_score(preset, costly, measured):
    actors = [SCORES["one in 40"][1], stats.norm(1.5, 0.1).ppf, stats.norm(0.5, 0.2).ppf]
    found = [measured(actors, preset, costly, run).interval for run in range(RUNS)]
    assert coverage(found, (0.025 + 0 + 0.5) / 3) >= COVERED


@every_size
@pytest.mark.parametrize("actor", [np.ones_like, stats.norm(1.03, 0.1).ppf])
def test_a_policy_that_solves_the_task_gets_reduces(actor, preset, costly, measured):
    assert all(measured([actor], preset, costly, run).interval[1] < 0.02 for run in range(20))


def test_only_an_undecided_gap_gets_more_episodes(measured):
    assert measured([np.ones_like], "quick", True).episodes == 4 * 128
    assert measured([np.ones_like], "standard", True).episodes == 256
    far = measured([stats.norm(0.25, 0.06).ppf], "standard", False)
    assert far.episodes == 4096
    assert np.ptp(far.interval) < 0.005


@every_size
@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize(("floor", "threshold"), [(0, 200), (-1200, -150)])
def test_a_return_of_train_or_of_transfers_source(name, floor, threshold, preset, costly, tasks):
    (score, actor), random = SCORES[name], np.random.default_rng(0)
    profile = probes.profiled(probes.counter(floor=floor, threshold=threshold))
    episodes = evaluation.played(tasks[costly], PRESETS[preset, costly].episodes)
    returns = floor + (threshold - floor) * actor(random.random((RUNS, episodes)))
    found = [measurement.return_interval(profile, each) for each in returns]
    assert coverage(found, floor + (threshold - floor) * score) >= COVERED


def test_without_a_floor_an_unseen_episode_may_fail_as_random_actions_do():
    profile = probes.profiled(probes.counter(reward=-100.0, threshold=None))
    low, high = measurement.return_interval(profile, np.full(128, -10.0))
    assert (low, high) == pytest.approx((-10 - 490 * (1 - 0.0125 ** (1 / 128)), -10), rel=0.01)


@pytest.mark.parametrize("count", [16, 128, 4096])
@pytest.mark.parametrize("hits", [0, 1, 3, 8, 15])
def test_values_of_0_and_1_get_clopper_and_pearsons_interval(hits, count):
    exact = stats.binomtest(hits, count).proportion_ci(0.95)
    assert intervals.share(hits, count) == pytest.approx(exact)
    found = intervals.mean(1.0 * (np.arange(count) < hits), 0, 1, intervals.TAIL)
    assert found == pytest.approx(exact, abs=0.03 * np.ptp(exact))


# A solver's gap at each quantile.
SOLVERS = {
    "normal": lambda u: stats.norm(0.5, 0.1).ppf(u).clip(0, 1),
    "alike": lambda u: 0.2 + 0 * u,
    "one in 10 fails": lambda u: 1.0 * (u > 0.9),
    "four in 10 fail": lambda u: 1.0 * (u > 0.6),
    "skewed": lambda u: u**4,
}


@every_size
@pytest.mark.parametrize("solvers", [1, 2, 3, 4, 8, 64])
@pytest.mark.parametrize("name", SOLVERS)
def test_a_distance(name, solvers, preset, costly, tasks):
    """Each run is a target. Its solvers meet the same episodes, which each fail or succeed."""
    random, gap = np.random.default_rng(0), SOLVERS[name]
    episodes = evaluation.episode_count(tasks[costly], PRESETS[preset, costly].map_episodes)
    failures = random.random((RUNS, episodes)) < gap(random.random((solvers, RUNS, 1)))
    closing = np.linspace(1, 0.6, len(RADII))
    gaps = failures.mean(2, keepdims=True) * closing
    truth = gap(np.linspace(0.25, 0.75, 10_001)).mean() * np.trapezoid(closing, RADII)
    found = distance_intervals(gaps, np.array(RADII), np.full(RUNS, episodes))
    assert coverage(found, truth) >= COVERED


def test_the_default_solvers_tell_near_from_far():
    gaps = np.broadcast_to(np.array([0.0, 1.0])[:, None], (8, 2, len(RADII)))
    near, far = distance_intervals(gaps, np.array(RADII), np.full(2, 64))
    assert near[0] == 0 < near[1] < 0.3 < 0.7 < far[0] < far[1] == 1


@pytest.mark.parametrize("seeds", [2, 3, 5, 15])
@pytest.mark.parametrize(
    "errors",
    [stats.norm(0.3, 0.01), stats.lognorm(0.5, scale=1e-4), stats.lognorm(1), stats.expon()],
)
def test_an_error_of_represent_or_of_its_figures(errors, seeds):
    found = [*map(fits._interval, errors.rvs((RUNS, seeds), random_state=0))]
    assert coverage(found, errors.mean()) >= COVERED


@pytest.mark.parametrize(("preset", "costly"), ENVELOPE_SIZES)
@pytest.mark.parametrize("name", simulated.CASES)
def test_an_envelopes_share_and_limit(name, preset, costly):
    """With 32 of the points. `benchmarks/intervals.py` takes them all."""
    assert min(simulated.coverage(simulated.CASES[name], preset, costly, RUNS, 32)) >= COVERED


def test_a_printed_interval_is_rounded_outward():
    assert wording.shares_between((0.7496, 0.7504)) == "0.749 to 0.751"
    assert wording.shares_between((0.0, 0.0002)) == "0.000 to 0.001"
    assert wording.shares_between((0.07, 0.29)) == "0.070 to 0.290"
    assert wording.amounts_between((199.99996, 200.0)) == "199.99 to 200"
    assert wording.amounts_between((-123456.7, -123456.2)) == "-123,457 to -123,456"
