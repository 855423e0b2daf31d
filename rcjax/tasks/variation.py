"""The variants of one task along some of its options. They share a trace wherever they can."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from rcjax._errors import InputError, one_of
from rcjax.tasks import closures, dynamics, environments, families, names, ranges, variants
from rcjax.tasks.axes import Axis
from rcjax.tasks.dynamics import Dynamics
from rcjax.tasks.task import Task

MAX_OPTIONS = 12
# The values at which dotted options change nothing.
NEUTRAL = {"act.scale": 1.0} | dict.fromkeys(
    ("obs.noise", "obs.bias", "act.noise", *variants.DELAYS), 0
)

# A value for each axis.
Point = tuple[float, ...]


class Variation:
    """Making one checks every option, and compiles nothing.

    Attributes:
        task: as named.
        named: its point.
        shared: whether variants share programs. If not, each may compile its own.
    """

    def __init__(self, task: str | Task, vary: families.Vary) -> None:
        self.task = names.make_task(task)
        source = names.resolve(task if isinstance(task, str) else self.task, "", lambda *x: x)
        if isinstance(source, Task):
            source = source.name or "task", lambda: self.task, ""
        self.text, self._function, options, *self._home = source
        self.is_named = isinstance(task, str)
        self._stem = self.text.removesuffix(options).rstrip(", ")
        pairs = (each.partition("=") for each in options.split(",") if each.strip())
        self._options = {_key(key): value.strip() for key, _, value in pairs}

        listed = [(_key(key), texts) for key, texts in families.listed(vary)]
        if not 1 <= len(listed) <= MAX_OPTIONS:
            raise InputError(
                f"an envelope varies 1 to {MAX_OPTIONS} options, not {len(listed)}; give each as "
                "in --vary act.delay=0..4"
            )
        self.axes: list[Axis] = []
        for key, texts in listed:
            self.axes.append(self._axis(key, texts))
        self.named: Point = tuple(axis.named for axis in self.axes)
        self._known: dict[Any, Dynamics] = {}
        self._built: dict[Point, tuple[Dynamics, Any]] = {}
        self.shared = self._share()

    def name(self, point: Point) -> str:
        """As `make_task` takes it."""
        pairs = zip(self.axes, point, strict=True)
        changes = {axis.key: axis.text(value) for axis, value in pairs if value != axis.named}
        return self._name(changes) if changes else self.text

    def at(self, point: Point) -> tuple[Dynamics, Any]:
        """The variant's dynamics and its parameters."""
        if point not in self._built:
            identity = functools.partial(closures.identity, by_type=self.shared)
            token = dynamics.FAMILY.set((self._known, identity))
            try:
                pairs = zip(self.axes, point, strict=True)
                task = self._variant({axis.key: axis.text(value) for axis, value in pairs})
                self._built[point] = dynamics.separate(task)
            finally:
                dynamics.FAMILY.reset(token)
        return self._built[point]

    def _name(self, changes: dict[str, str]) -> str:
        return ",".join([self._stem, *map("=".join, (self._options | changes).items())])

    def _variant(self, changes: dict[str, str], function: Any = None) -> Task:
        text = self._name(changes)
        options = text.removeprefix(f"{self._stem},")
        task = names.build(text, function or self._function, options, *self._home)
        if ranges.frame(task) != ranges.frame(self.task):
            raise InputError(
                f"the spaces or the horizon of {self.text} change with {' or '.join(changes)}, so "
                "one policy cannot play all of it; vary another option"
            )
        return task

    def _axis(self, key: str, texts: list[str]) -> Axis:
        if key in (axis.key for axis in self.axes):
            raise InputError(f"{key} is varied twice; keep one")
        if key in ("threshold", "floor"):
            raise InputError(f"{key} is the same at every point, so it cannot be varied")
        if "." in key:
            one_of("variant", key, variants.VARIANTS)
        if not self.is_named and ("." not in key or key in (x[1] for x in self.task._lineage())):
            raise InputError(
                f"{key} cannot be set on a Task that is already built; name the task, as in "
                "file.py:function"
            )
        parameter = inspect.signature(self._function).parameters.get(key)
        counts = parameter is not None and parameter.annotation in (int, "int")
        axis = Axis.read(key, texts, counts or key in (*variants.DELAYS, "obs.history"))
        ends = dataclasses.replace(axis, whole=axis.whole or not (axis.low % 1 or axis.high % 1))
        for value in (axis.low, axis.high):
            self._variant({key: ends.text(value)})
        if key in self._options:
            named = names.parse_options(self.text, f"{key}={self._options[key]}")[key]
        elif "." in key:
            named = NEUTRAL.get(key)
        elif getattr(self._function, "func", None) is environments.named:
            library, name = self._function.args
            named = environments.default(library, name, key)
        else:
            named = parameter and parameter.default
        return axis.around(named, self.text)

    def _share(self) -> bool:
        """Options that the task's functions close over become its parameters, if they can."""
        own = [axis for axis in self.axes if "." not in axis.key]

        def agree(function: Callable[..., Any], axes: Sequence[Axis]) -> bool:
            probes = (
                self._variant({axis.key: axis.text(getattr(axis, end)) for axis in axes}, function)
                for end in ("named", "low", "high")
            )
            return len({dynamics.separate(probe)[0] for probe in probes}) == 1

        if not own or agree(self._function, own):
            return True
        # A whole number may set a shape, and then each of its values needs a program.
        for axes in filter(None, (own, [axis for axis in own if not axis.whole])):
            function = _around_parameters(self._function, axes, self.task._base or self.task)
            with contextlib.suppress(InputError):
                if agree(function, axes):
                    self._function = function
                    return True
        return False


def _key(text: str) -> str:
    return text.strip().lower() if "." in text else text.strip()


def _around_parameters(function: Callable[..., Any], axes: Sequence[Axis], like: Task) -> Any:
    """The function whose task has these options as `params`, and is built from them in a trace."""

    @functools.wraps(function)
    def make(**options: Any) -> Task:
        params = {axis.key: options.pop(axis.key) for axis in axes}

        def reset(key: Any, params: Any) -> Any:
            task = names.make_task(function(**options, **params))
            return task.reset(key, task.params)

        def step(key: Any, state: Any, action: Any, params: Any) -> Any:
            task = names.make_task(function(**options, **params))
            return task.step(key, state, action, task.params)

        return dataclasses.replace(like, reset=reset, step=step, params=params)

    return make
