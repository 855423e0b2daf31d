"""What a sweep will take, before any of it is done."""

import dataclasses
from typing import Any

import jax
import numpy as np

from rcjax.engine import devices, memory, progress, runs, stages
from rcjax.relative import grid
from rcjax.relative.prepare import stand_in
from rcjax.relative.problem import Problem


@dataclasses.dataclass(frozen=True)
class Forecast:
    """`memory` is the peak in bytes, and `memory_at_once` what all cells would need together."""

    comparisons: list[dict[str, Any]]
    cells: int
    cells_at_once: int
    memory: int
    memory_at_once: int
    memory_limit: int
    seconds: float
    machine: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        pattern = (
            "{:>3} {task1} / {task2} in {encoder} and {decoder}: {cells:,} cells, "
            "{learner} for {iterations:,} iterations"
        )
        return "\n".join(
            [
                *(pattern.format(index, **row) for index, row in enumerate(self.comparisons)),
                f"Cells: {self.cells:,}, run {self.cells_at_once} at a time on "
                "{devices} × {device}.".format(**self.machine),
                f"Memory: {memory.stated(self.memory)} of {memory.stated(self.memory_limit)}. "
                f"All cells at once would need {memory.stated(self.memory_at_once)}.",
                f"Time for the games: about {progress.clock(self.seconds)}. "
                "Experts, scoring and any audit come on top.",
            ]
        )


def forecast(problems: list[Problem]) -> Forecast:
    """Times a few iterations of the largest cell that each learner has to play."""
    kinds: dict[tuple, list[Problem]] = {}
    for problem in problems:
        settings = problem.settings
        kinds.setdefault(
            (settings.learner, settings.iterations, problem.one_per_device), []
        ).append(problem)
    trials, seconds, at_once = [], 0.0, 0
    for members in kinds.values():
        cells = [grid.game_cells(stand_in(each), [grid.GridPoint(0, 1.0)])[0] for each in members]
        settings, counts = members[0].settings, [grid.size(each.settings) for each in members]
        largest = max(cells, key=lambda cell: sum(map(np.size, jax.tree.leaves(cell))))
        trial = stages.trial(
            grid.Playing(),
            [largest, *cells],
            count=sum(counts) if devices.accelerated() else max(counts),
            steps=settings.iterations,
            chunks=grid.kept_iterates(settings),
            one_per_device=members[0].one_per_device,
        )
        trials.append(trial)
        seconds += trial.total(sum(counts), settings.iterations)
        at_once += sum(counts) * trial.need.per_cell
    rows = [
        {**each.names, **each.settings.to_dict(), "cells": grid.size(each.settings)}
        for each in problems
    ]
    return Forecast(
        comparisons=rows,
        cells=sum(row["cells"] for row in rows),
        cells_at_once=max((trial.layout.size for trial in trials), default=0),
        memory=max((trial.need.total(trial.layout) for trial in trials), default=0),
        memory_at_once=at_once,
        memory_limit=memory.limit(),
        seconds=round(seconds, 1),
        machine=runs.hardware(),
    )
