"""The figure and the page of a trained policy."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from rcjax.report import page, plots
from rcjax.results.training import Training


def write(result: Training, place: Path) -> None:
    page.write(place, "training.html", {"curve": plot(result)}, result=result)


def plot(result: Training) -> Figure:
    figure, axes = plots.single(f"{result.learner.upper()} on {result.task}", below=0.85)
    axes.plot(*np.array(result.curve, float).T, "o-", color=plots.AUDIT, label="the best run")
    for label, level, style in (
        ("threshold", result.threshold, "--"),
        ("best constant action", result.constant_return, ":"),
    ):
        if level is not None:
            axes.axhline(level, color="grey", linestyle=style, label=label)
    axes.set(xlabel="environment steps", ylabel="mean return")
    plots.add_legend(figure, 3)
    return figure
