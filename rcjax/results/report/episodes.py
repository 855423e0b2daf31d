"""Recorded episodes side by side, for any task."""

import textwrap
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rcjax.results.recordings import ROLES
from rcjax.results.report import plots

# The most entries that are drawn of each series.
ENTRIES = {"observations": 4, "actions": 2}
# A lane's height in inches, and the share of it that its values fill.
LANE, FILLED = 0.62, 0.6
# Steps are marked in episodes up to this long.
SHORT = 12
# Of two entries whose values are correlated more than this, only one is drawn.
ALIKE = 0.95
# So many letters of a name fit in an inch.
LETTERS = 14


class Lane(NamedTuple):
    """One entry in every episode. `words` has the names of discrete observations or actions."""

    name: str
    series: list[np.ndarray]
    words: dict[str, str]


def plot(tasks: dict[str, list[dict[str, Any]]]) -> Figure:
    """A column for each title. Lanes have their own scales, and share one axes for speed."""
    order = [*ROLES]
    tasks = {task: sorted(own, key=lambda x: order.index(x["role"])) for task, own in tasks.items()}
    columns = {task: _lanes(own) for task, own in tasks.items()}
    height = LANE * max(map(len, columns.values()))
    width = plots.WIDTH / len(columns)
    titles = {
        task: "\n".join([task, *textwrap.wrap(_omitted(own), round(13 * width))])
        for task, own in tasks.items()
    }
    above = 0.3 + 0.15 * max(each.count("\n") for each in titles.values())
    figure = plots.Plot(figsize=(plots.WIDTH, 0.8 + height + above))
    for place, (task, lanes) in enumerate(columns.items()):
        axes = plots.add_axes(figure, 0.75 + width * place, 0.8, width - 0.9, height)
        _draw(axes, lanes, [ROLES[each["role"]][0] for each in tasks[task]])
        plots.entitle(axes, titles[task], fontsize=9)
    roles = {each["role"] for own in tasks.values() for each in own}
    keys = [plots.key(name, c=colour) for role, (colour, name) in ROLES.items() if role in roles]
    plots.add_legend(figure, min(3, len(keys)), keys)
    return figure


def _lanes(episodes: list[dict[str, Any]]) -> list[Lane]:
    lanes = []
    for kind, most in ENTRIES.items():
        series, single = [each[kind] for each in episodes], kind.removesuffix("s")
        names, size = episodes[0].get("names", {}).get(kind), series[0].shape[1]
        for entry in differing(series, most) if size > most else range(size):
            label = f"{single} {entry}" if size > 1 else single
            label = f"{label}: {names[entry]}" if isinstance(names, list) else label
            words = names if isinstance(names, dict) else {}
            lanes.append(Lane(label, [each[:, entry] for each in series], words))
    return [*lanes, Lane("reward", [each["rewards"] for each in episodes], {})]


def differing(series: list[np.ndarray], most: int) -> list[int]:
    """The entries in which the last episode is furthest from the first, by the first's own spread.

    One that only repeats another, as an earlier step of a history does, gives way to the next.
    """
    steps, size = min(map(len, series)), min(each.shape[1] for each in series)
    usual, other = (
        np.nan_to_num(series[at][:, :size].astype(float), posinf=0, neginf=0) for at in (0, -1)
    )
    both = np.vstack([usual, other])
    # An entry that is constant in the first episode must not count without bound.
    spread = usual.std(0) + 0.05 * np.ptp(both, axis=0) + np.finfo(np.float32).tiny
    distances = np.sqrt(np.mean((other[:steps] - usual[:steps]) ** 2, axis=0)) / spread
    units = (both - both.mean(0)) / (np.linalg.norm(both - both.mean(0), axis=0) + 1e-30)
    chosen: list[int] = []
    for _ in range(min(most, size)):
        repeats = (abs(units.T @ units[:, chosen]) > ALIKE).any(1)
        free = [entry for entry in range(size) if entry not in chosen]
        chosen.append(max(free, key=lambda entry: (not repeats[entry], distances[entry])))
    return chosen


def _omitted(episodes: list[dict[str, Any]]) -> str:
    """Words on what is not drawn. Older runs have no `extent`, and kept only 32 entries."""
    parts = []
    for at, (name, most) in enumerate(ENTRIES.items()):
        if "extent" in episodes[0]:
            size = int(episodes[0]["extent"][at])
            count = f"{size:,}"
        else:
            size = episodes[0][name].shape[1]
            count = "32 or more" if size == 32 else f"{size:,}"
        if size > most:
            parts.append(f"{most} of {count} {name}")
    why = ", which differ most" if len(episodes) > 1 else ""
    remarks = [" and ".join(parts) + why] if parts else []
    if cut := [len(x["rewards"]) for x in episodes if "extent" in x and not x["extent"][2]]:
        remarks.append(f"the first {max(cut):,} steps")
    return "; ".join(remarks)


def _draw(axes: Axes, lanes: list[Lane], colours: list[str]) -> None:
    lines, bases = [], np.arange(len(lanes))[::-1] + 0.1
    beside: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "va": "center"}
    beside["parse_math"] = False
    room = round(LETTERS * axes.bbox.width / axes.figure.dpi)
    for base, (name, series, words) in zip(bases, lanes, strict=True):
        series = [np.where(np.isfinite(values), values, np.nan) for values in series]
        known = np.concatenate(series)
        low, high = (np.nanmin(known), np.nanmax(known)) if np.isfinite(known).any() else (0, 0)
        for values in series:
            heights = (values - low) / (high - low) if high > low else values - low + 0.5
            lines.append(np.column_stack([np.arange(len(values)), base + FILLED * heights]))
        marks = {0.0: low, 1.0: high} if high > low else {0.5: low} if len(known) else {}
        for level, value in marks.items():
            word = plots.shortened(words.get(f"{value:.0f}", f"{value:.3g}"), 11)
            axes.text(-0.015, base + FILLED * level, word, size=7, ha="right", **beside)
        axes.text(0.01, base + FILLED + 0.16, plots.shortened(name, room), size=8, **beside)

    # The expert's line is the wider, so that it still shows where the two agree.
    widths = [1.8 if colour == ROLES["expert"][0] else 0.9 for colour in colours]
    axes.add_collection(LineCollection(lines, colors=colours, linewidths=widths))
    steps = max(1, *map(len, lines))
    for line, colour, width in zip(lines, colours * len(lanes), widths * len(lanes), strict=True):
        if len(line) <= SHORT:
            axes.plot(*line.T, color=colour, linestyle="", marker="o", markersize=3 * width)
    axes.hlines(range(1, len(lanes)), -1, steps, color="0.88", linewidth=0.6)
    axes.set(xlim=(-0.5, steps - 0.5), ylim=(0, len(lanes)), yticks=[])
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    axes.tick_params(labelsize=8)
    axes.set_xlabel("step", fontsize=8)
