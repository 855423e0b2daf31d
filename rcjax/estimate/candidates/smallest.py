"""Task 2's smallest solver. The simplest policy gives an adapter the least to work with."""

from rcjax.core.networks.coordinates import OneHot
from rcjax.estimate import smallest
from rcjax.estimate.candidates.admissibility import Candidate, tested
from rcjax.estimate.prepare import Prepared


def smallest_solver(problem: Prepared) -> list[Candidate]:
    """None over discrete observations, where every policy is as small as a table."""
    profile, tolerance = problem.second, problem.settings.tolerance
    if isinstance(problem.task2.observations, OneHot):
        return []
    judge = smallest.Judge(profile, problem.task2, problem.seed("smallest"), tolerance)
    last = smallest.solvers(judge, smallest.NARROW[1:])[-1]
    # In the experts' architecture it shares their programs.
    policy = last.embedded(profile.effort.policy_space)
    return tested(problem, "smallest", [policy]) if policy else [Candidate("smallest")]
