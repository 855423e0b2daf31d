"""A family of tasks: those that the user names, each with every combination of varied options."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rcjax._errors import InputError
from rcjax.core.task import Task
from rcjax.tasks import ranges
from rcjax.tasks.names import make_task

MAX_STEPS = 100_000

Vary = str | Iterable[str] | Mapping[str, Any]


def expand(
    given: tuple, vary: Vary, *, most: int, taker: str, advice: str = "", fewest: int = 2
) -> list[Task]:
    """`given` holds the tasks, or one list of them. Each member gets a name of its own.

    If there are more than `most`, the error names the `taker` and gives the `advice`.
    """
    named = given[0] if len(given) == 1 and not isinstance(given[0], str | Task) else given
    tasks = list(named) if isinstance(named, Iterable) else [named]
    axes = [[f"{key}={x}" for text in texts for x in steps(text)] for key, texts in listed(vary)]
    count = len(tasks) * math.prod(map(len, axes))
    if not fewest <= count <= most:
        advice = advice if count > most else ""
        raise InputError(
            f"{taker} takes {fewest} to {most:,} tasks, not {count:,}; "
            + (advice or "name them, or vary one, as in gravity=5,10")
        )
    family = [
        make_task(task, ",".join(options)) for task in tasks for options in itertools.product(*axes)
    ]
    names = [task.name or f"task {index}" for index, task in enumerate(family)]
    [(name, uses)] = collections.Counter(names).most_common(1)
    if uses > 1:
        raise InputError(f"two tasks are called {name!r}; keep one, or give each its own name")
    return [dataclasses.replace(task, name=name) for task, name in zip(family, names, strict=True)]


def listed(vary: Any) -> list[tuple[str, list[str]]]:
    """Each key, with the texts of its values."""
    if isinstance(vary, str) or not isinstance(vary, Iterable):
        vary = [vary]
    found = []
    for entry in vary:
        key, _, values = str(entry).partition("=")
        values = vary[entry] if isinstance(vary, Mapping) else values
        several = isinstance(values, Iterable) and not isinstance(values, str)
        parts = [str(value).strip() for value in (values if several else str(values).split(","))]
        if not (texts := [*filter(None, parts)]) or "=" in "".join(texts):
            raise InputError(f"cannot read vary {entry!r}; give one key, as in gravity=5,10")
        found.append((key.strip(), texts))
    return found


def steps(text: str) -> list[str]:
    """`LOW..HIGH:N` stands for N even steps, and anything else for itself."""
    ends, colon, count = text.rpartition(":")
    if not (colon and (span := ranges.parse(ends))):
        return [text]
    if not (count.strip().isdecimal() and 2 <= int(count[:20]) <= MAX_STEPS):
        raise InputError(f"cannot read {text!r}; ask for 2 or more steps, as in 0.5..2:4")
    values, step = np.linspace(*span, int(count), retstep=True)
    values[np.abs(values) < step / 1e6] = 0
    # Six digits, or as many as it takes to write each value to a thousandth of a step.
    digits = max(6, math.ceil(math.log10(1000 * np.abs(values).max() / step)))
    rounded = [float(f"{value:.{digits}g}") for value in values]
    return [repr(value).removesuffix(".0") for value in rounded]
