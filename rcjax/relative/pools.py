"""Every candidate that is found for a problem, admissible or not."""

import dataclasses
import math

from rcjax.relative import candidates, grid, search
from rcjax.relative.candidates import Candidate
from rcjax.relative.problem import Problem


@dataclasses.dataclass(frozen=True)
class Pool:
    """`cells` has the candidate of each match of the game."""

    others: list[Candidate]
    matches: list[grid.Match] = dataclasses.field(default_factory=list)
    cells: list[Candidate] = dataclasses.field(default_factory=list)

    @property
    def everything(self) -> list[Candidate]:
        return self.others + self.cells


def from_tasks(problems: list[Problem]) -> list[Pool]:
    """The candidates that need task 2 alone. Problems with one task 2 share them."""
    each_task = {problem.second: problem for problem in problems}
    found = {study: Pool(candidates.from_task(problem)) for study, problem in each_task.items()}
    return [found[problem.second] for problem in problems]


def with_adversaries(problems: list[Problem], pools: list[Pool]) -> list[Pool]:
    """Adds the policies that the game and the search find against each problem's task 1."""
    grown = []
    played = grid.play(problems, grid.audited_points)
    for problem, pool, matches in zip(problems, pools, played, strict=True):
        cells = candidates.from_runs(problem, "game", [match.checkpoints for match in matches])
        searched = candidates.from_runs(problem, "search", search.search(problem))
        grown.append(Pool(pool.others + searched, matches, cells))
    return grown


def gather(problems: list[Problem]) -> list[Pool]:
    return with_adversaries(problems, from_tasks(problems))


def lent(candidate: Candidate) -> Candidate:
    """For a problem with another task 1, where its own adapter means nothing."""
    return dataclasses.replace(candidate, adapter=None, own_gap=math.nan)
