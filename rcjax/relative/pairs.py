"""Estimates for the pairs of a family, which share their experts, candidates and sweeps."""

from rcjax.engine import progress
from rcjax.relative import bounds, paper, pools, starts, verdict
from rcjax.relative.audited import Inquiry
from rcjax.relative.control import Control
from rcjax.relative.estimate import Estimate, Measurement
from rcjax.relative.pools import Pool
from rcjax.relative.problem import Problem

REFLEXIVE = Estimate(
    verdict=verdict.Verdict("reduces", "bound", "The identity wraps a task's policies for itself."),
    matches=[],
    cells=[],
    complexity=Measurement(0.0, (0.0, 0.0), episodes=0),
)


def estimates(problems: list[Problem]) -> list[Estimate]:
    """The problems have the same settings, and those with one task 1 the same spaces."""
    due = [each for each in problems if each.first is not each.second or not starts.identity(each)]
    found = paper.estimates(due) if problems[0].settings.as_printed else _audited(due)
    by_pair = dict(zip(due, found, strict=True))
    return [by_pair.get(problem, REFLEXIVE) for problem in problems]


def _audited(problems: list[Problem]) -> list[Estimate]:
    pool_of = dict(zip(problems, pools.from_tasks(problems), strict=True))
    unsettled = [problem for problem in problems if not _settled(problem, pool_of[problem])]
    grown = pools.with_adversaries(unsettled, [pool_of[problem] for problem in unsettled])
    pool_of.update(zip(unsettled, grown, strict=True))

    controls = {problem.first: Control(problem) for problem in problems}
    inquiries = {problem: Inquiry(problem, controls[problem.first]) for problem in problems}
    for count, (problem, inquiry) in enumerate(inquiries.items(), 1):
        title = f"{problem.first.name} / {problem.second.name}"
        progress.announce(f"Pair {count} of {len(problems)}: {title}")
        found = pool_of[problem].everything
        # Constants come first, and where bounds settle a pair no policy is harder than the first.
        first_admissible = [each for each in found if each.admissible][:1]
        inquiry.examine(found if problem in unsettled else first_admissible)

    progress.announce("Trying each pair's hardest policy on the others")
    hardest = {problem: inquiries[problem].hardest_adversary for problem in unsettled}
    for problem in unsettled:
        inquiries[problem].examine(
            [
                pools.lent(candidate)
                for lender, candidate in hardest.items()
                if candidate and lender.second is problem.second and lender is not problem
            ]
        )
    return [inquiries[problem].conclude(pool_of[problem]) for problem in problems]


def _settled(problem: Problem, pool: Pool) -> bool:
    solvable = any(candidate.admissible for candidate in pool.everything)
    return solvable and bounds.known_answer(problem) is not None
