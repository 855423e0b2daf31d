"""The paper's estimator: the game's final gap, at the largest alpha that leaves π₂ admissible."""

import dataclasses
import itertools

from rcjax.core.networks.wrapped import Wrapped
from rcjax.estimate import grid, starts, thresholds, verdict
from rcjax.estimate.candidates.admissibility import Candidate, why_none, with_own_gaps
from rcjax.estimate.experts.evidence import Evidence
from rcjax.estimate.findings import Estimate
from rcjax.estimate.prepare import Prepared

UNAUDITED = verdict.undecided(
    "The paper's method reports the gap at the end of the game, which may lie above or below C; "
    "leave out --method paper for a verdict."
)


def estimates(problems: list[Prepared], evidence: Evidence, played: dict) -> list[Estimate]:
    """They have the same settings, and play their games together."""
    games = grid.play(problems, grid.paper_points, played)
    cells = [*map(final_candidates, problems, games)]
    evidence.weigh(itertools.chain(*map(thresholds.offers, problems, cells)))
    return [*map(_estimate, problems, games, cells)]


def _estimate(problem: Prepared, games: list[grid.PlayedGame], cells: list[Candidate]) -> Estimate:
    chosen = [cells[index] for index in largest_admissible(games, cells)]
    wrapped = {
        cell: Wrapped(cell.policy, cell.adapter)
        for cell in chosen
        if cell.policy is not None and cell.adapter is not None
    }
    complexity = problem.measure(list(wrapped.values()))
    if complexity is None:
        reason = verdict.DIVERGED if chosen else why_none(cells)
        return Estimate(problem=problem, verdict=reason, games=games, cells=cells)

    hardest = max(wrapped, key=lambda cell: cell.own_gap)
    return Estimate(
        problem=problem,
        verdict=UNAUDITED,
        games=games,
        cells=cells,
        complexity=complexity,
        bounds=verdict.bounds(None, problem.ceiling, starts.self_gap(problem)),
        hardest=hardest,
        wrapped=wrapped[hardest],
    )


def largest_admissible(games: list[grid.PlayedGame], cells: list[Candidate]) -> list[int]:
    """For each seed that has one, the index of its admissible cell with the largest alpha."""
    rising = sorted(range(len(games)), key=lambda index: games[index].point.alpha or 0.0)
    return [*{games[i].point.seed: i for i in rising if cells[i].admissible}.values()]


def final_candidates(problem: Prepared, games: list[grid.PlayedGame]) -> list[Candidate]:
    """Each cell as its last iteration left it."""
    finals = [game.checkpoints[-1] for game in games if game.checkpoints]
    tested = iter(with_own_gaps(problem, "game", finals))
    return [
        dataclasses.replace(next(tested), checkpoint=len(game.checkpoints) - 1)
        if game.checkpoints
        else Candidate("game")
        for game in games
    ]
