"""The figure and the page of a trained policy."""

import numpy as np

from rcjax.results.report import plots
from rcjax.verbs.train.result import Training


def figures(result: Training) -> plots.Figures:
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
    yield "curve", figure
