"""Logged steps under D4RL's names, checked and paired into transitions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rcjax._errors import InputError, suggest
from rcjax.representation import dataset
from rcjax.representation.dataset import Dataset

MATRICES = ("observations", "actions", "next_observations")
FLAGS = ("terminals", "timeouts")
NAMES = (*MATRICES, "rewards", *FLAGS)


def to_dataset(arrays: Mapping[str, Any], discount: float, notes: tuple[str, ...] = ()) -> Dataset:
    """A row is an observation, the action taken on it, and the reward and flags that followed."""
    log = {name: _numbers(name, arrays[name]) for name in NAMES if name in arrays}
    _check_shapes(log)
    count = len(log["observations"])
    ended, terminated = _ends(log)
    following = log.get("next_observations")
    paired = np.ones(count, bool)
    if following is None:
        following, paired = np.roll(log["observations"], -1, axis=0), ~ended
    # A log may end an episode with a row that has the final observation, and nothing else.
    closing = ~paired & np.isnan(log["actions"]).all(1)
    for name, array in log.items():
        sound = np.isfinite(array).reshape(count, -1).all(1) | (closing & (name != "observations"))
        for row in np.flatnonzero(~sound)[:1]:
            raise InputError(
                f"{name} is empty, NaN or infinite in {(~sound).sum():,} rows, first in row {row} "
                "(from 0); remove those episodes, or fill the gaps"
            )

    values = rewards = log.get("rewards")
    if rewards is not None:
        values = dataset.returns(np.where(closing, 0.0, rewards), ended, terminated, discount)
    rows = slice(None) if paired.all() else paired
    return Dataset(
        observations=log["observations"][rows],
        actions=log["actions"][rows],
        next_observations=following[rows],
        episodes=(np.cumsum(ended) - ended)[rows],
        rewards=None if rewards is None else rewards[rows],
        values=None if values is None else values[rows],
        notes=notes,
    )


def wanted(names: list[str]) -> dict[str, str]:
    """For each of `NAMES` that a file has, in any letter case, the file's own name."""
    found = {name.lower(): name for name in names if name.lower() in NAMES}
    for name in (name for name in MATRICES[:2] if name not in found):
        advice = suggest(name, names).partition("Choose")[0]
        raise InputError(
            f"there is no array {name!r}, only {', '.join(names[:20]) or 'none'}; "
            f"{advice}Name the arrays as D4RL does: {', '.join(NAMES)}"
        )
    return found


def _numbers(name: str, value: Any) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"the rows of {name} have unequal lengths; make them equal") from error
    if array.dtype.kind not in "biuf" or array.ndim == 0 or array.size == 0:
        raise InputError(f"{name} must be an array of numbers with a row for each step")
    array = array.reshape(len(array), -1).astype(np.result_type(array, np.float32), copy=False)
    if name not in MATRICES and array.shape[1] != 1:
        raise InputError(f"{name} has {array.shape[1]} numbers in a row; give one for each step")
    return array if name in MATRICES else array[:, 0]


def _check_shapes(log: dict[str, np.ndarray]) -> None:
    rows, columns = log["observations"].shape
    for name in (name for name in log if len(log[name]) != rows):
        raise InputError(
            f"observations has {rows:,} rows and {name} has {len(log[name]):,}; give each array "
            "one row for each step"
        )
    if (other := log.get("next_observations", log["observations"]).shape[1]) != columns:
        raise InputError(f"observations has {columns} columns, but next_observations has {other}")
    dataset.check_size(rows, sum(array[0].size for array in log.values()))


def _ends(log: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Whether each row is its episode's last, and whether the task itself ended it."""
    observations = log["observations"]
    terminated, timed_out = (log.get(name, np.zeros(len(observations))) > 0 for name in FLAGS)
    ended = terminated | timed_out
    if "timeouts" not in log and "next_observations" in log:  # as in D4RL's older files
        ended[:-1] |= (log["next_observations"][:-1] != observations[1:]).any(1)
    ended[-1] = True
    return ended, terminated
