"""`rcjax.exact`."""

from typing import Unpack

from rcjax import _options
from rcjax.core.task import Task
from rcjax.engine import runs
from rcjax.tasks.names import make_task
from rcjax.verbs.exact import command
from rcjax.verbs.exact.question import Question
from rcjax.verbs.exact.result import ExactComparison


@_options.takes(command.Options)
def exact(
    task1: str | Task, task2: str | Task, **options: Unpack[command.Options]
) -> ExactComparison:
    """C of `task1` relative to `task2`, with the hardest policy and its best adapter.

    A map in a list of encoders has an observation of task 2 for each of task 1. One in a list of
    decoders has an action of task 1 for each of task 2.

    Example:
        >>> tables = {"initial": [1], "transition": [[[1], [1]]], "reward": [[0, 1]]}
        >>> task = rcjax.finite_task(horizon=1, **tables)
        >>> rcjax.exact(task, task).complexity
        0.0

    Args:
        task1: a task from `finite_task`, or the name of one, such as `"maze.json"`.
        task2: likewise.

    Raises:
        ValueError: on bad input, and on tasks too large to solve exactly.
    """
    asked = options["encoder"], options["decoder"], options["tolerance"]
    run, question = runs.Run(options), Question.checked(make_task(task1), make_task(task2), *asked)
    return run.result(None, question.solve)
