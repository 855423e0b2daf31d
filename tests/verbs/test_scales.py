"""Thresholds and floors: where they come from, and what the result says of them."""

import dataclasses

import jax
import numpy as np
import pytest

import rcjax
from rcjax.estimate.problem import profile
from tests import probes
from tests.pendulum import pendulum
from tests.probes import MATCHING, quiz

QUICK = {"preset": "quick", "seeds": 1, "progress": False}


def said(result, words):
    return any(words in note for note in result.notes)


@pytest.mark.parametrize("threshold", [pytest.param(None, marks=pytest.mark.slow), -1.1])
@pytest.mark.slow
def test_costs_are_graded_from_the_return_of_random_actions(threshold):
    costs = quiz(MATCHING - 2, threshold)  # random answers are right a third of the time
    result = rcjax.compare(costs, quiz(), **QUICK)
    assert result.floors == (pytest.approx(-5 / 3, abs=0.02), 0)
    assert result.floor_sources == ("random", "default")
    assert result.thresholds[0] == pytest.approx(threshold or -1 - 0.05 * 2 / 3, abs=0.002)
    assert (result.verdict, result.returns["hardest"]) == ("reduces", 1)
    assert said(result, "random actions")


@pytest.mark.long
def test_one_threshold_shows_what_two_would_hide():
    poorer, richer = quiz(0.8 * MATCHING, None), quiz(threshold=None)
    apart = rcjax.compare(poorer, richer, **QUICK)
    assert apart.verdict == "reduces"
    assert said(apart, "--threshold task2")

    for threshold in ("task2", 0.95):
        shared = rcjax.compare(poorer, richer, threshold=threshold, **QUICK)
        assert shared.thresholds == pytest.approx((0.95, 0.95))
        assert shared.complexity == pytest.approx(1 - 0.8 / 0.95)
        assert shared.verdict == "does-not-reduce"
        assert not said(shared, "--threshold")


@pytest.mark.long
def test_a_variant_keeps_the_threshold_of_its_base():
    base = quiz(threshold=None, name="quiz")
    result = rcjax.compare(rcjax.make_task(base, "obs.hide=0"), base, **QUICK)
    assert result.thresholds == pytest.approx((0.95, 0.95))
    # Blind, any answer is right a third of the time.
    assert result.complexity == pytest.approx(1 - 1 / 3 / 0.95, abs=0.02)
    assert result.verdict == "does-not-reduce"


@pytest.mark.long
def test_the_users_experts_set_thresholds_and_a_weak_one_is_overtaken(tmp_path):
    task = quiz(threshold=None)
    experts = {"expert1": lambda cue: cue, "expert2": lambda cue: 0 * cue}
    result = rcjax.compare(task, task, **experts, out=tmp_path, **QUICK)
    assert result.thresholds == pytest.approx((0.95, 0.95), abs=0.01)
    assert [(each["steps"], each["given"]) for each in result.experts] == [(0, "<lambda>")] * 2
    with pytest.raises(ValueError, match=r"expert2 .* changed"):
        rcjax.compare(task, task, **experts | {"expert2": lambda cue: cue}, out=tmp_path, **QUICK)


@pytest.mark.long
def test_an_expert_that_was_cut_short_is_pointed_out():
    result = rcjax.compare(probes.aim(threshold=None), probes.aim(), expert_steps=2048, **QUICK)
    assert result.experts[0]["still_improving"]
    assert said(result, "--expert-steps")


def test_episodes_are_kept_in_the_tasks_own_units():
    result = rcjax.compare(quiz(), quiz(probes.RELABELLED), **QUICK)
    assert len(result._episodes) == 4
    for episode in result._episodes:
        [[cue]], [[answer]] = np.int32(episode["observations"]), np.int32(episode["actions"])
        rewards = MATCHING if episode["task"] == 1 else probes.RELABELLED
        assert episode["rewards"] == [rewards[cue, answer]] == [1]


@pytest.mark.parametrize("threshold", ["task1", float("nan"), -1])
def test_a_bad_threshold_is_refused_before_anything_compiles(threshold, compilations):
    with pytest.raises(ValueError, match="threshold"):
        rcjax.compare(dataclasses.replace(quiz(), floor=0), quiz(), threshold=threshold)
    assert compilations == []


@pytest.mark.long
def test_a_pendulum_with_half_the_torque_is_harder_by_one_threshold():
    result = rcjax.compare(pendulum(1.0), pendulum(2.0), threshold="task2", progress=False)
    assert result.floor_sources == ("random", "random")
    assert result.verdict == "does-not-reduce"
    assert jax.numpy.isfinite(rcjax.load_policy(result)(np.float32([1, 0, 0]))).all()


@pytest.mark.long
def test_a_variant_shares_the_users_expert_for_its_base_and_the_policy_that_overtakes_it():
    base = quiz(threshold=None, name="quiz")
    hidden, two_right = rcjax.make_task(base, "obs.hide=0"), lambda cue: cue % 2
    result = rcjax.compare(hidden, base, expert2=two_right, **QUICK)
    assert [each["given"] for each in result.experts] == [None, "<lambda>"]
    assert result.experts[1]["return"] == pytest.approx(2 / 3, abs=0.02)
    assert (result.thresholds, result.threshold_sources) == ((0.95, 0.95), ("policy", "policy"))


@pytest.mark.slow
def test_a_shared_threshold_needs_no_mark_from_a_hopeless_task():
    own = profile(quiz(0 * MATCHING, None), "hopeless", {"preset": "quick"})
    assert own.train_restricted(own.scale_at(0.9).on(own.survey())).ranked[0].mean_return == 0
