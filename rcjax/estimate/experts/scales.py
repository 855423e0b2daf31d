"""The scale on which a task is scored: from its floor to its threshold R*."""

import dataclasses
import math
from collections.abc import Callable
from typing import Self

import numpy as np

from rcjax._errors import TaskFault
from rcjax.core.environment import Environment
from rcjax.core.task import Task

# R*, where a task leaves it out, is this share of the way from the floor to the best return.
THRESHOLD_SHARE = 0.95
# One return clearly beats another if it leads by this many standard errors.
CLEAR = 3.0


@dataclasses.dataclass(frozen=True)
class Return:
    """A mean return and its standard error, on episodes that chose nothing."""

    mean: float
    error: float = 0.0

    @classmethod
    def of(cls, returns: np.ndarray) -> Self:
        return cls(float(returns.mean()), float(returns.std()) / math.sqrt(len(returns)))

    def beats(self, other: "Return") -> bool:
        """Anything finite beats a return that diverged."""
        lead = self.mean - (other.mean if math.isfinite(other.mean) else -math.inf)
        return lead > CLEAR * math.hypot(self.error, np.nan_to_num(other.error))


@dataclasses.dataclass(frozen=True)
class Scale:
    """A floor is `given`, `default` or `random`.

    A threshold is `given` or `shared`, or is set by the return of an `expert` or of a better
    `policy`. With `none` it is NaN, since nothing showed what success is. `best` is the
    return from which it was measured.
    """

    threshold: float
    floor: float
    threshold_source: str
    floor_source: str
    best: float | None = None

    @property
    def is_known(self) -> bool:
        return self.threshold_source != "none"

    @property
    def is_measured(self) -> bool:
        """Whether a higher return would change it."""
        return self.threshold_source in ("expert", "policy", "none")

    @property
    def stated(self) -> float | None:
        return self.threshold if self.is_known else None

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


def measured(
    name: str, task: Task, best: Return, source: str, constant: Return, random: Return
) -> Scale:
    """From the `best` return so far, if that shows more than constant and random actions do."""
    floor, floor_source = _floor(task, best.mean, lambda: random.mean)
    if not shows_success(task, best, constant, random):
        return Scale(math.nan, floor, "none", floor_source, best.mean)
    if not floor < best.mean:
        raise TaskFault(
            f"task {name!r}: the best expert returns {best.mean:.4g}, which is not above "
            f"{_named(floor, floor_source)}; set floor to the return that counts as total failure, "
            "give a threshold above it, or train longer with --expert-steps"
        )
    return Scale(_threshold(floor, best), floor, source, floor_source, best.mean)


def shows_success(task: Task, best: Return, constant: Return, random: Return) -> bool:
    """Whether it clearly beats both, and would set a threshold that no constant action reaches."""
    floor, _ = _floor(task, best.mean, lambda: random.mean)
    is_trivial = constant.mean >= _threshold(floor, best) > floor
    return best.beats(constant) and best.beats(random) and not is_trivial


def _threshold(floor: float, best: Return) -> float:
    return floor + THRESHOLD_SHARE * (best.mean - floor)


def _floor(task: Task, success: float, random_return: Callable[[], float]) -> tuple[float, str]:
    """Random actions stand in where the default of 0 is no lower than success."""
    if not task._has_default_floor:
        return task.floor, "given"
    return (0.0, "default") if success > 0 else (random_return(), "random")


def _named(floor: float, source: str) -> str:
    return f"the {floor:.4g} of random actions" if source == "random" else f"floor {floor:g}"
