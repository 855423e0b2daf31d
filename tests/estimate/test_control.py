"""The control, on an audit whose every restart is a guess among six relabellings."""

import dataclasses

import pytest

from rcjax.estimate.audit.control import Control
from rcjax.estimate.prepare import prepare
from rcjax.estimate.problem import Problem, profiles
from tests.probes import quiz


def guessing(restarts, seed):
    problem = prepare(
        Problem.checked(*profiles(quiz(), quiz(), preset="quick"), "identity", "permutation")
    )
    budget = dataclasses.replace(
        problem.effort,
        restarts=restarts,
        imitation_iterations=1,
        refinements=1,
        refinement_iterations=4,
    )
    settings = dataclasses.replace(problem.settings, effort=budget, seed=seed)
    return Control(dataclasses.replace(problem, settings=settings))


@pytest.mark.slow
def test_an_audit_that_passes_once_by_luck_cannot_vouch_for_many_policies():
    lucky = next(filter(Control.passes, (guessing(2, seed) for seed in range(10))))
    assert lucky.against(0.7, policies=1) == lucky.first
    repeated = lucky.against(0.7, policies=40)
    assert repeated.gap > 0.6
    assert repeated.runs >= lucky.first.runs + 39


@pytest.mark.slow
def test_an_audit_with_enough_restarts_passes_every_trial():
    assert guessing(32, seed=0).against(0.7, policies=10).gap == 0
