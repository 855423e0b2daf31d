"""Pictures of the built-in tasks that have no MuJoCo model, made of rods, balls and boxes.

A drawing takes the `states` of some frames, the `actions` that led to them, and the task's
`params`. It lies in the plane of x and z, with z up, unless its task needs depth.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from rcjax.core import trees
from rcjax.core.task import Task
from rcjax.results.recordings import AT_ORIGIN, Recording, Shape

GREY, BLUE, ORANGE = [0.75, 0.77, 0.8, 1.0], [0.0, 0.45, 0.7, 1.0], [0.9, 0.62, 0.0, 1.0]
GREEN, RED = [0.0, 0.62, 0.45, 1.0], [0.84, 0.37, 0.0, 1.0]

Params = dict[str, Any]
# Each coordinate is a number, or has one for each frame.
Place = tuple[Any, Any, Any]


class Part(NamedTuple):
    """It stands still if it has one pose, and not one for each frame."""

    kind: str
    size: list[float]
    colour: list[float]
    poses: np.ndarray


Parts = Iterator[Part]


@dataclasses.dataclass(frozen=True)
class Sketch:
    """How to draw a task whose state is one array of that `shape`.

    A step lasts so many `seconds`, which are the task's own if it is `timed`.
    """

    draw: Callable[[np.ndarray, np.ndarray, Params], Parts]
    shape: tuple[int, ...]
    seconds: float
    timed: bool = True
    view: tuple[float, float] = (90, 0)
    model = None

    def record(
        self, task: Task, states: Any, actions: np.ndarray, steps: np.ndarray
    ) -> Recording | None:
        """None if a task that wraps this one does not keep its state and its params first."""
        own, params = jax.tree.leaves(states), trees.nodes(task.params, dict)
        if not (own and params and own[0].shape[1:] == self.shape):
            return None
        try:
            parts = [*self.draw(np.asarray(own[0], float), actions, params[0])]
        except KeyError:
            return None
        shapes, bodies = [], [np.tile(AT_ORIGIN, (len(steps), 1))]
        for kind, size, colour, poses in parts:
            if poses.ndim == 1:
                shapes.append(Shape(kind, size, colour, 0, poses.tolist()))
            else:
                shapes.append(Shape(kind, size, colour, len(bodies), [*AT_ORIGIN]))
                bodies.append(poses)
        return Recording(
            shapes=shapes,
            poses=np.stack(bodies, 1, dtype=np.float32),
            steps=steps,
            seconds_per_step=self.seconds,
            timed=self.timed,
            view=self.view,
            follows=False,
        )


def ball(place: Place, radius: float, colour: list[float]) -> Part:
    return Part("sphere", [float(radius), 0, 0], colour, _joined(*place, *AT_ORIGIN[3:]))


def box(place: Place, halves: tuple[float, float, float], colour: list[float]) -> Part:
    return Part("box", [*map(float, halves)], colour, _joined(*place, *AT_ORIGIN[3:]))


def rod(start: Place, end: Place, radius: float, colour: list[float]) -> Part:
    """It keeps its length."""
    first, last = np.broadcast_arrays(_joined(*start), _joined(*end))
    x, y, z = (last - first).T
    # A capsule lies along z, so it is tipped over towards its end.
    tip, turn = np.arctan2(np.hypot(x, y), z) / 2, np.arctan2(y, x)
    quaternion = np.cos(tip), -np.sin(tip) * np.sin(turn), np.sin(tip) * np.cos(turn), 0
    size = [float(radius), float(np.linalg.norm(last - first, axis=-1).flat[0]) / 2, 0]
    return Part("capsule", size, colour, _joined(*((first + last) / 2).T, *quaternion))


def _joined(*numbers: Any) -> np.ndarray:
    return np.stack(np.broadcast_arrays(*numbers), -1, dtype=float)
