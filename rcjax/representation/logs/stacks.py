"""Arrays with two leading axes: episodes and steps, or steps and parallel environments."""

import dataclasses
import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rcjax._errors import InputError
from rcjax.representation import dataset
from rcjax.representation.logs import log

# Von Neumann's ratio is 1 along an axis whose order means nothing, and small along time.
IN_ORDER = 0.5
# It is taken over so many sequences.
SEQUENCES = 256
# Rows this narrow are no series of steps, however alike their entries are.
FEW_STEPS = 16
_LENGTHS = r"((episodes?|eps?|traj|trajector(y|ies)|paths?|seq).?)?(lengths?|lens?)"
_VALID = r"(is.?)?valids?|(valid.?|padding.?)?masks?|filled"
Parts = dict[str, dict[str, Any]]


class Stack(NamedTuple):
    """How to take a row for each step from the arrays.

    Attributes:
        shape: the two leading axes.
        axis: that of time.
        kept: for each sequence and step, whether it is no padding.
        source: the name of the array that says so, if one does.
    """

    shape: tuple[int, ...]
    axis: int
    kept: np.ndarray
    source: str | None

    def rows(self, array: Any) -> Any:
        """An array that lacks the two axes is left as it is."""
        return _Rows(array, self, 0) if np.shape(array)[:2] == self.shape else array

    def note(self) -> str:
        count, steps = self.kept.shape
        padding = self.kept.size - self.kept.sum()
        note = (
            f"The arrays are read as {count:,} sequences of {steps:,} steps, with time along axis "
            f"{self.axis}."
        )
        return f"{note} {padding:,} steps of padding are left out." if padding else note


def is_padding(name: str) -> bool:
    """Whether an array of this name may say which steps are padding."""
    return bool(re.fullmatch(f"{_LENGTHS}|{_VALID}", name.lower()))


def unstacked(parts: Parts, others: Mapping[str, Any]) -> tuple[Parts, Stack | None]:
    """With a row for each step. `others` may say which steps are padding."""
    seen, acted, after = (_numeric(parts.get(name, {})) for name in log.MATRICES)
    heads = [{each.shape[:2] for each in part} for part in (seen, acted)]
    if any(len(each) != 1 for each in heads) or min(len(each.shape) for each in seen + acted) < 2:
        return parts, None
    [longer], [shape] = heads
    extra = (longer[0] - shape[0], longer[1] - shape[1])
    scalars = [each for name in parts if name not in log.MATRICES for each in parts[name].values()]
    is_certain = any(each.shape[:2] == shape for each in scalars)
    is_flat = all(len(each.shape) == 2 for each in seen)
    is_possible = extra in ((0, 0), (0, 1), (1, 0)) and shape[0] > 0 and shape[1] > 1
    if not is_possible or (is_flat and not is_certain and (scalars or shape[1] < FEW_STEPS)):
        return parts, None

    dataset.check_size(math.prod(shape), sum(math.prod(each.shape[2:]) for each in seen + acted))
    before, actions = _joined(seen), _joined(acted)
    is_paired = [each.shape for each in after] == [each.shape for each in seen]
    following = _joined(after) if is_paired else before
    axes = [axis for axis in (0, 1) if _in_order(before, following, axis)]
    if is_certain and any(extra):
        axes = [extra.index(1)]
    elif not is_certain and (is_flat or scalars) and axes != [1]:
        return parts, None
    if len(axes) != 1 or extra[1 - axes[0]] or not (is_certain or (axes == [1] and not is_flat)):
        raise InputError(
            f"observations and actions both begin with the axes {shape}, which may be episodes, "
            "environments or the parts of one observation; reshape them to one row for each step, "
            "with each episode's rows together and its end in timeouts"
        )
    [axis] = axes
    padding = _unpadded(before.swapaxes(axis, 1), actions.swapaxes(axis, 1), others, shape, axis)
    stack = Stack(shape, axis, *padding)
    found = {name: {k: stack.rows(v) for k, v in part.items()} for name, part in parts.items()}
    for start, name in enumerate(("observations", "next_observations") if any(extra) else ()):
        leaves = parts["observations"].items()
        found[name] = {k: _Rows(v, stack, start) for k, v in leaves if v.shape[:2] == longer}
    return found, stack


def _numeric(part: dict[str, Any]) -> list[Any]:
    numeric = (each for each in part.values() if each.dtype.kind in "biuf")
    return [each for each in numeric if not log.is_picture(each.shape[2:])]


def _joined(arrays: list[Any]) -> np.ndarray:
    return np.dstack([np.asarray(each).reshape(*each.shape[:2], -1) for each in arrays])


def _in_order(seen: np.ndarray, after: np.ndarray, axis: int) -> bool:
    """Whether what follows an entry is nearer to the next along this axis than to any other."""
    if seen.shape[axis] < 2:
        return False
    samples = (each.swapaxes(axis, 1)[:SEQUENCES].astype(float) for each in (seen, after))
    seen, after = (np.nan_to_num(each, posinf=0, neginf=0) for each in samples)
    steps, spread = ((seen[:, 1:] - after[:, :-1]) ** 2).mean((0, 1)), seen.var(1, ddof=1).mean(0)
    varies = spread > 1e-12 * (seen**2).mean((0, 1))
    return bool(varies.any() and np.quantile(steps[varies] / spread[varies] / 2, 0.25) < IN_ORDER)


def _unpadded(
    seen: np.ndarray, acted: np.ndarray, others: Mapping[str, Any], shape: tuple, axis: int
) -> tuple[np.ndarray, str | None]:
    """By lengths or a mask; or else without the last steps that hold nothing but zeros or NaN."""
    count, steps = acted.shape[:2]
    for name, array in others.items():
        if re.fullmatch(_LENGTHS, name.lower()) and np.shape(array) == (count,):
            return np.arange(steps) < np.asarray(array)[:, None], name
        if re.fullmatch(_VALID, name.lower()) and np.shape(array) in (shape, (*shape, 1)):
            valid = np.asarray(array).reshape(shape).swapaxes(axis, 1) > 0
            if (valid[:, :-1] >= valid[:, 1:]).all():
                return valid, name
    filled = np.nan_to_num(np.dstack([seen[:, :steps], acted])).any(2)
    return np.logical_or.accumulate(filled[:, ::-1], 1)[:, ::-1], None


@dataclasses.dataclass(frozen=True)
class _Rows:
    """A stacked array from its step `start` on, whose shape is known before it is read."""

    array: Any
    stack: Stack
    start: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (int(self.stack.kept.sum()), *np.shape(self.array)[2:])

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        sequences, steps = self.stack.kept.nonzero()
        return np.asarray(self.array).swapaxes(self.stack.axis, 1)[sequences, steps + self.start]
