"""A discrete policy against continuous actions, where the best few actions are known.

`aim` pays 1 less the miss of a uniform target on [0, 2]. So many levels miss by 1/(2 × levels).
"""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest

import rcjax
from rcjax.core.learners.policy_gradient import PPO
from rcjax.core.networks.memory import GRU
from rcjax.core.networks.policies import unrestricted
from rcjax.estimate.audit.control import Control, Finding
from rcjax.estimate.audit.few_points import FewPoints
from rcjax.estimate.audit.hardest import HardestPolicySearch
from rcjax.estimate.candidates.admissibility import Candidate
from rcjax.estimate.candidates.pool import Pool
from rcjax.estimate.estimator import conclude
from rcjax.estimate.explanation import explained
from rcjax.estimate.learning.imitation import Imitation
from rcjax.estimate.prepare import prepare
from rcjax.estimate.problem import Problem, profiles
from rcjax.estimate.smallest import AFFINE
from tests.probes import aim

THRESHOLD = aim().threshold
LEARNS_NOTHING = {
    "restarts": 2,
    "refinements": 1,
    "imitation": Imitation(learning_rate=0.0),
    "imitation_iterations": 1,
    "audit_learner": PPO(learning_rate=0.0),
    "refinement_iterations": 4,
}


def signs():
    """Its answer is the sign of what it sees."""

    def step(key, x, answer, params):
        return x, x, 1.0 * (answer == (x[0] > 0)), True

    return dataclasses.replace(aim(), step=step, action_space=rcjax.Discrete(2))


def steps(inside):
    """Two actions solve it: 2 where `inside` holds, and 0 elsewhere."""

    def step(key, x, action, params):
        return x, x, 1 - abs(action - 2.0 * inside(x))[0] / 2, True

    return dataclasses.replace(aim(), step=step)


def prepared(task1, spaces, **effort):
    problem = Problem.checked(*profiles(task1, signs(), preset="quick"), spaces, spaces)
    settings = dataclasses.replace(problem.settings, effort=problem.effort.replace(**effort))
    return prepare(dataclasses.replace(problem, settings=settings))


def concluded(problem):
    """For the policy that answers `signs` rightly."""
    network = problem.second.new_policy(problem.seed("sign"), AFFINE).network
    policy = unrestricted(network.affine(np.array([[-1.0], [1.0]])))
    search = HardestPolicySearch(problem, Control(problem))
    pool = Pool([Candidate("expert", policy, admissible=True)])
    search.examine(pool.everything)
    return explained(conclude(search, pool), search)


@pytest.mark.slow
def test_an_expert_that_is_quantised_earns_what_the_best_levels_do():
    found = FewPoints(prepared(aim(), "affine"), 3).expert(enough=0.1)
    assert found.mean_return == pytest.approx(1 - 1 / 6, abs=0.015)


@pytest.mark.long
def test_too_few_levels_are_the_cause():
    found = concluded(prepared(aim(), "affine"))
    assert found.complexity.gap == pytest.approx(1 - 0.75 / THRESHOLD, abs=0.015)
    assert (found.verdict.name, found.cause) == ("does-not-reduce", "actions")


@pytest.mark.long
def test_levels_that_suffice_are_not_the_cause():
    """No line parts a middle from both ends, so a quarter of the answers are wrong."""
    found = concluded(prepared(steps(lambda x: jnp.abs(x) < 0.5), "affine"))
    assert found.complexity.gap == pytest.approx(1 - 0.75 / THRESHOLD, abs=0.03)
    assert (found.verdict.name, found.cause) == ("does-not-reduce", "nonlinearity")


@pytest.mark.long
@pytest.mark.parametrize(("spaces", "effort"), [("mlp:8", {}), ("affine", LEARNS_NOTHING)])
def test_a_gap_that_two_levels_need_not_leave_is_not_vouched_for(spaces, effort):
    """Hidden units could make the choice themselves, and the other audit cannot find a code."""
    control = Control(prepared(steps(lambda x: x > 0.5), spaces, **effort))
    found = control.with_points(2, 0.05, Finding(0.0))
    assert found.few_points
    assert found.gap > 0.025
    assert not control.lacks_points(2, 0.05)


@pytest.mark.long
def test_experts_without_memory_say_nothing_of_an_encoder_with_it():
    problem = prepared(aim(), "affine")
    assert Control(problem).lacks_points(2, 0.17)
    remembering = dataclasses.replace(problem, encoder=GRU((4,)))
    assert not Control(remembering).lacks_points(2, 0.17)
