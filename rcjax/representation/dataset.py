"""Transitions in episodes, wherever they came from."""

import dataclasses
import math
from collections.abc import Mapping

import numpy as np

from rcjax._errors import InputError

MIN_TRANSITIONS = 4
MAX_NUMBERS = 3 * 10**8
MAX_COLUMNS = 4096
# A return counts as whole if the time limit cut off less than this share of its weight.
CUT_WEIGHT = 0.01


@dataclasses.dataclass(frozen=True, kw_only=True)
class Dataset:
    """One row for each transition. The rows of an episode are adjacent.

    Attributes:
        values: NaN in the rows whose value is unknown.
        value_noise: the variance of each value as an estimate, if it is one.
        notes: what a reader of the result should know about the data.
    """

    observations: np.ndarray
    actions: np.ndarray
    next_observations: np.ndarray
    episodes: np.ndarray
    rewards: np.ndarray | None = None
    values: np.ndarray | None = None
    value_noise: np.ndarray | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(self.episodes) < MIN_TRANSITIONS:
            raise InputError(
                f"there are {len(self.episodes)} transitions, and a fit needs {MIN_TRANSITIONS}; "
                "an episode's last row is one only if it has a next observation"
            )


def check_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"rows have {columns:,} numbers, above {MAX_COLUMNS:,}; use fewer features"
        )
    if rows * columns > MAX_NUMBERS:
        raise InputError(
            f"{rows:,} rows of {columns:,} numbers are above {MAX_NUMBERS:,}; use fewer episodes"
        )


def check_widths(rows: int, widths: Mapping[str, int]) -> None:
    """`widths` has the numbers in a row of each of a file's arrays."""
    try:
        check_size(rows, sum(widths.values()))
    except InputError as error:
        widest = max(widths, key=widths.__getitem__)
        raise InputError(f"{error} (the widest is {widest!r}, with {widths[widest]:,})") from error


def steps_that_count(discount: float) -> int:
    """Later rewards together have less than `CUT_WEIGHT` of a return's weight."""
    return math.ceil(math.log(CUT_WEIGHT) / math.log(discount)) if 0 < discount < 1 else 1


def returns(
    rewards: np.ndarray, ended: np.ndarray, terminated: np.ndarray, discount: float
) -> np.ndarray:
    """The discounted return from each row to its episode's end; NaN where that was cut short."""
    needed = steps_that_count(discount) if discount < 1 else math.inf
    found, total, left = [], 0.0, 0.0
    backwards = (each[::-1].tolist() for each in (rewards, ended, terminated))
    for reward, last, final in zip(*backwards, strict=True):
        if last:
            total, left = 0.0, math.inf if final else 0
        total, left = reward + discount * total, left + 1
        found.append(total if left >= needed else math.nan)
    return np.array(found[::-1])
