"""What constant actions prove about C, with no training."""

from rcjax.networks.coordinates import OneHot
from rcjax.networks.wrapped import Wrapped
from rcjax.relative import candidates, starts
from rcjax.relative.estimate import Measurement, measure
from rcjax.relative.problem import Problem


def ceiling(problem: Problem) -> Measurement | None:
    """If G holds the constants, C is at most the gap of task 1's best constant action."""
    adapter = starts.constant(problem)
    if adapter is None:
        return None
    return measure(problem, [Wrapped(problem.second.new_policy(problem.seed("any")), adapter)])


def known_answer(problem: Problem) -> float | None:
    """C, if the ceiling is 0, or if it is exact and some wrapped policy can only be constant."""
    bound = ceiling(problem)
    if bound is None:
        return None
    attained = isinstance(problem.task1.actions, OneHot) and (
        problem.first.blind or any(each.admissible for each in candidates.constants(problem))
    )
    return bound.gap if bound.gap == 0 or attained else None
