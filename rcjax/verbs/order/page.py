"""The matrix of C beside the Hasse diagram."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from rcjax.results import wording
from rcjax.results.report import plots
from rcjax.results.report.plots import VERDICT_COLOURS
from rcjax.verbs.order import preorder
from rcjax.verbs.order.result import Order

LONGEST_NAME = 44
# Of a name's letter and line, in inches.
LETTER, LINE = 0.085, 0.18


def figures(order: Order) -> plots.Figures:
    levels = preorder.levels(len(order.classes), order.edges)
    side = max(3.2, 0.62 * len(order.tasks))
    labels = LETTER * min(max(map(len, order.tasks)), LONGEST_NAME)
    widths = side, max(3.0, (labels + 0.7) * max(map(len, levels)))
    height = len(levels) * (LINE * max(map(len, order.classes)) + 0.8)
    size = sum(widths) + labels + 1, max(side, height) + 1.1
    figure, [[matrix, diagram]] = plots.grid(size, 1, 2, width_ratios=widths)
    _draw_matrix(matrix, order)
    _draw_diagram(diagram, order, levels)
    patches = [Patch(color=colour, label=name) for name, colour in VERDICT_COLOURS.items()]
    plots.add_legend(figure, 3, patches)
    yield "order", figure


def _draw_matrix(axes: Axes, order: Order) -> None:
    colours = [[to_rgb(VERDICT_COLOURS[said]) for said in row] for row in order.verdicts]
    edges = np.arange(len(order.tasks) + 1) - 0.5
    axes.pcolormesh(edges, edges, np.array(colours), edgecolors="white")
    for row, column in np.ndindex(len(order.tasks), len(order.tasks)):
        entry = wording.signed(order._pair(row, column))
        axes.text(column, row, entry, ha="center", va="center", fontsize=9)
    names = [f"{plots.shortened(name, LONGEST_NAME)}  {at}" for at, name in enumerate(order.tasks)]
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set_xticks(range(len(names)))
    axes.tick_params(length=0)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    axes.set_title("C of the row relative to the column", fontsize=11)


def _draw_diagram(axes: Axes, order: Order, levels: list[list[int]]) -> None:
    places = {
        member: ((place + 0.5) / len(level), (height + 0.5) / len(levels))
        for height, level in enumerate(levels)
        for place, member in enumerate(level)
    }
    box = {"boxstyle": "round,pad=0.5", "facecolor": "white"}
    centred: dict[str, Any] = {"ha": "center", "va": "center"}
    for member, place in places.items():
        names = (plots.shortened(order.tasks[at], LONGEST_NAME) for at in order.classes[member])
        axes.text(*place, "\n".join(names), bbox=box, zorder=4, parse_math=False, **centred)
    for edge in order.edges:
        start, end = places[edge["lower"]], places[edge["upper"]]
        # A line that skips a level bends, lest it seem to pass through a class there.
        bend = 0.25 if (end[1] - start[1]) * len(levels) > 1.5 else 0.0
        style = {"arrowstyle": "-", "connectionstyle": f"arc3,rad={bend}"}
        axes.annotate("", end, start, arrowprops={**style, "ls": "-" if edge["strict"] else "--"})
        if cause := edge.get("cause"):
            across, up = np.subtract(end, start)
            x, y = np.add(start, end) / 2 + bend / 2 * np.array([up, -across])
            plain = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            axes.text(x, y, cause, style="italic", fontsize=9, bbox=plain, zorder=5, **centred)
    title = "Classes, harder ones higher"
    if not all(edge["strict"] for edge in order.edges):
        title += "\ndashed: the reverse is undecided"
    axes.set_title(title, fontsize=11)
    axes.set_axis_off()
