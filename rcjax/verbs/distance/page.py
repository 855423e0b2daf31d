"""A family's matrix, its map in a plane, and gaps against its option and against the radius."""

import contextlib
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from rcjax.results import wording
from rcjax.results.report import plots
from rcjax.verbs.distance.result import Distance, entry, title

# The most tasks whose entries are written out, that are named, and whose curves are drawn.
WRITTEN, NAMED, SOURCES, TARGETS = 12, 32, 9, 10
# The best order of a tree's leaves takes cubic time.
BEST_ORDERED = 256
LONGEST_NAME = 48
# A direction of the plane follows an option with which it has this correlation.
FOLLOWS = 0.8
CHOSEN, UNKNOWN = "#D55E00", "#BBBBBB"
_SLANTED: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}


class _Labels(NamedTuple):
    """What tells the tasks apart.

    Where all set the same options, `heading` names those, and `ticks` have their values alone.
    `numbers` has each option's value in each task, or NaN.
    """

    heading: str
    ticks: list[str]
    numbers: dict[str, np.ndarray]

    @property
    def only(self) -> np.ndarray | None:
        """The values of the option, if just one varies and it is a number."""
        values = self.numbers.get(self.heading)
        return values if values is not None and np.isfinite(values).sum() > 1 else None

    def titled(self, role: str) -> str:
        return f"{role}: {self.heading}" if self.heading else role


def figures(result: Distance) -> plots.Figures:
    yield "map", plot(result)
    if result.distance is not None and len(result.unsolved) < len(result.tasks):
        yield "curves", curves(result)


def plot(result: Distance) -> Figure:
    apart, labels = _symmetric(result._shown), _labels(result.tasks)
    if (values := labels.only) is None:
        best = len(apart) <= BEST_ORDERED
        tree = hierarchy.linkage(squareform(apart), "average", optimal_ordering=best)
        order = hierarchy.leaves_list(tree)
    else:
        order = values.argsort(kind="stable")
    # In inches. The matrix stands above, with room for its labels, and the other panels below.
    side, room = min(max(3.2, 0.45 * len(order)), 6.0), 0.065 * max(map(len, labels.ticks))
    width = max(side + room + 2.9, 8.0)
    bottom = 4.1 + (0.72 * room if _is_crowded(labels) else 0.1)
    figure = plots.Plot(figsize=(width, bottom + side + 0.5))
    matrix = plots.add_axes(figure, room + 0.6, bottom, width - room - 2.7, side)
    key = plots.add_axes(figure, width - 2.0, bottom, 0.12, side)
    _draw_matrix(matrix, key, result, order, labels)
    _draw_returns(plots.add_axes(figure, width - 1.3, bottom, 1.1, side), result, order)
    left = 0.85 if values is None else width / 2 + 1.2
    _draw_plane(plots.add_axes(figure, left, 0.55, width - left - 0.2, 2.6), result, apart, labels)
    if values is not None:
        gaps = plots.add_axes(figure, 0.7, 0.55, width / 2 - 1.25, 2.6)
        _draw_gaps(gaps, result, labels, order[np.isfinite(values[order])])
    return figure


