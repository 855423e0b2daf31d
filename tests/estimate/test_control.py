"""The control and the search's noise, on an audit whose every restart guesses a relabelling."""

import dataclasses

import numpy as np
import pytest

from rcjax.core.networks.policies import unrestricted
from rcjax.estimate.audit.control import Control
from rcjax.estimate.audit.hardest import HardestPolicySearch
from rcjax.estimate.candidates.admissibility import Candidate
from rcjax.estimate.candidates.pool import Pool
from rcjax.estimate.estimator import conclude
from rcjax.estimate.prepare import prepare
from rcjax.estimate.problem import Problem, profiles
from tests.probes import quiz


def relabelling(task1, task2):
    tasks = profiles(task1, task2, preset="quick")
    return prepare(Problem.checked(*tasks, "identity", "permutation"))


def guessing(problem, restarts, seed):
    budget = dataclasses.replace(
        problem.effort,
        enumerated=1,
        restarts=restarts,
        imitation_iterations=1,
        refinements=1,
        refinement_iterations=4,
    )
    settings = dataclasses.replace(problem.settings, effort=budget, seed=seed)
    return dataclasses.replace(problem, settings=settings)


@pytest.mark.slow
def test_an_audit_that_passes_once_by_luck_cannot_vouch_for_many_policies():
    problem = relabelling(quiz(), quiz())
    lucky = next(filter(Control.passes, (Control(guessing(problem, 2, x)) for x in range(10))))
    assert lucky.against(0.7, policies=1) == lucky.first
    repeated = lucky.against(0.7, policies=40)
    assert repeated.gap > 0.6
    assert repeated.runs >= lucky.first.runs + 39


@pytest.mark.slow
def test_an_audit_with_enough_restarts_passes_every_trial():
    control = Control(guessing(relabelling(quiz(), quiz()), 32, seed=0))
    assert control.against(0.7, policies=10).gap == 0


@pytest.mark.slow
def test_the_search_noise_is_the_distance_between_a_lucky_search_and_an_unlucky_one():
    """Two of eight cues want the last answer, and the others take any.

    A relabelling gives that answer to one of the two or to neither, so a gap is 1/8 or 2/8.
    """
    rewards = np.ones((8, 8))
    rewards[:2, :-1] = 0
    problem = relabelling(quiz(rewards), quiz(np.eye(8)))
    blank = problem.second.new_policy(problem.seed("echo")).network
    pool = Pool([Candidate("expert", unrestricted(blank.identity()), admissible=True)])

    def estimate(seed):
        own = guessing(problem, 2, seed)
        search = HardestPolicySearch(own, Control(own))
        search.examine(pool.everything)
        return conclude(search, pool)

    repeated = [each for each in map(estimate, range(12)) if each.search_noise is not None]
    assert {round(8 * each.search_noise) for each in repeated} == {0, 1}
    for each in repeated:
        noise = round(8 * each.search_noise) / 8
        assert each.search_noise == pytest.approx(noise, abs=0.015)
        assert each.complexity.interval == pytest.approx((1 / 8 - noise, 1 / 8 + noise), abs=0.025)
        assert each.verdict.name == ("undecided" if noise else "does-not-reduce")
