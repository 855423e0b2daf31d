"""`rcjax.compare`."""

import os
import time
from collections.abc import Iterable

import flax.linen as nn

from rcjax.engine import progress as progress_display
from rcjax.relative import audited, paper
from rcjax.relative.problem import Problem, studies
from rcjax.relative.summary import summarise
from rcjax.results import folder
from rcjax.results.comparison import Comparison
from rcjax.tasks.task import Task


def compare(
    task1: str | Task,
    task2: str | Task,
    *,
    encoder: str | nn.Module | None = None,
    decoder: str | nn.Module | None = None,
    seeds: int | None = None,
    seed: int = 0,
    alphas: Iterable[float] | None = None,
    method: str = "audited",
    learner: str | None = None,
    preset: str = "standard",
    tolerance: float = 0.01,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Comparison:
    """Estimate C, the complexity of `task1` relative to `task2`.

    C is 0 if every policy that solves task 2 can be wrapped in an encoder and a decoder to solve
    task 1. Otherwise it is the share of task 1's threshold that the hardest such policy loses.

    Args:
        task1: a `Task`, or a name such as `"cartpole-up,gravity=12"` or `"robot.py:make"`.
        task2: likewise.
        encoder: the space H: `"identity"`, `"affine"`, `"mlp:32x32"` or a flax module. The
            default has the paper's depth.
        decoder: the space G, likewise.
        seeds: how many games are played at each alpha: 5, unless a task is costly.
        seed: the root of all randomness.
        alphas: the weights of the adversarial term. The default depends on method and preset.
        method: `"audited"`, or `"paper"` for the paper's algorithms as printed.
        learner: the game's loss, `"ppo"`, `"pg"` or `"sac"`. The paper's method defaults to
            `"sac"` if a task has continuous actions, and else to `"pg"`.
        preset: how much work to spend: `"quick"`, `"standard"` or `"paper"`.
        tolerance: a policy is admissible if its score on task 2 is within this of 1.
        out: a new or empty folder in which to save the run.
        progress: whether to show progress.

    Raises:
        ValueError: on bad input, before anything compiles.
    """
    started = time.monotonic()
    first, second = studies(task1, task2, preset=preset, seed=seed)
    problem = Problem.checked(
        first,
        second,
        encoder=encoder,
        decoder=decoder,
        method=method,
        learner=learner,
        preset=preset,
        seeds=seeds,
        seed=seed,
        alphas=alphas,
        tolerance=tolerance,
    )
    if out is not None:
        folder.check_free(out)

    with progress_display.shown(progress):
        estimate = (paper if problem.settings.as_printed else audited).estimate(problem)
        comparison = summarise(problem, estimate, time.monotonic() - started)
    if out is not None:
        comparison.save(out)
    return comparison
