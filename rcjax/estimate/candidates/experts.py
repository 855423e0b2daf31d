"""Task 2's experts: with all of its actions, and confined to few."""

from rcjax.estimate.candidates.admissibility import Candidate, tested
from rcjax.estimate.experts.training import Experts
from rcjax.estimate.prepare import Prepared


def experts(problem: Prepared) -> list[Candidate]:
    return _tested(problem, "expert", problem.second.train_experts())


def restricted(problem: Prepared) -> list[Candidate]:
    return _tested(problem, "restricted", problem.second.train_restricted(problem.task2))


def _tested(problem: Prepared, origin: str, found: Experts) -> list[Candidate]:
    ranked = tested(problem, origin, [expert.policy for expert in found.ranked])
    return ranked + [Candidate(origin) for _ in range(found.failed)]