def curves(result: Distance) -> Figure:
    """Of a large family, the chosen sources and some others, each with targets from near to far."""
    sources, labels = _sources(result), _labels(result.tasks)
    columns, names = min(3, len(sources)), labels.ticks
    rows, colours = -(-len(sources) // columns), matplotlib.colormaps["tab10"]
    width = 3.3 * columns + 1.2 + 0.08 * max(map(len, names))
    figure, grid = plots.grid((width, 2.3 * rows + 1.1), rows, columns, sharex=True, sharey=True)
    panels, few = grid.ravel(), len(result.tasks) <= TARGETS
    for axes, source in zip(panels, sources, strict=False):
        targets = range(len(names)) if few else result._shown[:, source].argsort()
        for place, target in enumerate(plots.spaced(targets, TARGETS)):
            axes.plot(result.radii, result.random_gaps[target, source], ":", color=UNKNOWN)
            gaps = result.gaps[target, source]
            label = f" {names[target] if few else names[target][-18:]}"
            axes.plot(result.radii, gaps, ".-", color=colours(place), label=label)
        plots.entitle(axes, f"From {names[source]}", 9)
        axes.set_ylim(-0.04, 1.04)
        if not few:
            plots.as_text(axes.legend(fontsize=6, ncols=2, frameon=False, loc="upper right"))
    for axes in panels[len(sources) :]:
        axes.set_visible(False)
    if few:
        entries = panels[0].get_legend_handles_labels()
        legend = figure.legend(*entries, title="target", loc="outside right center", frameon=False)
        plots.as_text(legend)
    if labels.heading:
        figure.suptitle(f"Tasks are named by {labels.heading}", fontsize=10, parse_math=False)
    figure.supxlabel(
        "the adapter's radius; dotted lines are around untrained policies", fontsize=10
    )
    figure.supylabel("gap on the target", fontsize=10)
    return figure


def _draw_matrix(
    axes: Axes, key: Axes, result: Distance, order: np.ndarray, labels: _Labels
) -> None:
    values = result._shown[np.ix_(order, order)]
    top = max(np.nanmax(values, initial=0), 0.01)
    colours = matplotlib.colormaps["Blues"].with_extremes(bad=UNKNOWN)
    image = axes.imshow(values, colours, vmin=0, vmax=top, aspect="auto", interpolation="nearest")
    axes.figure.colorbar(image, key).ax.tick_params(labelsize=8)
    axes.set_title(title(result), fontsize=10, y=1, pad=16)
    for row, column in np.ndindex(values.shape if len(order) <= WRITTEN else (0, 0)):
        text = entry(result, order[row], order[column]).replace("0.", ".")
        ink = "white" if values[row, column] > 0.6 * top else "black"
        axes.text(column, row, text, ha="center", va="center", fontsize=7, color=ink)
    ticks = plots.spaced(range(len(order)), NAMED)
    names = [labels.ticks[order[at]] for at in ticks]
    slant = _SLANTED if _is_crowded(labels) else {}
    axes.set_yticks(ticks, names, parse_math=False, fontsize=8)
    axes.set_xticks(ticks, names, parse_math=False, fontsize=8, **slant)
    axes.set_ylabel(labels.titled("target"), fontsize=9, parse_math=False)
    axes.set_xlabel(labels.titled("source"), fontsize=9, parse_math=False)
    chosen = np.flatnonzero(np.isin(order, result.chosen or []))
    above = axes.get_xaxis_transform()
    axes.plot(chosen, [1.02] * len(chosen), "v", color=CHOSEN, transform=above, clip_on=False)


def _draw_returns(axes: Axes, result: Distance, order: np.ndarray) -> None:
    best = np.array([each["return"] for each in result.experts], float)[order]
    size, rows = (5 if len(order) <= NAMED else 2), np.arange(len(order))
    axes.plot(np.array(result.thresholds, float)[order], rows, "|", color="black", ms=2 * size)
    axes.plot(best, rows, "o", color=plots.AUDIT, ms=size)
    axes.set_xlabel("best return (•)\nthreshold (|)", fontsize=9)
    axes.set(ylim=(len(order) - 0.5, -0.5), yticks=[])
    axes.tick_params(labelsize=8)
    axes.locator_params("x", nbins=2)
    axes.margins(x=0.15)
    axes.spines["left"].set_visible(False)


def _draw_gaps(axes: Axes, result: Distance, labels: _Labels, targets: np.ndarray) -> None:
    """Of each source's solvers, against the one option. A ring is on the source's own task."""
    values = labels.numbers[labels.heading]
    sources = sorted(_sources(result), key=lambda at: np.nan_to_num(values[at], nan=np.inf))
    colours = matplotlib.colormaps["viridis"](np.linspace(0, 0.9, len(sources)))
    for source, colour in zip(sources, colours, strict=True):
        gaps, style = result.zero_shot[:, source], ".-" if np.isfinite(values[source]) else ".--"
        axes.plot(values[targets], gaps[targets], style, c=colour, label=f" {labels.ticks[source]}")
        axes.plot(values[source], gaps[source], "o", color=colour, fillstyle="none", markersize=9)
    axes.set_xlabel(labels.titled("target"), fontsize=9, parse_math=False)
    axes.set_ylabel("zero-shot gap", fontsize=9)
    axes.locator_params("x", nbins=5, integer=not np.mod(values[targets], 1).any())
    axes.tick_params(labelsize=8)
    if sources:
        beside: Any = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}
        plots.as_text(axes.legend(title="source (○)", fontsize=8, title_fontsize=8, **beside))


