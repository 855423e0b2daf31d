"""The scale on which a task is scored: from its floor to its threshold R*."""

import dataclasses
from collections.abc import Callable

from rcjax._errors import TaskFault
from rcjax.learning.environment import Environment
from rcjax.tasks.task import Task

# R*, where a task leaves it out, is this share of the way from the floor to an expert's return.
THRESHOLD_SHARE = 0.95


@dataclasses.dataclass(frozen=True)
class Scale:
    """A threshold is `given`, `shared` or `expert`. A floor is `given`, `default` or `random`."""

    threshold: float
    floor: float
    threshold_source: str
    floor_source: str

    def on(self, environment: Environment) -> Environment:
        return environment.replace(threshold=self.threshold, floor=self.floor)


def fixed(
    name: str, task: Task, threshold: float, source: str, random_return: Callable[[], float]
) -> Scale:
    floor, floor_source = _floor(task, threshold, random_return)
    if not floor < threshold:
        raise TaskFault(
            f"task {name!r}: threshold {threshold:g} is not above {_named(floor, floor_source)}; "
            "raise the threshold, or set floor to the return that counts as total failure"
        )
    return Scale(threshold, floor, source, floor_source)


def by_expert(name: str, task: Task, earned: float, random_return: Callable[[], float]) -> Scale:
    floor, source = _floor(task, earned, random_return)
    if not floor < earned:
        raise TaskFault(
            f"task {name!r}: the best expert returns {earned:.4g}, which is not above "
            f"{_named(floor, source)}; set floor to the return that counts as total failure, give "
            "a threshold above it, or train longer with --expert-steps"
        )
    return Scale(floor + THRESHOLD_SHARE * (earned - floor), floor, "expert", source)


def _floor(task: Task, success: float, random_return: Callable[[], float]) -> tuple[float, str]:
    """Random actions stand in where the default of 0 is no lower than success."""
    if not task._has_default_floor:
        return task.floor, "given"
    return (0.0, "default") if success > 0 else (random_return(), "random")


def _named(floor: float, source: str) -> str:
    return f"the {floor:.4g} of random actions" if source == "random" else f"floor {floor:g}"
