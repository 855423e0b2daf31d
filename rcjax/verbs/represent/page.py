"""Plots of how well networks fit."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rcjax.results.report import plots
from rcjax.verbs.represent.result import MEASURES, TARGETS, Representation

COLOURS = dict(zip(TARGETS, ("#0072B2", "#009E73", "#D55E00", "#999999"), strict=True))


def figures(result: Representation) -> plots.Figures:
    figure, grid = plots.grid((9, 6.6), 2, 2, sharey="row", sharex="col")
    for (by_epoch, by_size), measure in zip(grid, ("unexplained", "relative_error"), strict=True):
        draw_curves(by_epoch, result, measure)
        draw_sizes(by_size, result, measure)
        by_epoch.set_ylabel(f"{measure}\n{MEASURES[measure]}")
    grid[1, 0].set_xlabel(f"epoch, for {result.depth}×{result.width}")
    grid[1, 1].set_xlabel("hidden layers × units")
    title = textwrap.fill(result.source, 90, max_lines=2)
    figure.suptitle(f"{title}\nheld-out error, with 95% intervals over seeds", parse_math=False)
    add_legend(figure)
    yield "errors", figure


def draw_curves(axes: Axes, result: Representation, measure: str) -> None:
    [size] = (s for s in result.sizes if (s["depth"], s["width"]) == (result.depth, result.width))
    for target, curve in size["curves"][measure].items():
        if curve and curve[-1][0] > 0:
            epochs, (mean, low, high) = np.arange(1, len(curve) + 1), np.transpose(curve)
            axes.plot(epochs, mean, color=COLOURS[target], linewidth=1.3)
            band: dict[str, Any] = {"color": COLOURS[target], "alpha": 0.2, "linewidth": 0}
            axes.fill_between(epochs, _visible(low, mean), high, **band)
    logarithmic(axes)


def draw_sizes(axes: Axes, result: Representation, measure: str) -> None:
    """Lines join the widths of one depth."""
    depths = np.array([0, *(size["depth"] for size in result.sizes)])
    for target in TARGETS:
        means = np.array([each[measure][target] for each in (result.linear, *result.sizes)], float)
        means[means <= 0] = np.nan
        ends = [None, *(size["intervals"][measure][target] for size in result.sizes)]
        low, high = np.array([end or [mean] * 2 for end, mean in zip(ends, means, strict=True)]).T
        axes.vlines(range(len(means)), _visible(low, means), high, COLOURS[target], linewidth=1)
        for places in (np.flatnonzero(depths == depth) for depth in np.unique(depths)):
            axes.plot(places, means[places], color=COLOURS[target], marker="o", markersize=4)
    names = ["linear", *(f"{size['depth']}×{size['width']}" for size in result.sizes)]
    axes.set_xticks(range(len(names)), names, rotation=90 if len(names) > 7 else 0)
    axes.set_xlim(-0.5, len(names) - 0.5)
    logarithmic(axes)


def logarithmic(axes: Axes) -> None:
    if any((np.asarray(line.get_ydata()) > 0).any() for line in axes.lines):
        axes.set_yscale("log")


def add_legend(figure: Figure, targets: tuple[str, ...] = TARGETS) -> None:
    plots.add_legend(figure, len(targets), [plots.key(each, c=COLOURS[each]) for each in targets])


def _visible(low: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """An interval that reaches 0 has no end on a logarithmic axis, so it stops at a tenth."""
    return np.maximum(low, mean / 10)
