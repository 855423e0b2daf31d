"""Every candidate that is found for a problem, admissible or not."""

import dataclasses
import functools
from collections.abc import Callable

from rcjax.core.networks.coordinates import OneHot
from rcjax.estimate import grid
from rcjax.estimate.candidates import affine, gated
from rcjax.estimate.candidates.admissibility import Candidate
from rcjax.estimate.candidates.checkpoints import from_runs
from rcjax.estimate.candidates.constants import constants
from rcjax.estimate.candidates.experts import experts, restricted
from rcjax.estimate.candidates.given import given
from rcjax.estimate.candidates.smallest import smallest_solver
from rcjax.estimate.prepare import Prepared

Source = Callable[[Prepared], list[Candidate]]
# The sources of hard policies that need task 2 alone.
SOURCES: list[Source] = [constants, smallest_solver, restricted, experts, given]


@dataclasses.dataclass(frozen=True)
class Pool:
    """`cells` has the candidate of each of the `games`.

    It is `settled` if bounds give C, so that no further candidate could change the answer.
    """

    others: list[Candidate]
    games: list[grid.PlayedGame] = dataclasses.field(default_factory=list)
    cells: list[Candidate] = dataclasses.field(default_factory=list)
    settled: bool = False

    @property
    def everything(self) -> list[Candidate]:
        return self.others + self.cells


def from_tasks(problems: list[Prepared]) -> list[Pool]:
    """The candidates that need task 2 alone. Problems with one task 2 share them."""
    first_with = {problem.second: problem for problem in reversed(problems)}
    shared = functools.cache(lambda source, profile: source(first_with[profile]))

    def pool(problem: Prepared) -> Pool:
        def found(*sources: Source) -> list[Candidate]:
            return [each for source in sources for each in shared(source, problem.second)]

        if known_answer(problem, found(constants)) is not None:
            # The answer still needs one admissible policy, and any will do.
            for more in ((), (experts,), (experts, restricted)):
                if any(each.admissible for each in found(constants, *more, given)):
                    return Pool(found(constants, *more, given), settled=True)
        return Pool(found(*SOURCES))

    return [*map(pool, problems)]


def with_adversaries(pools: dict[Prepared, Pool], played: dict) -> dict[Prepared, Pool]:
    """Adds the policies that the game and the searches find against each problem's task 1."""
    grown = {}
    every = grid.play([*pools], grid.audited_points, played)
    for (problem, pool), games in zip(pools.items(), every, strict=True):
        cells = from_runs(problem, "game", [game.checkpoints for game in games])
        searched = []
        if not pool.settled:
            searched += from_runs(problem, "search", affine.search(problem))
            searched += from_runs(problem, "gated", gated.search(problem))
        grown[problem] = Pool(pool.others + searched, games, cells, pool.settled)
    return grown


def may_be_settled(problem: Prepared) -> bool:
    """By what is known before any candidate is tested."""
    score = problem.task2.normalised(problem.second.constant_return().mean)
    best = Candidate("constant", admissible=score >= problem.passing_score)
    return known_answer(problem, [best]) is not None


def known_answer(problem: Prepared, constant_policies: list[Candidate]) -> float | None:
    """C, if the ceiling is 0, or if it is exact and some wrapped policy can only be constant."""
    if problem.ceiling is None:
        return None
    attained = isinstance(problem.task1.actions, OneHot) and (
        any(each.admissible for each in constant_policies) or problem.is_blind
    )
    return problem.ceiling.gap if problem.ceiling.gap == 0 or attained else None
