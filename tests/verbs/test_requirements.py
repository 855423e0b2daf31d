"""Metrics in an envelope, and requirements on them."""

import shlex

import numpy as np
import pytest

import rcjax

LEDGE, EXACT = "tests.falling:ledge", "tests.limited:exact"


def envelope(task=LEDGE, vary=("gain=0.5..2", "heat=0.5..2"), **options):
    return rcjax.envelope(
        task, policies=EXACT, vary=vary, points=128, preset="quick", progress=False, **options
    )


@pytest.fixture(scope="module")
def required():
    # The task's own threshold would allow no fall at all.
    return envelope(f"{LEDGE},threshold=2", require=["terminated<=0.2", "power <= 0.8"])


def test_each_requirement_sets_its_own_limit_in_the_thresholds_place(required):
    assert required.limits[0]["gain"] == pytest.approx([0.5, 1.25], abs=0.03)
    assert required.limits[0]["heat"] == pytest.approx([0.5, 1.6], abs=0.03)
    low, high = required.share_intervals[0]
    assert low < 0.75 * 1.1 / 1.5**2 < high
    assert (required.threshold, required.threshold_source) == (None, "require")
    assert "where it has terminated<=0.2 and power<=0.8" in str(required)
    at_failure = {name: each[0] for name, each in required.failure_metrics.items()}
    assert at_failure["terminated"] > 0.2 or at_failure["power"] > 0.8


def test_every_point_has_its_metrics_also_after_saving(required, tmp_path):
    required.save(tmp_path)
    assert rcjax.load(tmp_path) == required
    table = required.to_dataframe()
    np.testing.assert_allclose(table.terminated, np.maximum(0, 1 - 1 / table.gain), atol=0.08)
    np.testing.assert_allclose(table.power, table.heat / 2, rtol=0.12)
    np.testing.assert_allclose(table["return"], 2 - table.terminated)
    assert required.solved[0] == [*(table.terminated <= 0.2) & (table.power <= 0.8)]
    assert {"metric-1.png", "metric-2.png"} < {path.name for path in tmp_path.iterdir()}


def test_a_threshold_that_is_given_holds_as_well():
    found = envelope(require=["power>=0.4", "terminated<=0.4"], threshold=1.9)
    assert found.limits[0]["gain"] == pytest.approx([0.5, 1 / 0.9], abs=0.03)
    assert found.limits[0]["heat"] == pytest.approx([0.8, 2], abs=0.03)


def test_ranges_in_which_nothing_passes_are_named_and_better_ones_work():
    require = ["terminated<=0.2", "power<=0.8"]
    [note] = envelope(vary=["gain=1..40", "heat=1..40"], require=require).to_dict()["notes"]
    assert note.startswith("None of the 128 points passed, so these ranges are too wide.")
    suggested = shlex.split(note[note.index("--vary") :])[1::2]
    assert envelope(vary=suggested, require=require).shares[0] > 0.7


@pytest.mark.parametrize(
    ("require", "message"),
    [
        ("terminated<0.05", "<= or >="),
        ("terminated", "in quotes for the shell"),
        ("power<=nan", "cannot read"),
        (0.05, "cannot read"),
        ("powr<=1", "no metric 'powr'.*power"),
        ("return>=1", "--threshold"),
        ("terminated<=5", "for 5%, write 0.05"),
    ],
)
def test_a_bad_requirement_is_refused(require, message):
    with pytest.raises(ValueError, match=message):
        envelope(require=require)
