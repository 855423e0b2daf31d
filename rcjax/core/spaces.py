"""The sets that observations and actions come from."""

import dataclasses
import math

import numpy as np
from numpy.typing import ArrayLike

from rcjax._errors import InputError, summarise, whole_number

# Networks see a Discrete as one-hot and a Box through a square matrix, so cost grows as size².
MAX_SIZE = 1024
# Elements pass through float32, which holds whole numbers up to 2²⁴.
MAX_START = 10**7


@dataclasses.dataclass(frozen=True)
class Discrete:
    """An observation or action space of `n` integers, counted from `start`, which is 0 by default.

    Example:
        >>> rcjax.Discrete(3, start=-1)
        Discrete(n=3, start=-1)
    """

    n: int
    start: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "n", whole_number("Discrete's n", self.n, low=1, high=MAX_SIZE))
        start = whole_number("Discrete's start", self.start, low=-MAX_START, high=MAX_START)
        object.__setattr__(self, "start", start)

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    @property
    def last(self) -> int:
        return self.start + self.n - 1


class Box:
    """An observation or action space of the arrays between `low` and `high`.

    The two bounds are broadcast together, and may be infinite.

    Example:
        >>> rcjax.Box([-1, -np.inf], 1).shape
        (2,)
    """

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        try:
            bounds = np.broadcast_arrays(np.asarray(low, np.float32), np.asarray(high, np.float32))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"a Box needs two arrays of numbers with one shape ({summarise(error)})"
            ) from error
        self.low, self.high = (bound.copy() for bound in bounds)
        self.shape: tuple[int, ...] = self.low.shape
        whole_number("the number of entries in a Box", math.prod(self.shape), low=1, high=MAX_SIZE)
        if not np.all((self.low <= self.high) & (self.low < np.inf) & (self.high > -np.inf)):
            raise InputError("a Box is empty or has a NaN bound; give low <= high in every entry")

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Box)
            and np.array_equal(self.low, other.low)
            and np.array_equal(self.high, other.high)
        )

    def __hash__(self) -> int:
        return hash(self.shape)

    def __repr__(self) -> str:
        return f"Box({self.low.tolist()}, {self.high.tolist()})"


Space = Box | Discrete


def outline(space: Space) -> str:
    """All but the bounds. The identity exists between sets with equal outlines."""
    if isinstance(space, Box):
        return f"Box of shape {space.shape}"
    return f"Discrete({space.n}, start={space.start})" if space.start else f"Discrete({space.n})"


def bounds(space: Space) -> tuple[np.ndarray | int, np.ndarray | int]:
    return (space.low, space.high) if isinstance(space, Box) else (space.start, space.last)


def contains(space: Space, element: ArrayLike) -> bool:
    """One number stands for the same in every entry."""
    try:
        numbers = np.broadcast_to(np.asarray(element, np.float32), space.shape)
    except (TypeError, ValueError):
        return False
    if isinstance(space, Discrete) and numbers % 1:
        return False
    return bool((np.isfinite(numbers) & (np.clip(numbers, *bounds(space)) == numbers)).all())


def combinations(counts: tuple[int, ...]) -> np.ndarray:
    """A row for each combination of several choices, with the one-hots of those side by side."""
    table = np.unravel_index(np.arange(math.prod(counts)), counts)
    return np.hstack([np.eye(count)[chosen] for count, chosen in zip(counts, table, strict=True)])
