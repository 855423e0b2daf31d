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
    """Compute the exact C of two finite tasks, with the hardest policy and its best adapter.

    In a list of encoders, each map lists task 2's observation for each observation of task 1. In a
    list of decoders, each map lists task 1's action for each action of task 2.

    Example:
        >>> tables = {"initial": [1], "transition": [[[1], [1]]], "reward": [[0, 1]]}
        >>> task = rcjax.finite_task(horizon=1, **tables)
        >>> rcjax.exact(task, task).complexity
        0.0

    Args:
        task1: the task to be solved, made by `finite_task` or named as in `"maze.json"`.
        task2: the task whose policies are borrowed, given in the same way.

    Raises:
        ValueError: if an argument is invalid, or the tasks are too large to solve exactly.
    """
    run = runs.Run(options)
    asked = options["encoder"], options["decoder"], options["tolerance"]
    question = Question.checked(make_task(task1), make_task(task2), *asked)
    return run.result(None, question.solve)
