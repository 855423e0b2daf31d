import pytest

from rcjax.relative.verdict import Evidence, decide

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
