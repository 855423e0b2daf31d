"""The ways in which libraries mark where episodes end, beside D4RL's two flags."""

import re
from collections.abc import Callable

import numpy as np

_EPISODE = "(episodes?|eps?|traj|trajector(y|ies)|paths?)"
NAMES = rf"{_EPISODE}(.?(ids?|idx|index|indices|numbers?|num))?"
STEPS = r"(time.?)?steps?|(step|frame).?(ids?|idx|index)"
ENVIRONMENTS = (
    r"(env|environment|worker)(.?(ids?|idx|index|indices|numbers?|num|no|rank))?|rank"
    r"|(agent|actor|robot|instance).?(ids?|idx|index)"
)
DONES = r"(is.?)?dones?"


def is_mark(name: str) -> bool:
    return any(re.fullmatch(pattern, name) for pattern in _READERS)


def ends(name: str, values: np.ndarray, rows: int) -> np.ndarray | None:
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
