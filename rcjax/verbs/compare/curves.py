"""Learning curves: of the experts, and of the game's cells."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from rcjax.results.report import plots
from rcjax.verbs.compare.result import Comparison

# More lines than this are a blur, and more alphas than this crowd the legend.
MAX_CELLS, MAX_NAMED = 64, 6
# In inches: a row, and the axes in it.
ROW, HEIGHT = 1.95, 1.25
_SCALE: dict[str, dict[str, Any]] = {
    "threshold": {"color": "black", "linestyle": "--", "linewidth": 0.9},
    "floor": {"color": "grey", "linestyle": ":", "linewidth": 1.2},
}


def is_drawn(result: Comparison) -> bool:
    return bool(_experts(result, 0) or _experts(result, 1) or result._curves.get("game"))


def plot(result: Comparison) -> Figure:
    """A column for each task. The adapter plays task 1, and the policy task 2."""
    game = result._curves.get("game", [])
    cells = plots.spaced(game, MAX_CELLS)
    colours = _colours(cells)
    losses = (x for cell in cells for x in cell["adapter_loss"] + cell["policy_loss"])
    is_known = {
        _draw_experts: _experts(result, 0) or _experts(result, 1),
        _draw_returns: cells,
        _draw_losses: any(each is not None for each in losses),
    }
    rows = [draw for draw in is_known if is_known[draw]]
    figure = plots.Plot(figsize=(plots.WIDTH, 0.55 + ROW * len(rows)))
    for level, draw in enumerate(reversed(rows)):
        for task in (0, 1):
            axes = plots.add_axes(figure, 0.7 + 3.55 * task, 0.95 + ROW * level, 2.75, HEIGHT)
            axes.tick_params(labelsize=8)
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
            axes.yaxis.set_major_locator(MaxNLocator(4))
            draw(axes, result, task, [(cell, colours[cell["alpha"]]) for cell in cells])
            axes.autoscale_view()

    named = [*colours][:: -(-len(colours) // MAX_NAMED) or 1]
    if None in colours and None not in named:
        named.append(None)
    keys = [plots.key(name, **style) for name, style in _SCALE.items()]
    keys += [plots.key("adaptive α" if a is None else f"α = {a:g}", c=colours[a]) for a in named]
    if len(cells) < len(game):
        keys.append(plots.key(f"{len(cells)} of {len(game):,} games", linestyle=""))
    plots.add_legend(figure, 5, keys)
    return figure


def _experts(result: Comparison, task: int) -> list[dict[str, Any]]:
    name = (result.task1, result.task2)[task]
    return [each for each in result._curves.get("experts", []) if each["task"] == name]


def _colours(cells: list[dict[str, Any]]) -> dict[float | None, Any]:
    alphas = sorted({cell["alpha"] for cell in cells} - {None})
    shades = matplotlib.colormaps["viridis"](np.linspace(0, 0.85, len(alphas)))
    adaptive = {None: plots.GAME} if any(cell["alpha"] is None for cell in cells) else {}
    return {**dict(zip(alphas, map(tuple, shades), strict=True)), **adaptive}


Coloured = list[tuple[dict[str, Any], Any]]


def _draw_experts(axes: Axes, result: Comparison, task: int, cells: Coloured) -> None:
    curves = _experts(result, task)
    _draw_lines(axes, [(each, plots.AUDIT) for each in curves], "steps", "returns")
    _label(axes, f"Task {task + 1}'s expert", "steps", "return")
    _draw_scale(axes, result, task)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if not curves:
        axes.set_xticks([])
        axes.text(0.5, 0.5, "no curve", color="grey", ha="center", transform=axes.transAxes)


def _draw_returns(axes: Axes, result: Comparison, task: int, cells: Coloured) -> None:
    _draw_lines(axes, cells, "iterations", f"task{task + 1}_return")
    title = ("The game: adapted, on task 1", "The game: the policy, on task 2")[task]
    _label(axes, title, "iterations", "return")
    _draw_scale(axes, result, task)


def _draw_losses(axes: Axes, result: Comparison, task: int, cells: Coloured) -> None:
    player = ("adapter", "policy")[task]
    _draw_lines(axes, cells, "iterations", f"{player}_loss")
    _label(axes, f"The game: the {player}'s loss", "iterations", "loss")


def _draw_lines(axes: Axes, curves: Coloured, x: str, y: str) -> None:
    """Unknown values are passed over. A curve of one point is a dot."""
    lines, colours = [], []
    for curve, colour in curves:
        points = np.array([curve[x], curve[y]], float).T
        points = points[np.isfinite(points).all(1)]
        if len(points) == 1:
            axes.plot(*points[0], color=colour, marker="o", markersize=3)
        if len(points):
            lines.append(points)
            colours.append(colour)
    if lines:
        opacity = 1.0 if len(lines) < 8 else 0.6
        axes.add_collection(LineCollection(lines, colors=colours, linewidths=1, alpha=opacity))


def _label(axes: Axes, title: str, x: str, y: str) -> None:
    plots.entitle(axes, title, fontsize=9)
    for axis, text, place in ((axes.xaxis, x, (0.5, -0.2)), (axes.yaxis, y, (-0.19, 0.5))):
        axis.set_label_text(text, fontsize=8)
        axis.set_label_coords(*place)  # else every tick is measured to find the place


def _draw_scale(axes: Axes, result: Comparison, task: int) -> None:
    if (threshold := result.thresholds[task]) is not None:
        axes.axhline(threshold, **_SCALE["threshold"])
    axes.axhline(result.floors[task], **_SCALE["floor"])
