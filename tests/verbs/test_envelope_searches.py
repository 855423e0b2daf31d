"""The searches, on returns that are written down. Nothing is compiled."""

import math

import numpy as np
import pytest

from rcjax.core.seeds import Seed
from rcjax.verbs.envelope import failures, limits, shares
from tests.verbs import simulated
from tests.verbs.simulated import CASES, axes


def judge(mean, noise=0.0, seed=0):
    """The threshold is 0."""

    def returns(random, shape, *options):
        return np.vectorize(mean)(*options) + noise * random.normal(size=shape)

    return simulated.judge(returns, seed=seed)


def limits_of(one, along):
    return limits.limits(one, along, limits.scan(one, along, 64))


def share_of(one, points, is_grid=False):
    return shares.share(one, points, is_grid, budget=16)[0]


def failure_of(one, along):
    points = shares.sample(along, 1024, one.seed)
    sampled = dict(zip(points, one.each(points, "point"), strict=True))
    scanned = limits.scan(one, along, 64)
    return failures.nearest(one, along, scanned, sampled, floor=0.0, population=24)


@pytest.mark.parametrize("seed", range(5))
def test_limits_are_within_a_hundredth_of_the_range_despite_noise(seed):
    found = limits_of(judge(lambda x, y: min(x + 0.437, 0.713 - x, 0.291 - y), 0.2, seed), axes(2))
    values = [[each.value for each in pair] for pair in found]
    np.testing.assert_allclose(values, [[-0.437, 0.713], [-1, 0.291]], atol=0.02)
    assert [[each.reached for each in pair] for pair in found] == [[True, True], [False, True]]


def test_a_limit_is_the_first_failure_though_the_policy_recovers():
    [[_, high]] = limits_of(judge(lambda x: -1 if 0.3 < x < 0.35 else 1), axes(1))
    assert high == (0.3, True, [0.3, 0.301])


def test_a_list_has_nothing_between_its_values_and_steps_do():
    one = judge(lambda x: 0.7 - x)
    assert limits_of(one, axes(1, "-1,0.5,1"))[0][1] == (0.5, True, [0.5, 0.5])
    assert limits_of(one, axes(1, "-1..1:5"))[0][1].value == 0.7


def test_the_interval_covers_the_share_of_a_ball():
    covered = 0
    for seed in range(20):
        one = judge(lambda *x: 0.9 - math.hypot(*x), 0.2, seed)
        low, high = share_of(one, shares.sample(axes(3), 256, Seed.of(seed))).interval
        covered += low < math.pi / 6 * 0.9**3 < high
        assert high - low < 0.125 + 0.1  # the sample's doubt, and that of undecided points
    assert covered >= 19


def test_only_undecided_points_play_more():
    points = [(x,) for x in np.linspace(-1, 1, 1000).tolist()]
    one = simulated.judge(CASES["a noisy slope"].returns, 85, floor=0)
    share, outcomes = shares.share(one, points, True, budget=16)
    assert {each.batches for each in outcomes if abs(each.point[0] - 0.5) > 0.4} == {1}
    assert np.median([each.batches for each in outcomes if abs(each.point[0] - 0.5) < 0.01]) == 64
    assert 0.71 < share.interval[0] < 0.75 < share.interval[1] < 0.79


@pytest.mark.parametrize(
    ("name", "limit"),
    [("flat above", 1), ("rare failures", None), ("rare failures in a part", 0.5)],
)
def test_the_standard_preset_comes_near_a_share_that_one_batch_misses(name, limit):
    share, found = simulated.run(CASES[name], "standard", False, seed=0)
    assert share.solved.mean() == pytest.approx(CASES[name].share, abs=0.05)
    assert np.ptp(share.interval) < 0.12
    assert (found and found.value) == pytest.approx(limit, abs=0.01)


def test_policies_whose_points_are_in_doubt_are_not_told_apart():
    points = shares.sample(axes(1), 128, Seed.of(0))
    steady, noisy = share_of(judge(lambda x: 1), points), share_of(judge(lambda x: 0.1, 9), points)
    assert noisy.solved.mean() < 0.8
    assert not shares.differ(steady, noisy, is_grid=False)


def test_pairs_tell_apart_what_the_intervals_cannot():
    points = shares.sample(axes(2), 1024, Seed.of(0))
    means = (lambda x, y: 0.5 - x, lambda x, y: 0.43 - x, lambda x, y: 0.5 - y)
    wide, narrow, other = (share_of(judge(mean), points) for mean in means)
    assert narrow.interval[1] > wide.interval[0]
    assert shares.differ(wide, narrow, is_grid=False)
    assert not shares.differ(wide, other, is_grid=False)


@pytest.mark.parametrize("count", [2, 12])
@pytest.mark.parametrize(
    ("mean", "nearest"),
    [
        (lambda x, y, *_: max(0.6 - x, y + 0.7), (0.6, -0.7)),  # neither fails alone
        (lambda x, y, *_: 0.9 - x - y, (0.45, 0.45)),  # each does, but later
    ],
)
def test_a_failure_that_needs_two_options_is_found(mean, nearest, count):
    earned = failure_of(judge(mean), axes(count))
    point = earned.point
    assert earned.mean < 0
    assert math.hypot(*point) < 1.06 * math.hypot(*nearest)
    assert np.count_nonzero(point) == 2


def test_a_failure_in_a_corner_too_small_for_the_sample_is_found():
    assert sum(failure_of(judge(lambda *x: 2.97 - sum(x)), axes(3)).point) > 2.97


def test_bad_luck_is_no_failure():
    assert failure_of(judge(lambda x, y: 0.02, noise=0.2), axes(2)) is None
