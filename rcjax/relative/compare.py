"""`rcjax.compare`."""

import os
import time
from collections.abc import Iterable

import flax.linen as nn

from rcjax.engine import progress as progress_display
from rcjax.engine.seeds import Seed
from rcjax.experts.study import TaskStudy
from rcjax.relative import audited, paper
from rcjax.relative.problem import Problem
from rcjax.relative.settings import Settings
from rcjax.relative.summary import summarise
from rcjax.results import folder
from rcjax.results.comparison import Comparison
from rcjax.tasks.names import make_task
from rcjax.tasks.task import Task


def compare(
    task1: str | Task,
    task2: str | Task,
    *,
    encoder: str | nn.Module | None = None,
    decoder: str | nn.Module | None = None,
    seeds: int = 5,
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
        seeds: how many games are played at each alpha.
        seed: the root of all randomness.
        alphas: the weights of the adversarial term. The default depends on method and preset.
        method: `"audited"`, or `"paper"` for Algorithm 1 as printed.
        learner: the game's loss, `"ppo"` or `"pg"`. The paper's method defaults to `"pg"`.
        preset: how much work to spend: `"quick"`, `"standard"` or `"paper"`.
        tolerance: a policy is admissible if its score on task 2 is within this of 1.
        out: a new or empty folder in which to save the run.
        progress: whether to show progress.

    Raises:
        ValueError: on bad input, before anything compiles.
    """
    started = time.monotonic()
    settings = Settings.checked(
        method=method,
        learner=learner,
        preset=preset,
        seeds=seeds,
        seed=seed,
        alphas=alphas,
        tolerance=tolerance,
    )
    problem = Problem.checked(*studies(task1, task2, settings), encoder, decoder, settings)
    if out is not None:
        folder.check_free(out)

    with progress_display.shown(progress):
        estimate = (paper if settings.as_printed else audited).estimate(problem)
        comparison = summarise(problem, estimate, time.monotonic() - started)
    if out is not None:
        comparison.save(out)
    return comparison


def studies(
    task1: str | Task, task2: str | Task, settings: Settings
) -> tuple[TaskStudy, TaskStudy]:
    recipe, seed = settings.budget.experts, Seed.of(settings.seed, "task")
    first = TaskStudy(make_task(task1), "task 1", recipe, seed)
    same = task1 == task2 and first.task.name is not None
    return first, first if same else TaskStudy(make_task(task2), "task 2", recipe, seed)
