"""The one way in which a task's function gets options that are to take many values.

The function is called once with traced values. If that works, nothing in it can have looked at a
value, so one program is right for them all. If it does not, each point is built from plain values
and traced, and points share a program only where their programs turn out equal.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError
from rcjax.core import trees
from rcjax.core.dynamics import frozen, separate, with_metrics
from rcjax.core.task import Task
from rcjax.tasks.ranges import Range, Values
from rcjax.tasks.robots.conditions import Physics
from rcjax.tasks.robots.notes import mismatches

# A traced value is a float32, which must tell apart so many values across the option's range.
RESOLUTION = 1000


class Options:
    """`build` makes the task from the values of all its options, of which those in `spans` vary.

    `users` says that it runs the user's code, where one call may change what the functions of an
    earlier call read.
    """

    def __init__(
        self,
        build: Callable[[Values], Task],
        spans: Mapping[str, Range],
        whole: Collection[str],
        users: bool,
    ) -> None:
        self._build, self._users = build, users
        precise = [key for key, span in spans.items() if _fits_float32(span)]
        # A whole number may set a shape or the length of a loop, and then it cannot be traced.
        choices = tuple(precise), tuple(key for key in precise if key not in whole)
        self._choices = [*dict.fromkeys(filter(None, choices))]
        self._traced: dict[tuple, Task | None] = {}

    def task(self, values: Values) -> Task:
        for keys in self._choices:
            params = {key: values[key] for key in keys}
            place = keys, repr([value for key, value in values.items() if key not in keys])
            if place not in self._traced:
                self._traced[place] = self._around(params, values)
            if task := self._traced[place]:
                task = dataclasses.replace(task, params=task.params | params)
                return task._made_by(lambda _: self._plain(values))
        return self._plain(values)

    def _plain(self, values: Values) -> Task:
        task = self._build(values)
        if self._users:
            with contextlib.suppress(InputError):  # it is reported when the task is used
                task = frozen(task)
        return task._made_by(lambda _: self._plain(values)) if task._unseen else task

    def _around(self, params: Values, values: Values) -> Task | None:
        """The task that is built around traced `params`, or None if it cannot be."""
        like = self._plain(values)
        # Traced values cannot reach code on the host, which might keep them without looking.
        if like._step_seconds is not None or separate(like)[0].opaque:
            self._choices = []
            return None

        def built(traced: Values) -> tuple[Task, Any]:
            with jax.ensure_compile_time_eval():  # such as bounds that are written in jax.numpy
                task = self._build(values | {key: traced[key] for key in params})
            models = iter(traced.get("physics.models", ()))
            own = trees.replaced(task.params, Physics, lambda _: next(models))
            return task, jax.tree.map(jnp.asarray, own)

        def reset(key: jax.Array, params: Values) -> Any:
            task, own = built(params)
            return task.reset(key, own)

        def step(key: jax.Array, state: Any, action: jax.Array, params: Values) -> Any:
            task, own = built(params)
            return task.step(key, state, action, own)

        def measure(key: jax.Array, state: Any, action: jax.Array, params: Values) -> Any:
            task, own = built(params)
            return with_metrics(task, task.step)(key, state, action, own)

        # No model can be built from traced values. So these serve for all, and `sim.*` finds them.
        found = {
            "physics.models": trees.nodes(like.params, Physics),
            "physics.mismatch": mismatches(like.params),
        }
        kept = {key: nodes for key, nodes in found.items() if nodes}
        try:
            around = like._at_many_values(reset=reset, step=step, params=params | kept)
            return frozen(around._measured_by(measure))
        except InputError:
            return None
        finally:
            self._build(values)  # wherever the function keeps its options, no tracer is left


def _fits_float32(span: Range) -> bool:
    largest = max(abs(span.low), abs(span.high))
    return largest < 2**24 and np.spacing(np.float32(largest)) * RESOLUTION <= span.high - span.low
