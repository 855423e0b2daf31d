"""One task at other values of some of its options."""

from typing import Any

from rcjax._errors import InputError
from rcjax.core import dynamics
from rcjax.core.dynamics import Dynamics
from rcjax.core.task import Task
from rcjax.tasks import families, names, ranges
from rcjax.tasks.axes import Axis
from rcjax.tasks.recipes import canonical

MAX_OPTIONS = 12

# A value for each axis.
Point = tuple[float, ...]


class Variation:
    """A task and its axes. Making one checks every option, and compiles nothing.

    Attributes:
        task: the nominal task.
        named: the nominal task's point.
    """

    def __init__(self, task: str | Task, vary: families.Vary) -> None:
        self._recipe, self.is_named = names.read(task), isinstance(task, str)
        self.task = self._recipe.task() if self.is_named else self._recipe.function()
        self.text = self._recipe.text

        listed = [(canonical(key), texts) for key, texts in families.listed(vary)]
        if not 1 <= len(listed) <= MAX_OPTIONS:
            raise InputError(
                f"an envelope varies 1 to {MAX_OPTIONS} options, not {len(listed)}; give each as "
                "in --vary act.delay=0..4"
            )
        self.axes: list[Axis] = []
        for key, texts in listed:
            self.axes.append(self._axis(key, texts))
        self.named: Point = tuple(axis.named for axis in self.axes)
        self._make = self._recipe.maker({axis.key: axis.span for axis in self.axes})
        self._programs: dict[Dynamics, Dynamics] = {}
        self._built: dict[Point, tuple[Dynamics, Any]] = {}
        self._thresholds: dict[Point, float | None] = {}

    @property
    def programs(self) -> int:
        """How many different programs the tasks that were built so far have."""
        return len(self._programs)

    def name(self, point: Point) -> str:
        """The name of the task at that point, as `make_task` takes it."""
        pairs = zip(self.axes, point, strict=True)
        return self._recipe.name({axis.key: axis.text(x) for axis, x in pairs if x != axis.named})

    def task_at(self, point: Point) -> Task:
        values = {axis.key: axis.number(x) for axis, x in zip(self.axes, point, strict=True)}
        return self._checked(self._make(values), " or ".join(values))

    def at(self, point: Point) -> tuple[Dynamics, Any]:
        """The dynamics and the parameters of the task at that point."""
        if point not in self._built:
            task = self.task_at(point)
            program, params = dynamics.separate(task)
            self._thresholds[point] = task.threshold
            self._built[point] = self._programs.setdefault(program, program), params
        return self._built[point]

    def threshold(self, point: Point) -> float | None:
        """The threshold that the task at that point states."""
        self.at(point)
        return self._thresholds[point]

    def _checked(self, task: Task, keys: str) -> Task:
        if ranges.frame(task) != ranges.frame(self.task):
            raise InputError(
                f"the observation space, the action space or the horizon of {self.text} change "
                f"with {keys}, so one policy cannot play all of it; vary another option"
            )
        return task

    def _axis(self, key: str, texts: list[str]) -> Axis:
        if key in (axis.key for axis in self.axes):
            raise InputError(f"{key} is varied twice; keep one")
        if key in ("threshold", "floor"):
            raise InputError(f"{key} is the same at every point, so it cannot be varied")
        if not self.is_named and ("." not in key or key in (x[1] for x in self.task._lineage())):
            raise InputError(
                f"{key} cannot be set on a Task that is already built; name the task, as in "
                "file.py:function"
            )
        span = Axis.read(key, texts, whole=False).span
        axis = Axis.read(key, texts, self._recipe.is_whole(key, span))
        for value in span:
            self._checked(self._recipe.task({key: axis.number(value)}), key)
        return axis.around(self._recipe.default(key), self.text)
