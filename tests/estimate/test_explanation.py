"""Causes, on pairs that have one obstacle by construction, and reductions that are empty."""

import numpy as np
import pytest

import rcjax
from benchmarks import known_pairs
from rcjax.results import wording

CAUSED = [*known_pairs.caused()]


@pytest.mark.long
@pytest.mark.parametrize("pair", CAUSED, ids=[pair.name for pair in CAUSED])
def test_the_cause_is_the_obstacle_that_was_built_in(pair):
    found = rcjax.compare(pair.task1, pair.task2, preset="quick", **pair.spaces)
    assert (found.verdict, found.cause, found.trivial) == ("does-not-reduce", pair.cause, False)
    if pair.cause == "detection":
        assert found.ordinary_gap < 0.02


@pytest.mark.long
def test_a_trivial_reduction_comes_with_the_affine_one(tmp_path):
    """No line parts equal signs from unequal ones, but an encoder's hidden units do."""
    two = rcjax.Discrete(2)
    same = known_pairs.answering("same signs", lambda x: x[0] * x[1] > 0, two)
    sign = known_pairs.answering("sign", lambda x: x[0] > 0, two)
    found = rcjax.compare(same, sign, preset="quick", out=tmp_path / "run")
    assert (found.verdict, found.trivial, found.cause) == ("reduces", True, None)
    assert (found.affine["verdict"], found.affine["cause"]) == ("does-not-reduce", "nonlinearity")
    # The best line is x + y = 2/3. It errs on 13 of 48 answers, which earn exp(-2).
    best = 1 - 8 * (35 + 13 * np.exp(-2)) / 48 / 7.6
    low, high = found.affine["interval"]
    assert low <= best <= high
    assert "same signs needs a nonlinear policy, and an affine one solves sign." in str(found)
    assert rcjax.load(tmp_path / "run").affine == found.affine


def test_a_gap_that_only_an_adversary_keeps_is_said_to_be_so():
    found = {"verdict": "does-not-reduce", "cause": "detection", "ordinary_gap": 0.0}
    assert wording.explanation(found, "heavy", "light") == [
        "Only a policy that is built to tell light from heavy loses this much.",
        "Policies that are trained on light in the ordinary way lose nothing.",
    ]


def test_a_result_from_before_there_were_causes_has_no_explanation():
    assert wording.explanation({"verdict": "does-not-reduce"}, "a", "b") == []
