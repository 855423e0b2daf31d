"""`rcjax.compare`."""

import functools
from typing import Any, Unpack

from rcjax import _options
from rcjax._errors import InputError
from rcjax.core.task import Task
from rcjax.engine import runs
from rcjax.estimate import estimator, game_setup, manifests, rehearsals
from rcjax.estimate import ladder as ladders
from rcjax.estimate.problem import Problem, checked_threshold, pair
from rcjax.estimate.settings import Settings
from rcjax.estimate.summary import rung_row
from rcjax.policies import names
from rcjax.verbs.compare import command
from rcjax.verbs.compare.result import Comparison
from rcjax.verbs.compare.summary import summarise


@_options.takes(command.Options)
def compare(task1: str | Task, task2: str | Task, **options: Unpack[command.Options]) -> Comparison:
    """Measure how hard `task1` is relative to `task2`.

    The answer is the relative complexity C, from 0 to 1. C is 0 if every policy that solves task 2
    also solves task 1 once it is wrapped in an encoder and a decoder. Otherwise C is the share of
    success on task 1 that the hardest such policy loses.

    Example:
        >>> result = rcjax.compare("cartpole-up", "cartpole-down", preset="quick", progress=False)
        >>> result.verdict
        'does-not-reduce'

    Args:
        task1: the task to be solved, as a `Task` or a name such as `"cartpole-up,gravity=12"` or
            `"robot.py:make"`.
        task2: the task whose policies are borrowed, given in the same way.

    Raises:
        ValueError: if an argument is invalid. This is raised before anything compiles.
    """
    run = runs.Run(options)
    first, second = pair(task1, task2, options)
    settings = Settings.checked(first, second, **options)
    given = names.read_all(options["candidates"], second.task)
    if given and not settings.method.audits:
        raise InputError(
            "the paper's method scores only the policies from its own games; leave out the "
            "candidates"
        )
    more: dict[str, Any] = {"given": given, "threshold": checked_threshold(options["threshold"])}
    problem_in: Any = functools.partial(Problem.between, first, second, settings=settings, **more)
    ladder, spaces = options["ladder"], (options["encoder"], options["decoder"])
    rungs = [] if ladder is None else ladders.rungs(ladder, *spaces, problem_in)
    problems = [problem for _, problem in rungs] or [problem_in(*spaces)]
    game_setup.check(problems)

    def compute() -> Comparison:
        relation = estimator.Relation.LADDER if rungs else estimator.Relation.NONE
        with rehearsals.of(problems):
            estimates = estimator.estimates(problems, relation, shown=not rungs)
        rows = [rung_row(space, each) for (space, _), each in zip(rungs, estimates, strict=False)]
        return summarise(estimates[-1], rows, flags=True)

    name = "compare --ladder" if rungs else "compare"
    return run.result(manifests.of(name, problems, ["."]), compute)
