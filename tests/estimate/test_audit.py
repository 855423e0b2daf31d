import jax
import numpy as np
import pytest

from rcjax.estimate.audit.adapters import Audit
from rcjax.estimate.candidates.admissibility import Candidate
from rcjax.estimate.prepare import prepare
from rcjax.estimate.problem import Problem, profiles
from tests import probes


@pytest.mark.parametrize("scale", [1e-4, 1e4])
@pytest.mark.long
def test_the_audit_wraps_a_policy_whatever_the_scale_of_its_logits(scale):
    five = np.eye(3)[[0, 1, 2, 1, 2]]
    tasks = profiles(probes.quiz(five), probes.quiz(), preset="quick")
    problem = prepare(Problem.checked(*tasks, preset="quick"))
    expert = problem.second.train_experts().ranked[0].policy
    scaled = expert.replace(network=expert.network.rescaled(scale))

    audit = Audit(problem)
    [case] = audit.open([Candidate("expert", scaled)], from_scratch=True)
    audit.deepen([case])
    assert case.gap == 0
    assert jax.numpy.array_equal(case.policy.act(np.eye(3)), expert.act(np.eye(3)))
