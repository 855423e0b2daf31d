"""The user's own policies."""

from rcjax.core.networks.policies import Policy
from rcjax.estimate.candidates.admissibility import Candidate, tested
from rcjax.estimate.experts.given import as_policy
from rcjax.estimate.prepare import Prepared


def given_policies(problem: Prepared) -> list[Policy]:
    rest = problem.task2, problem.second.effort, problem.seed("guide")
    return [as_policy(each, *rest) for each in problem.given]


def given(problem: Prepared, label: str = "given: {}") -> list[Candidate]:
    named = zip(problem.given, given_policies(problem), strict=True)
    return [tested(problem, label.format(each.name), [policy])[0] for each, policy in named]
