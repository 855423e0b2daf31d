"""Each task's score against the size of its policy."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rcjax.results.report import plots
from rcjax.verbs.classify.result import Classification, Entry

COLUMNS = 4
LONGEST_NAME = 32
_SEARCHED: dict[str, Any] = {"color": plots.AUDIT, "marker": "o", "markerfacecolor": "white"}
_SOLVES: dict[str, Any] = {"color": plots.AUDIT, "marker": "o", "markersize": 8, "linestyle": ""}


def figures(result: Classification) -> plots.Figures:
    count = len(result.tasks)
    rows = -(-count // COLUMNS)
    columns = -(-count // rows)
    size = max(5.0, 2.7 * columns), 2.4 * rows + 0.8
    figure, panels = plots.grid(size, rows, columns, sharey=True)
    places = max(len(task["ladder"]) for task in result.tasks)
    for axes, task in zip(panels.flat, result.tasks, strict=False):
        _draw(axes, task, places)
    for axes in panels.flat[count:]:
        axes.set_axis_off()
    for axes in panels[:, 0]:
        axes.set_ylabel("score")
    keys = [plots.key("the best policy found", **_SEARCHED), plots.key("a solver", **_SOLVES)]
    plots.add_legend(figure, 2, keys)
    yield "ladder", figure


def _draw(axes: Axes, task: Entry, places: int) -> None:
    ladder = task["ladder"]
    scores = np.array([each["score"] for each in ladder], float)
    lows, highs = np.array([each["interval"] or [None, None] for each in ladder], float).T
    at, solves = np.arange(len(ladder)), np.array([each["solves"] for each in ladder])
    axes.axhline(1, color="grey", linestyle=":", linewidth=1)
    axes.vlines(at, lows, highs, color=plots.AUDIT)
    axes.plot(at, scores, **_SEARCHED)
    axes.plot(at[solves], scores[solves], **_SOLVES)
    names = [each["space"] for each in ladder]
    axes.set_xticks(at, names, rotation=45, ha="right", rotation_mode="anchor", parse_math=False)
    axes.tick_params(labelsize=9)
    axes.set(xlim=(-0.5, places - 0.5), ylim=(-0.05, 1.08))
    plots.entitle(axes, plots.shortened(task["name"], LONGEST_NAME), fontsize=10)
