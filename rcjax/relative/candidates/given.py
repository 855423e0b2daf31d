"""The user's own policies."""

from rcjax.experts.given import as_policy
from rcjax.relative.candidates.admissibility import Candidate, tested
from rcjax.relative.prepare import Prepared


def given(problem: Prepared, label: str = "given: {}") -> list[Candidate]:
    found = []
    for each in problem.given:
        policy = as_policy(each, problem.task2, problem.second.effort, problem.seed("guide"))
        found += tested(problem, label.format(each.name), [policy])
    return found
