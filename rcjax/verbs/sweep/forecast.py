"""What a sweep will take, before any of it is done."""

import collections
import dataclasses
from typing import Any

import jax
import numpy as np

from rcjax.core import backend
from rcjax.engine import progress, ram, rehearsal, runs
from rcjax.estimate import grid, rehearsals
from rcjax.estimate.prepare import Prepared, stand_in
from rcjax.estimate.problem import Problem


@dataclasses.dataclass(frozen=True)
class Forecast:
    """`memory` is the peak RAM in bytes, and `memory_at_once` that of all cells together."""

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
            "{:>3} {task1} / {task2} in {encoder} and {decoder}: {cells:,} games, {learner} for "
            "{iterations:,} iterations"
        )
        return "\n".join(
            [
                *(pattern.format(index, **row) for index, row in enumerate(self.comparisons)),
                f"The {self.cells:,} games would run {self.cells_at_once} at a time on "
                "{devices} × {device}.".format(**self.machine),
                f"They need {ram.stated(self.memory)} of RAM, and the limit is "
                f"{ram.stated(self.memory_limit)}. All at once they would need "
                f"{ram.stated(self.memory_at_once)}.",
                f"The games take about {progress.clock(self.seconds)}. Training experts, scoring "
                "and searching for adapters take more time.",
            ]
        )


def forecast(problems: list[Problem]) -> Forecast:
    """Times a few iterations of the largest cell that each learner has to play."""
    kinds = collections.defaultdict(list)
    for each in problems:
        kinds[each.settings.learner, each.settings.iterations, each.one_per_device].append(each)
    found, seconds, at_once = [], 0.0, 0
    for members in kinds.values():
        blanks = [*map(stand_in, members)]
        together = blanks if backend.accelerated() else [max(blanks, key=_cell_size)]
        found.append(rehearsal.forecast(rehearsals.games(together)))
        cells = sum(grid.size(each.settings) for each in members)
        seconds += found[-1].seconds(cells)
        at_once += cells * found[-1].need.per_cell
    rows = [
        {**each.names, **each.settings.to_dict(), "cells": grid.size(each.settings)}
        for each in problems
    ]
    return Forecast(
        comparisons=rows,
        cells=sum(row["cells"] for row in rows),
        cells_at_once=max((each.layout.size for each in found), default=0),
        memory=max((each.need.total(each.layout) for each in found), default=0),
        memory_at_once=at_once,
        memory_limit=ram.limit(),
        seconds=round(seconds, 1),
        machine=runs.hardware(),
    )


def _cell_size(problem: Prepared) -> int:
    return sum(map(np.size, jax.tree.leaves(grid.game_cells(problem, [grid.GridPoint(0, 1.0)]))))
