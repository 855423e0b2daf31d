"""Policies that always take one action. No adapter can make them take two."""

from rcjax.estimate.candidates.admissibility import Candidate, tested
from rcjax.estimate.prepare import Prepared


def constants(problem: Prepared) -> list[Candidate]:
    return tested(problem, "constant", [each.policy for each in problem.second.find_constants()])
