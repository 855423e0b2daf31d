"""A figure of the paper on relative complexity."""

import numpy as np

from rcjax.results.report import plots
from rcjax.verbs.reproduce.result import Reproduction


def figures(result: Reproduction) -> plots.Figures:
    rows, columns = -(-len(result.panels) // 2), min(len(result.panels), 2)
    figure, grid = plots.grid((2.5 + 5 * columns, 0.5 + 3.9 * rows), rows, columns)
    for axes, panel, cells in zip(grid.flat, result.panels, result._cells, strict=True):
        plots.draw_gaps(axes, cells["rows"], [*cells["known"]], "the paper's method")
        known = np.array([*cells["known"].values()], float)
        at = np.flatnonzero(~np.isnan(known))
        label = "known answer" if len(at) else ""
        axes.hlines(known[at], at - 0.5, at + 0.5, color=plots.ANSWER, linewidth=1.2, label=label)
        axes.set_title(f"{panel['title']}\nThe paper reports: {panel['published']}", fontsize=11)
        axes.set_xlabel(f"{panel['axis']}, with the games that solved task 2 / all games")
    plots.add_legend(figure, 3)
    yield "figure", figure
