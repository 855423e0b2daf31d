"""Where a log's episodes end: by their names, their steps, or the marks that libraries write."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from rcjax._errors import InputError
from rcjax.representation.logs.log import Log, continues

# A step this many times longer than the usual one has skipped rows.
GAP = 1.5
# The names that libraries give to the arrays that tell episodes apart.
_EPISODE = "(episodes?|eps?|traj|trajector(y|ies)|paths?)"
LABELS = rf"{_EPISODE}(.?(ids?|idx|index|indices|numbers?|num))?"
STEPS = r"(time.?)?steps?|(step|frame).?(ids?|idx|index)"
ENVIRONMENTS = (
    r"(env|environment|worker)(.?(ids?|idx|index|indices|numbers?|num|no|rank))?|rank"
    r"|(agent|actor|robot|instance).?(ids?|idx|index)"
)
DONES = r"(is.?)?dones?"


def arranged(
    log: Log,
    names: np.ndarray,
    step: tuple[str, np.ndarray] | None = None,
    clocks: Mapping[str, np.ndarray] | None = None,
) -> Log:
    """With each episode's rows together, and `timeouts` on the last of them.

    Args:
        names: each row's episode.
        step: the name of what numbers the rows within an episode, and its values.
        clocks: columns that might have been meant as the step.
    """
    _, firsts, kinds = np.unique(names, return_index=True, return_inverse=True)
    episodes = firsts[kinds]
    order = np.lexsort([step[1], episodes] if step else [episodes])
    log = reordered(log, order)
    within = np.diff(episodes[order]) == 0
    if step:
        cuts, notes = _gaps(log, within, step[0], step[1][order])
    else:
        cuts, notes = _restarts(log, within, np.diff(order) != 1)
    sizes = np.bincount(kinds)
    if np.median(sizes) > 1 and len(alone := np.flatnonzero(sizes[kinds[order]] == 1)):
        notes.append(
            f"{len(alone):,} episodes have one row, first in {log.first(alone)}. That may be a "
            "misspelt name, or a row of totals."
        )
    for name, clock in (clocks or {}).items():
        if falls := (within & ~cuts & (clock[order[1:]] < clock[order[:-1]])).sum():
            notes.append(
                f"The column {name} falls in {falls:,} steps. If the rows are out of order, "
                "name it with --step-columns."
            )
    ends = np.maximum(log.arrays.get("timeouts", False), np.append(~within | cuts, True))
    arrays = {**log.arrays, "timeouts": ends}
    return dataclasses.replace(log, arrays=arrays, notes=[*log.notes, *notes])


def reordered(log: Log, order: np.ndarray) -> Log:
    rows = slice(None) if (np.diff(order) == 1).all() else order
    arrays = {name: array[rows] for name, array in log.arrays.items()}
    places = order if log.places is None else log.places[order]
    return dataclasses.replace(log, arrays=arrays, places=places)


def combined(columns: Iterable[Any]) -> np.ndarray:
    """For each row a number from 0 on, which is the same for rows that agree in every column."""
    numbers = np.zeros(1, int)
    for column in map(np.asarray, columns):
        values = column.astype(str) if column.dtype == object else column
        kinds, own = np.unique(values.ravel(), return_inverse=True)
        numbers = np.unique(numbers * len(kinds) + own, return_inverse=True)[1]
    return numbers


def _gaps(
    log: Log, within: np.ndarray, name: str, steps: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    strides = np.diff(np.where(np.isfinite(steps), steps, np.nan))
    if len(faulty := np.flatnonzero(within & ~(strides > 0)) + 1):
        raise InputError(
            f"{name} is empty or repeated in the episode of {log.first(faulty)}; give each "
            "episode a name of its own, and each of its steps a number"
        )
    gaps = within & (strides > GAP * np.median(strides[within])) if within.any() else within
    return gaps, [f"Episodes are cut at {gaps.sum():,} gaps in their steps."] if gaps.any() else []


def _restarts(log: Log, within: np.ndarray, apart: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """A name that returns after others is a counter that restarted, or one of parallel episodes."""
    returns = within & apart
    if returns.any() and "next_observations" in log.arrays:
        returns &= ~continues(log.arrays["next_observations"], log.arrays["observations"])
    elif returns.sum() > within.sum() / 2:
        return np.zeros_like(within), [
            "The rows of different episodes alternate. Each episode's are taken in their order in "
            "the log; if that is wrong, number the steps."
        ]
    if not returns.any():
        return returns, []
    return returns, [
        f"An episode's name returns after another's {returns.sum():,} times, first in "
        f"{log.first(np.flatnonzero(returns) + 1)}. Each starts a new episode; to join them, "
        "number the steps."
    ]


def is_mark(name: str) -> bool:
    return any(re.fullmatch(pattern, name) for pattern in _READERS)


def marked_ends(name: str, values: np.ndarray, rows: int) -> np.ndarray | None:
    """Whether each row is its episode's last; None if the values are not what the name suggests."""
    if values.dtype.kind not in "biuf" or not (np.isfinite(values) & (values >= 0)).all():
        return None
    reader = next(each for pattern, each in _READERS.items() if re.fullmatch(pattern, name))
    return reader(values, rows)


def _lasts(values: np.ndarray, rows: int) -> np.ndarray | None:
    """Flags, or the rows at which episodes end, or the rows before which they do."""
    if len(values) == rows and values.max() <= 1:
        return values > 0
    if values[-1] in (rows - 1, rows):
        return _at(values.astype(int) - (values[-1] == rows), rows)
    return None


def _firsts(values: np.ndarray, rows: int) -> np.ndarray | None:
    """Flags, or the rows at which episodes start."""
    if len(values) == rows and values.max() <= 1:
        return np.roll(values > 0, -1)
    return _at(values[1:].astype(int) - 1, rows) if values[0] == 0 and values[-1] <= rows else None


def _lengths(values: np.ndarray, rows: int) -> np.ndarray | None:
    return _at(values.astype(int).cumsum() - 1, rows) if values.sum() == rows else None


def _at(lasts: np.ndarray, rows: int) -> np.ndarray | None:
    return np.isin(np.arange(rows), lasts) if (np.diff(lasts, prepend=-1) > 0).all() else None


_READERS: dict[str, Callable[[np.ndarray, int], np.ndarray | None]] = {
    rf"{DONES}|(is.?)?last|{_EPISODE}.?(ends?|terminals?|dones?)": _lasts,
    rf"(is.?)?firsts?|is.?init|{_EPISODE}.?starts?": _firsts,
    rf"{_EPISODE}.?(lengths?|lens?)": _lengths,
}
