"""A family of tasks: those that the user names, each with every combination of varied options."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

from rcjax._errors import InputError
from rcjax.tasks.names import make_task
from rcjax.tasks.task import Task

MAX_TASKS = 32

Vary = str | Iterable[str] | Mapping[str, Any]


def expand(given: tuple, vary: Vary) -> list[Task]:
    """`given` holds the tasks, or one list of them. Each member gets a name of its own."""
    listed = given[0] if len(given) == 1 and not isinstance(given[0], str | Task) else given
    tasks = list(listed) if isinstance(listed, Iterable) else [listed]
    axes = _axes(vary)
    count = len(tasks) * math.prod(map(len, axes))
    if not 2 <= count <= MAX_TASKS:
        raise InputError(
            f"an order takes 2 to {MAX_TASKS} tasks, not {count:,}; name them, or vary one, as in "
            "gravity=5,10"
        )
    family = [
        make_task(task, ",".join(options)) for task in tasks for options in itertools.product(*axes)
    ]
    names = [task.name or f"task {index}" for index, task in enumerate(family)]
    for name in (name for name in names if names.count(name) > 1):
        raise InputError(f"two tasks are called {name!r}; keep one, or give each its own name")
    return [dataclasses.replace(task, name=name) for task, name in zip(family, names, strict=True)]


def _axes(vary: Any) -> list[list[str]]:
    """For each key, its `key=value` options."""
    if isinstance(vary, str) or not isinstance(vary, Iterable):
        vary = [vary]
    axes = []
    for entry in vary:
        key, _, values = str(entry).partition("=")
        values = vary[entry] if isinstance(vary, Mapping) else values
        several = isinstance(values, Iterable) and not isinstance(values, str)
        texts = [str(value).strip() for value in (values if several else str(values).split(","))]
        options = [f"{key.strip()}={text}" for text in texts if text]
        if not options or any(option.count("=") != 1 for option in options):
            raise InputError(f"cannot read vary {entry!r}; give one key, as in gravity=5,10")
        axes.append(options)
    return axes
