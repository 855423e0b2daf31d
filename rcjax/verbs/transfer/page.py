"""The figure and the page of a transfer."""

import numpy as np

from rcjax.results.report import episodes, plots
from rcjax.verbs.transfer.result import Transfer


def figures(result: Transfer) -> plots.Figures:
    title = f"{result.policy}, from {result.source} to {result.target}"
    (figure, axes), rungs = plots.single(title, below=0.85), result.adapters
    for prefix, label, colour, marker in (
        ("random_", "a random policy", plots.GAME, "s"),
        ("", "your policy", plots.AUDIT, "o"),
    ):
        gaps = np.array([rung[f"{prefix}gap"] for rung in rungs], float)
        ends = np.array([rung[f"{prefix}interval"] or [None] * 2 for rung in rungs], float)
        places = np.arange(len(rungs)) + (0.03 if prefix else -0.03)
        axes.plot(places, gaps, color=colour, marker=marker, label=label)
        axes.vlines(places, *ends.T, color=colour)
    axes.set_xticks(range(len(rungs)), [rung["space"] for rung in rungs], parse_math=False)
    axes.set(xlim=(-0.5, len(rungs) - 0.5), ylim=(-0.04, 1.04), xlabel="adapter")
    axes.set_ylabel("gap on the target, with its 95% interval")
    plots.add_legend(figure, 2)
    yield "transfer", figure
    if on_target := [each for each in result._episodes if each["role"] != "source"]:
        yield "episodes", episodes.plot({plots.shortened(result.target, 70): on_target})
