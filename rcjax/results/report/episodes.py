"""Recorded episodes side by side, for any task."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rcjax.results.report import plots

# The most entries that are drawn of each series.
ENTRIES = {"observations": 4, "actions": 2}
ROLES = {
    "expert": ("#999999", "the task's expert"),
    "adapted": (plots.AUDIT, "the hardest policy, adapted"),
    "hardest": (plots.GAME, "the hardest policy"),
    "sound": ("#999999", "on the task as named"),
    "failed": ("#D55E00", "at the nearest failure"),
}
# A lane's height in inches, and the share of it that its values fill.
LANE, FILLED = 0.55, 0.7
# Steps are marked in episodes up to this long.
SHORT = 12
Lane = tuple[str, list[np.ndarray]]


def plot(tasks: dict[str, list[dict[str, Any]]]) -> Figure:
    """A column for each title. Lanes have their own scales, and share one axes for speed."""
    order = [*ROLES]
    tasks = {task: sorted(own, key=lambda x: order.index(x["role"])) for task, own in tasks.items()}
    columns = {task: _lanes(own) for task, own in tasks.items()}
    height = LANE * max(map(len, columns.values()))
    figure = plots.Plot(figsize=(plots.WIDTH, height + 1.25 + 0.15 * any("\n" in x for x in tasks)))
    width = plots.WIDTH / len(columns)
    for place, (task, lanes) in enumerate(columns.items()):
        axes = plots.add_axes(figure, 0.85 + width * place, 0.8, width - 1, height)
        _draw(axes, lanes, [ROLES[each["role"]][0] for each in tasks[task]])
        plots.entitle(axes, "\n".join(filter(None, [task, _omitted(tasks[task])])), fontsize=9)
    roles = {each["role"] for own in tasks.values() for each in own}
    keys = [plots.key(name, c=colour) for role, (colour, name) in ROLES.items() if role in roles]
    plots.add_legend(figure, len(keys), keys)
    return figure


def _lanes(episodes: list[dict[str, Any]]) -> list[Lane]:
    """Each lane's name, with its values in every episode."""
    lanes = []
    for name, most in ENTRIES.items():
        size = episodes[0][name].shape[1]
        for entry in range(min(size, most)):
            label = f"{name[:3]}[{entry}]" if size > 1 else name[:3]
            lanes.append((label, [each[name][:, entry] for each in episodes]))
    return [*lanes, ("reward", [each["rewards"] for each in episodes])]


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
    if cut := [len(x["rewards"]) for x in episodes if "extent" in x and not x["extent"][2]]:
        parts.append(f"{max(cut):,} steps")
    return f"the first {', '.join(parts)}" if parts else ""


def _draw(axes: Axes, lanes: list[Lane], colours: list[str]) -> None:
    lines, bases = [], np.arange(len(lanes))[::-1] + (1 - FILLED) / 2
    beside: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "va": "center"}
    for base, (name, series) in zip(bases, lanes, strict=True):
        series = [np.where(np.isfinite(values), values, np.nan) for values in series]
        known = np.concatenate(series)
        low, high = (np.nanmin(known), np.nanmax(known)) if np.isfinite(known).any() else (0, 0)
        for values in series:
            heights = (values - low) / (high - low) if high > low else values - low + 0.5
            lines.append(np.column_stack([np.arange(len(values)), base + FILLED * heights]))
        marks = {0.0: low, 1.0: high} if high > low else {0.5: low} if len(known) else {}
        for level, value in marks.items():
            axes.text(-0.015, base + FILLED * level, f"{value:.3g}", size=7, ha="right", **beside)
        left = -0.68 / (axes.bbox.width / axes.figure.dpi)
        axes.text(left, base + FILLED / 2, name, size=8, ha="center", rotation=90, **beside)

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
