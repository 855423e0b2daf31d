"""The paper's estimator: the game's final gap, at the largest alpha that leaves π₂ admissible."""

import dataclasses
from collections.abc import Iterator

from rcjax.networks.wrapped import Wrapped
from rcjax.relative import bounds, candidates, grid, verdict
from rcjax.relative.candidates import Candidate
from rcjax.relative.estimate import Estimate, measure
from rcjax.relative.problem import Problem

UNAUDITED = verdict.undecided(
    "The paper's method gives the game's final gap, which bounds C from neither side; "
    "the audited method gives a verdict."
)


def estimates(problems: list[Problem]) -> Iterator[Estimate]:
    """The problems have the same settings, and play their games together."""
    return map(_estimate, problems, grid.play(problems, grid.paper_points))


def _estimate(problem: Problem, matches: list[grid.Match]) -> Estimate:
    cells = final_candidates(problem, matches)
    chosen = [cells[index] for index in largest_admissible(matches, cells)]
    wrapped = {
        cell: Wrapped(cell.policy, cell.adapter)
        for cell in chosen
        if cell.policy is not None and cell.adapter is not None
    }
    complexity = measure(problem, list(wrapped.values()))
    bound = bounds.ceiling(problem)
    ceiling = bound.gap if bound else None
    if complexity is None:
        reason = verdict.DIVERGED if chosen else candidates.why_none(cells)
        return Estimate(verdict=reason, matches=matches, cells=cells, ceiling=ceiling)

    hardest = max(wrapped, key=lambda cell: cell.own_gap)
    return Estimate(
        verdict=UNAUDITED,
        matches=matches,
        cells=cells,
        complexity=complexity,
        ceiling=ceiling,
        hardest=hardest,
        wrapped=wrapped[hardest],
    )


def largest_admissible(matches: list[grid.Match], cells: list[Candidate]) -> list[int]:
    """For each seed that has one, the index of its admissible cell with the largest alpha."""
    rising = sorted(range(len(matches)), key=lambda index: matches[index].point.alpha or 0.0)
    return [*{matches[i].point.seed: i for i in rising if cells[i].admissible}.values()]


def final_candidates(problem: Problem, matches: list[grid.Match]) -> list[Candidate]:
    """Each cell as its last iteration left it."""
    finals = [match.checkpoints[-1] for match in matches if match.checkpoints]
    tested = iter(candidates.with_own_gaps(problem, "game", finals))
    return [
        dataclasses.replace(next(tested), checkpoint=len(match.checkpoints) - 1)
        if match.checkpoints
        else Candidate("game")
        for match in matches
    ]
