import math

import pytest

from rcjax.estimate.measurement import Measurement
from rcjax.estimate.verdict import Evidence, Proof, bounds, decide

SEARCHED = {
    "ceiling": 0.75,
    "candidates": 9,
    "unscored": 0,
    "exhaustive": False,
    "constant": False,
    "control": None,
}
LOW, HIGH = (0.0, 0.019), (0.021, 0.5)


@pytest.mark.parametrize(
    ("interval", "changes", "name", "basis"),
    [
        (LOW, {}, "reduces", "search"),
        (LOW, {"ceiling": 0.0}, "reduces", "bound"),
        (LOW, {"unscored": 1}, "undecided", "search"),
        (LOW, {"unfinished": 1}, "undecided", "search"),
        ((0.04, 0.05), {"margin": 0.06}, "reduces", "search"),
        ((0.01, 0.03), {"exhaustive": True}, "undecided", "search"),
        (HIGH, {}, "undecided", "search"),
        (HIGH, {"control": 0.3}, "undecided", "search"),
        (HIGH, {"control": 0.0}, "does-not-reduce", "search"),
        (HIGH, {"control": 0.0, "bottleneck": True}, "undecided", "search"),
        (HIGH, {"control": 0.0, "few_points": True}, "undecided", "search"),
        (HIGH, {"exhaustive": True}, "does-not-reduce", "search"),
        (HIGH, {"exhaustive": True, "constant": True}, "does-not-reduce", "bound"),
        (
            HIGH,
            {"exhaustive": True, "constant": True, "ceiling": None},
            "does-not-reduce",
            "search",
        ),
        (HIGH, {"constant": True, "control": 0.0}, "does-not-reduce", "search"),
    ],
)
def test_verdicts(interval, changes, name, basis):
    verdict = decide(Evidence(interval=interval, **{**SEARCHED, **changes}))
    assert (verdict.name, verdict.basis) == (name, basis)


@pytest.mark.parametrize(
    ("interval", "changes"),
    [
        (LOW, {"unscored": 1}),
        (LOW, {"unfinished": 1}),
        ((0.01, 0.03), {}),
        (HIGH, {}),
        (HIGH, {"control": 0.3}),
        (HIGH, {"control": 0.3, "bottleneck": True}),
        (HIGH, {"control": 0.3, "few_points": True}),
        ((0.0, 0.3), {"control": 0.0, "noise": 0.1}),
        (HIGH, {"control": 0.3, "expert_falls_short": True}),
        (HIGH, {"control": 0.0, "expert_falls_short": True, "expert_improving": True}),
    ],
)
def test_every_undecided_names_a_next_step(interval, changes):
    verdict = decide(Evidence(interval=interval, **{**SEARCHED, **changes}))
    assert verdict.name == "undecided"
    assert "--" in verdict.reason or "`rcjax check`" in verdict.reason


def test_bounds_allow_for_the_noise_of_measuring_and_of_choosing():
    measured = Measurement(0.5, (0.495, 0.505), (0.4934, 0.5066), episodes=10_000, spread=0.2)
    assert bounds(None, None, 1.0) == (0, 1)
    assert bounds(Proof(measured, math.inf), measured, 1.0) == pytest.approx((0.4934, 0.5066))
    assert bounds(Proof(measured, 200), None, 1.0) == pytest.approx((0.4274, 1))
    assert bounds(None, measured, 0.01) == (0, 0.01)
