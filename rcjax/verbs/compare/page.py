"""The figures and the page of a comparison."""

import numpy as np
from matplotlib.figure import Figure

from rcjax.results import recordings, wording
from rcjax.results.report import episodes, plots
from rcjax.results.report.plots import ANSWER, VERDICT_COLOURS
from rcjax.verbs.compare import curves
from rcjax.verbs.compare.result import Comparison


def figures(result: Comparison) -> plots.Figures:
    if result.ladder:
        yield "ladder", ladder_plot(result)
    yield "alpha", alpha_plot(result)
    drawn = [each for each in result._episodes if "recording" in each]
    if walks := [each for each in drawn if each["recording"].target_speed is not None]:
        yield "speed", speed_plot(walks)
    if curves.is_drawn(result):
        yield "curves", curves.plot(result)
    if result._episodes:
        tasks = sorted({each["task"] for each in result._episodes})
        columns = {f"Task {n}": [x for x in result._episodes if x["task"] == n] for n in tasks}
        yield "episodes", episodes.plot(columns)


def alpha_plot(result: Comparison) -> Figure:
    figure, axes = plots.single(_title(result), below=1.2 + 0.15 * bool(result.cells["failed"]))
    # Where no audit could change the answer, no adapter was searched for.
    audited = result.basis != "bound" or result.audit_runs["total"]
    cells = [
        {
            **row,
            "place": "adaptive" if row["adaptive"] else f"{row['alpha']:g}",
            "shown": row["status"] == "admissible",
            "audited_gap": row["audited_gap"] if audited else None,
        }
        for row in result._cells
    ]
    places = [f"{alpha:g}" for alpha in result.alphas]
    if any(cell["adaptive"] for cell in cells):
        places.append("adaptive")
    plots.draw_gaps(axes, cells, places, "the game's own adapter")

    if result.complexity is not None and result.interval is not None:
        axes.axhspan(*result.interval, color=ANSWER, alpha=0.15, linewidth=0)
        label = f"C {wording.sign(vars(result))} {result.complexity:.3f}"
        if result.hardest != "game":
            label += f" ({str(result.hardest).partition(':')[0]} policy)"
        axes.axhline(result.complexity, color=ANSWER, linewidth=1.2, label=label)
    if result.ceiling is not None:
        axes.axhline(result.ceiling, color="grey", linestyle=":", label="ceiling")
    axes.set_xlabel("α, with the games that solved task 2 / all games")
    plots.add_legend(figure, 2)
    return figure


def ladder_plot(result: Comparison) -> Figure:
    (figure, axes), rungs = plots.single(_title(result), below=0.6), result.ladder
    values = np.array([rung["complexity"] for rung in rungs], float)
    axes.plot(values, color="grey", linewidth=1, zorder=1)
    for place, rung in enumerate(rungs):
        if rung["complexity"] is not None:
            colour = VERDICT_COLOURS[rung["verdict"]]
            axes.vlines(place, *rung["interval"], color=colour)
            axes.scatter(place, values[place], color=colour, zorder=2)
            label = wording.signed(rung)
            axes.annotate(label, (place, values[place]), xytext=(5, 5), textcoords="offset points")
    names = [f"{rung['space']}\n{rung['verdict']}" for rung in rungs]
    axes.set_xticks(range(len(rungs)), names, parse_math=False, fontsize=min(10, 52 / len(rungs)))
    top = max(0.1, *(rung["interval"][1] for rung in rungs if rung["interval"]), 0)
    axes.set(xlim=(-0.5, len(rungs) - 0.5), ylim=(-0.04 * top, 1.15 * top))
    axes.set_ylabel("C, with its 95% interval")
    return figure


def speed_plot(walks: list[recordings.Episode]) -> Figure:
    figure, axes = plots.single("", below=0.85, height=2.3)
    for walk in walks:
        recording, (colour, label) = walk["recording"], recordings.ROLES[walk["role"]]
        speeds = np.diff(recording.poses[:, 1, 0]) / np.diff(recording.seconds)
        axes.plot(recording.seconds[1:], speeds, color=colour, linewidth=1, label=label)
        axes.axhline(recording.target_speed, color=colour, linestyle=":", linewidth=1)
    axes.set(xlabel="time (s); dotted lines are the targets", ylabel="forward speed (m/s)")
    plots.add_legend(figure, 2)
    return figure


def _title(result: Comparison) -> str:
    return f"{result.task1} relative to {result.task2}"
