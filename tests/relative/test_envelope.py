"""The searches, on returns that are written down. Nothing is compiled."""

import math

import numpy as np
import pytest

from rcjax.engine.seeds import Seed
from rcjax.relative.envelope import failures, limits, shares
from rcjax.relative.envelope.judge import Judge
from rcjax.tasks.axes import Axis


def judge(mean, noise=0.0, seed=0):
    """Equal seeds give equal noise, as equal starts would. The threshold is 0."""

    def play(pairs):
        return np.array([mean(*x) + noise * key.generator().normal(size=64) for x, key in pairs])

    return Judge(play, Seed.of(seed), batches=16, threshold=0.0)


def axes(count, text="-1..1"):
    return [Axis.read(f"x{n}", text.split(","), whole=False).around(0, "") for n in range(count)]


def limits_of(one, along):
    return limits.limits(one, along, limits.scan(one, along, 64))


def failure_of(one, along):
    points = shares.sample(along, 1024, one.seed)
    sampled = dict(zip(points, one.each(points), strict=True))
    scanned = limits.scan(one, along, 64)
    return failures.nearest(one, along, scanned, sampled, margin=0.0, population=24)


@pytest.mark.parametrize("seed", range(5))
def test_limits_are_within_a_hundredth_of_the_range_despite_noise(seed):
    found = limits_of(judge(lambda x, y: min(x + 0.437, 0.713 - x, 0.291 - y), 0.2, seed), axes(2))
    values = [[each.value for each in pair] for pair in found]
    np.testing.assert_allclose(values, [[-0.437, 0.713], [-1, 0.291]], atol=0.02)
    assert [[each.reached for each in pair] for pair in found] == [[True, True], [False, True]]


def test_a_limit_is_the_first_failure_though_the_policy_recovers():
    [[_, high]] = limits_of(judge(lambda x: -1 if 0.3 < x < 0.35 else 1), axes(1))
    assert high == (0.3, True)


def test_a_list_has_nothing_between_its_values_and_steps_do():
    one = judge(lambda x: 0.7 - x)
    assert limits_of(one, axes(1, "-1,0.5,1"))[0][1].value == 0.5
    assert limits_of(one, axes(1, "-1..1:5"))[0][1].value == 0.7


def test_the_interval_covers_the_share_of_a_ball():
    covered = 0
    for seed in range(20):
        one = judge(lambda *x: 0.9 - math.hypot(*x), 0.2, seed)
        earned = one.each(shares.sample(axes(3), 256, one.seed))
        low, high = shares.share(one, earned, is_grid=False).interval
        covered += low < math.pi / 6 * 0.9**3 < high < low + 0.125
    assert covered >= 18


def test_pairs_tell_apart_what_the_intervals_cannot():
    points = shares.sample(axes(2), 1024, Seed.of(0))
    means = (lambda x, y: 0.5 - x, lambda x, y: 0.47 - x, lambda x, y: 0.5 - y)
    wide, narrow, other = (shares.share(j, j.each(points), False) for j in map(judge, means))
    assert narrow.interval[1] > wide.interval[0]
    assert shares.differ(wide, narrow)
    assert not shares.differ(wide, other)


@pytest.mark.parametrize("count", [2, 12])
@pytest.mark.parametrize(
    ("mean", "nearest"),
    [
        (lambda x, y, *_: max(0.6 - x, y + 0.7), (0.6, -0.7)),  # neither fails alone
        (lambda x, y, *_: 0.9 - x - y, (0.45, 0.45)),  # each does, but later
    ],
)
def test_a_failure_that_needs_two_options_is_found(mean, nearest, count):
    point, earned = failure_of(judge(mean), axes(count))
    assert earned.mean < 0
    assert math.hypot(*point) < 1.06 * math.hypot(*nearest)
    assert np.count_nonzero(point) == 2


def test_a_failure_in_a_corner_too_small_for_the_sample_is_found():
    point, _ = failure_of(judge(lambda *x: 2.97 - sum(x)), axes(3))
    assert sum(point) > 2.97


def test_bad_luck_is_no_failure():
    assert failure_of(judge(lambda x, y: 0.02, noise=0.2), axes(2)) is None
