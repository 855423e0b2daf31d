"""Returns against each option, the solved regions, and an episode of each nearest failure."""

import itertools
import textwrap
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rcjax.results.report import episodes, plots
from rcjax.results.wording import exactly
from rcjax.verbs.envelope.result import DRAWN, Envelope

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#000000")
FAILED, OTHERS = "#D55E00", "#CCCCCC"
# Axes are slow to make. One policy with every pair of 12 options has this many.
PANELS = 66
# A region's shading has up to so many bins each way, and failures are marked up to this many.
BINS, MARKED = 12, 1500
LONGEST_NAME = 28


def figures(result: Envelope) -> plots.Figures:
    yield "returns", plot(result)
    for number, name in enumerate(_varying(result)[: PANELS // 2 // len(result.options)], 1):
        yield f"metric-{number}", plot(result, name)
    if any(result.shares) and len(result.options) > 1:
        yield "regions", regions(result)
    recorded = [*dict.fromkeys(x["policy"] for x in result._episodes if x["role"] == "failed")]
    for number, first in enumerate(range(0, len(recorded), 2), 1):
        yield f"episodes-{number}", _episodes(result, recorded[first : first + 2])


def _varying(result: Envelope) -> list[str]:
    """The metrics that are required, and then the others that change along some option."""
    names = [name for name in result.metrics if _bounds(result, name)]
    for name in result.metrics:
        values = {
            x for each in result.curves.values() for row in each["metrics"][name] for x in row
        }
        if len(values - {None}) > 1 and name not in names:
            names.append(name)
    return names


def _bounds(result: Envelope, metric: str) -> list[float]:
    parts = (each.rpartition("=") for each in result.requirements)
    return [float(bound) for name, _, bound in parts if name[:-1] == metric]


def plot(result: Envelope, metric: str | None = None) -> Figure:
    """The return, or else that metric, against each option."""

    def lines(curve: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """A row for each policy, and a row for each level that they are held to."""
        count = len(curve["values"])
        if metric:
            own, goals = curve["metrics"][metric], [[x] * count for x in _bounds(result, metric)]
        else:
            own, goals = curve["returns"], [curve.get("thresholds") or [result.threshold] * count]
        return np.array(own, float), np.array(goals, float)

    named, rest = result._order[:DRAWN], result._order[DRAWN:]
    names = (plots.shortened(result.policies[at], LONGEST_NAME) for at in named)
    keys = [plots.key(name, color=colour) for name, colour in zip(names, COLOURS, strict=False)]
    if rest:
        keys.append(plots.key(f"{len(rest)} more", color=OTHERS))
    keys.append(plots.key("nominal", color="grey", linestyle=":"))
    if _bounds(result, metric) if metric else result.threshold is not None:
        keys.append(plots.key("required" if metric else "threshold", color="grey", linestyle="--"))
    if result.ranking:
        keys.append(plots.key("a bar spans the limits", color="grey", linewidth=4))
    figure, panels = _panels(len(result.options), keys, height=2.1, above=0.1 + 0.07 * len(named))
    drawn = np.concatenate([x.ravel() for each in result.curves.values() for x in lines(each)])
    levels = drawn[np.isfinite(drawn)].tolist() or [0.0]
    pad = 0.05 * (np.ptp(levels) or 1)
    for axes, (key, curve) in zip(panels, result.curves.items(), strict=True):
        values, (returns, goals) = curve["values"], lines(curve)
        if rest:
            axes.plot(values, returns[rest].T, color=OTHERS, linewidth=0.7)
        for rank, at in enumerate(named):
            # Each line is thinner than the one under it, so that equal returns all show.
            width, marker = 1 + 0.45 * (len(named) - 1 - rank), "o" if len(values) <= 16 else ""
            style: Any = {"color": COLOURS[rank], "linewidth": width, "markersize": 2 + 1.5 * width}
            axes.plot(values, returns[at], marker=marker, **style)
            if None not in (ends := result.limits[at][key]):
                height = 1 + 0.033 * (len(named) - rank)
                above: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False}
                axes.plot(
                    np.array(ends), [height] * 2, "s-", color=COLOURS[rank], lw=3, ms=2, **above
                )
        axes.axvline(result.options[key]["named"], color="grey", linestyle=":", linewidth=1)
        for goal in goals:
            axes.plot(values, goal, color="grey", linestyle="--", linewidth=1)
        axes.set_ylim(min(levels) - pad, max(levels) + pad)
        label = plots.shortened(metric or "mean return", LONGEST_NAME)
        axes.set_ylabel(label, fontsize=9, parse_math=False)
        _label(axes.xaxis, result, key)
    return figure


def regions(result: Envelope) -> Figure:
    """Each point is drawn at two of its options, whatever its others are."""
    pairs = [*itertools.combinations(result.options, 2)]
    solving = [at for at in result._order if result.shares[at]]
    policies = solving[: max(1, min(DRAWN, PANELS // len(pairs)))]
    dot: dict[str, Any] = {"linestyle": "", "markeredgecolor": "black", "clip_on": False}
    named = {"marker": "o", "color": "white", **dot}
    nearest = {"marker": "*", "color": FAILED, "markersize": 12, **dot}
    cross: dict[str, Any] = {"marker": "x", "color": FAILED, "linestyle": "", "markersize": 3}
    keys = [plots.key("nominal", **named), plots.key("nearest failure", **nearest)]
    keys.append(plots.key("failed" if len(pairs) == 1 else "failed at all points there", **cross))
    figure, panels = _panels(len(policies) * len(pairs), keys, height=1.9, above=0.3, right=0.75)
    colours = matplotlib.colormaps["Blues"].with_extremes(bad=OTHERS)
    columns = {key: np.array([point[key] for point in result.points]) for key in result.options}
    for axes, (at, pair) in zip(panels, itertools.product(policies, pairs), strict=True):
        solved, (across, up) = _solved(result, at), (columns[key] for key in pair)
        edges = [_edges(result, key, columns[key]) for key in pair]
        counts, hits = (np.histogram2d(across, up, edges, weights=w)[0] for w in (None, solved))
        shares = hits / np.where(counts, counts, np.nan)
        mesh = axes.pcolormesh(*edges, shares.T, cmap=colours, vmin=0, vmax=1)
        if len(pairs) == 1 and (~solved).sum() <= MARKED:
            axes.plot(across[~solved], up[~solved], markeredgewidth=0.6, **cross)
        else:
            empty = zip(edges, np.nonzero(shares == 0), strict=True)
            axes.plot(*((x[bins] + x[bins + 1]) / 2 for x, bins in empty), **cross)
        axes.plot(*(result.options[key]["named"] for key in pair), **named)
        if point := result.failure_points[at]:
            axes.plot(*(point[key] for key in pair), **nearest)
        plots.entitle(axes, plots.shortened(result.policies[at], LONGEST_NAME), 9)
        _label(axes.xaxis, result, pair[0])
        _label(axes.yaxis, result, pair[1])
    across, up = figure.get_size_inches()
    bar = figure.colorbar(mesh, plots.add_axes(figure, across - 0.72, up - 2.2, 0.1, 1.9))
    bar.set_ticks([0, 0.5, 1], labels=["0%", "50%", "100%"], fontsize=8)
    bar.set_label("of the points are solved", fontsize=9, labelpad=0)
    return figure


def _episodes(result: Envelope, policies: list[int]) -> Figure:
    columns = {}
    for at in policies:
        point = result.failure_points[at] or {}
        moved = (
            f"{key}={exactly(x)}" for key, x in point.items() if x != result.options[key]["named"]
        )
        where = textwrap.shorten(", ".join(moved), 46, placeholder=" …")
        name = plots.shortened(result.policies[at], LONGEST_NAME)
        own = [each for each in result._episodes if each["policy"] == at]
        own = [each for each in own if each["role"] in ("sound", "failed")]
        columns[f"{result._order.index(at) + 1}. {name}\n{where}"] = own
    return episodes.plot(columns)


def _solved(result: Envelope, policy: int) -> np.ndarray:
    """An older run has only their share. They are then those that lead their threshold the most."""
    if result.solved:
        return np.array(result.solved[policy])
    count = round((result.shares[policy] or 0) * len(result.points))
    shortfalls = np.array(result.thresholds, float) - np.array(result.returns[policy], float)
    return np.argsort(np.argsort(shortfalls)) < count


def _edges(result: Envelope, key: str, values: np.ndarray) -> np.ndarray:
    """A few levels have a bin each. Many share bins, with enough points in each."""
    levels, option = np.unique(values), result.options[key]
    # With many options, a Sobol sequence is less even in some pairs of them.
    count = int(np.clip((len(values) / max(4, 4 * len(result.options) / 3)) ** 0.5, 2, BINS))
    if not (result.grid or len(levels) < len(values) / 4) or len(levels) < 2:
        return np.linspace(option["low"], option["high"], count + 1)
    middles = (levels[1:] + levels[:-1]) / 2
    edges = np.array([2 * levels[0] - middles[0], *middles, 2 * levels[-1] - middles[-1]])
    most = 4 * BINS if result.grid else 2 * count
    return edges[np.unique(np.linspace(0, len(levels), most + 1).round().astype(int))]


def _panels(
    count: int, keys: list[Any], *, height: float, above: float, right: float = 0.15
) -> tuple[Figure, list[Axes]]:
    """In rows of up to three, with the legend below. Lengths are in inches."""
    columns = 2 if count == 4 else min(count, 3)
    rows, legend = -(-count // columns), 0.15 + plots.LINE * -(-len(keys) // 3)
    width, cell = plots.WIDTH + 1.6 * (columns == 3), height + above + 0.55
    figure = plots.Plot(figsize=(width, rows * cell + legend))
    step = (width - right - 0.1) / columns
    places = itertools.product(range(rows)[::-1], range(columns))
    panels = [
        plots.add_axes(figure, 0.7 + column * step, legend + 0.55 + row * cell, step - 0.72, height)
        for row, column in itertools.islice(places, count)
    ]
    plots.add_legend(figure, 3, keys)
    return figure, panels


def _label(axis: Any, result: Envelope, key: str) -> None:
    whole = isinstance(result.options[key]["low"], int)
    axis.set_major_locator(MaxNLocator(5, integer=whole, steps=[1, 2, 5, 10]))
    axis.set_label_text(key, fontsize=9, parse_math=False)
    axis.axes.tick_params(labelsize=8)