def _draw_plane(axes: Axes, result: Distance, apart: np.ndarray, labels: _Labels) -> None:
    """By classical scaling, which keeps as much of the distances as two dimensions can."""
    squares = apart**2
    centred = squares - squares.mean(0) - squares.mean(1)[:, None] + squares.mean()
    variances, directions = np.linalg.eigh(-centred / 2)
    places = (directions * variances.clip(0) ** 0.5)[:, :-3:-1]
    few, chosen = len(places) <= NAMED, result.chosen or []
    for label, members, style in (
        (None, sorted({*range(len(places))} - {*result.unsolved}), {"color": plots.AUDIT}),
        ("unsolved", result.unsolved, {"color": UNKNOWN, "marker": "x"}),
        ("chosen", chosen, {"color": CHOSEN, "marker": "v", "s": 90, "alpha": 1}),
    ):
        if members:
            axes.scatter(
                *places[members].T, label=label, **{"s": 30 if few else 10, "alpha": 0.7} | style
            )
    # Tasks that nearly coincide share one label.
    spots: dict[tuple, list[int]] = {}
    for index in dict.fromkeys([*chosen, *plots.spaced(range(len(places)), WRITTEN if few else 0)]):
        spots.setdefault((*(12 * places[index] / (np.ptp(places) or 1)).round(),), []).append(index)
    for members in spots.values():
        text = wording.some([labels.ticks[at] for at in members], 3, "\n")
        above: Any = {"textcoords": "offset points", "ha": "center", "parse_math": False}
        axes.annotate(text, places[members[0]], (0, 6), fontsize=8, **above)
    shares = variances[:-3:-1].clip(0) / (abs(variances).sum() or 1)
    for axis, share, along in zip((axes.xaxis, axes.yaxis), shares, places.T, strict=True):
        words = f"{share:.0%} of the spread{_followed(along, labels) if share >= 0.01 else ''}"
        axis.set_label_text(words, fontsize=9, parse_math=False)
    unit = "zero-shot gaps" if result.distance is None else "distances"
    plots.entitle(axes, f"The {unit} in a plane", 10)
    axes.set_aspect("equal", "datalim")
    axes.margins(0.25)
    axes.tick_params(labelsize=8)
    if chosen or result.unsolved:
        axes.legend(fontsize=8)


def _symmetric(matrix: np.ndarray) -> np.ndarray:
    """The mean of both directions. One stands in for the other; with neither, they are far."""
    both = np.where(np.isnan(matrix), matrix.T, matrix)
    apart = np.nan_to_num((both + both.T) / 2, nan=np.nanmax(matrix, initial=0))
    np.fill_diagonal(apart, 0)
    return apart


def _followed(places: np.ndarray, labels: _Labels) -> str:
    """Words for the option with which this direction runs, if there is one."""
    with np.errstate(all="ignore"):
        fits = {key: abs(np.corrcoef(places, x)[0, 1]) for key, x in labels.numbers.items()}
    close = [key for key, fit in fits.items() if fit >= FOLLOWS]
    return f", along {max(close, key=fits.__getitem__)}" if close else ""


def _labels(names: list[str]) -> _Labels:
    parts = [[part.strip() for part in name.split(",")] for name in names]
    shared = set(parts[0]).intersection(*parts)
    own = [[part for part in each if part not in shared] or each[:1] for each in parts]
    options = [dict(part.partition("=")[::2] for part in each) for each in own]
    numbers = {key: np.full(len(names), np.nan) for each in options for key in each}
    for index, each in enumerate(options):
        for key, value in each.items():
            with contextlib.suppress(ValueError):
                numbers[key][index] = float(value)
    alike = all([*each] == [*numbers] and all(each.values()) for each in options)
    ticks = map(", ".join, [each.values() for each in options] if alike else own)
    short = [plots.shortened(each, LONGEST_NAME) for each in ticks]
    return _Labels(", ".join(numbers) if alike else "", short, numbers)


def _is_crowded(labels: _Labels) -> bool:
    return min(len(labels.ticks), NAMED) * (1 + max(map(len, labels.ticks))) > 70


def _sources(result: Distance) -> list[int]:
    solved = [index for index in range(len(result.tasks)) if index not in result.unsolved]
    wanted = dict.fromkeys([*(result.chosen or []), *plots.spaced(solved, SOURCES)])
    return sorted([*wanted][:SOURCES])
