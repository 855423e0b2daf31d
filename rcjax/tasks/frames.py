"""Tasks that are one task seen from different frames, and the reduction between two of them."""

import dataclasses

import numpy as np

from rcjax.core.spaces import outline
from rcjax.core.task import Task


@dataclasses.dataclass(frozen=True)
class Reduction:
    """h(o) = `matrix` @ o + `offset` on flat observations, and g(a) = `table`[a]."""

    matrix: np.ndarray
    offset: np.ndarray
    table: np.ndarray


@dataclasses.dataclass(frozen=True)
class Frame:
    """A task that observes a list of points, each as `rotation` @ point + `shift`.

    `actions[a]` is what action a does in the terms that the whole `family` shares.
    """

    family: str
    rotation: np.ndarray
    shift: np.ndarray
    actions: np.ndarray


def reduction(task1: Task, task2: Task) -> Reduction | None:
    """The change of frame from task 1 to task 2, if they have one. Whether it works is untested."""
    first, second = task1._frame, task2._frame
    if first is None or second is None or first.family != second.family:
        return None
    shape = task1.observation_space.shape
    alike = outline(task1.observation_space) == outline(task2.observation_space)
    if not alike or shape[1:] != first.shift.shape:
        return None
    rotation = second.rotation @ first.rotation.T
    return Reduction(
        matrix=np.kron(np.eye(shape[0]), rotation),
        offset=np.tile(second.shift - rotation @ first.shift, shape[0]),
        table=first.actions.argsort()[second.actions],
    )
