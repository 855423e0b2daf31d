"""Logged steps under D4RL's names, checked and paired into transitions."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rcjax._errors import InputError
from rcjax.representation import dataset
from rcjax.representation.dataset import Dataset

MATRICES = ("observations", "actions", "next_observations")
FLAGS = ("terminals", "timeouts")
NAMES = (*MATRICES, "rewards", *FLAGS)
# Other names that arrays go by. `dones` does not say why an episode ended, so it is no terminal.
ALIASES = {
    "observations": "observations?|obs",
    "actions": "actions?",
    "next_observations": "next_(observations?|obs)|(observations?|obs)_next",
    "rewards": "rewards?",
    "terminals": "terminals?|terminations?|terminated",
    "timeouts": "timeouts?|truncations?|truncated|dones?",
}


def to_dataset(
    arrays: Mapping[str, Any],
    discount: float,
    notes: Sequence[str] = (),
    places: np.ndarray | None = None,
) -> Dataset:
    """A row is an observation, the action taken on it, and the reward and flags that followed.

    `places` has each row's number in the user's file, if they were sorted.
    """
    log = {name: _numbers(name, arrays[name]) for name in NAMES if name in arrays}
    _check_shapes(log)
    ended, terminated, closing = _ends(log)
    for name, array in log.items():
        sound = np.isfinite(array).reshape(len(array), -1).all(1)
        faulty = np.flatnonzero(~(sound | (closing & (name != "observations"))))
        if len(faulty):
            first = (faulty if places is None else places[faulty]).min()
            raise InputError(
                f"{name} is empty, NaN or infinite in {len(faulty):,} rows, first in row {first} "
                "(from 0); remove those episodes, or fill the gaps"
            )

    following, paired = log.get("next_observations"), ~closing
    if following is None:
        following, paired = np.roll(log["observations"], -1, axis=0), ~ended
    values = rewards = log.get("rewards")
    notes = [*notes]
    if rewards is not None:
        values = dataset.returns(np.where(closing, 0.0, rewards), ended, terminated, discount)
        lost, kept = rewards[~paired & ~closing], rewards[paired]
        if len(lost) and len(kept) and not kept.min() <= lost.mean() <= kept.max():
            notes.append(
                "The rewards of the episodes' last rows are unlike the others, and are not fitted, "
                "since those rows have no next observation."
            )
    if np.ndim(arrays["observations"]) > 2:
        notes.append(
            f"Each row's observation has the shape {np.shape(arrays['observations'])[1:]}."
        )
    if ended.mean() > 0.5:
        notes.append("Most rows are episodes of their own, so neighbouring steps may be held out.")
    rows = slice(None) if paired.all() else paired
    return Dataset(
        observations=log["observations"][rows],
        actions=log["actions"][rows],
        next_observations=following[rows],
        episodes=(np.cumsum(ended) - ended)[rows],
        rewards=None if rewards is None else rewards[rows],
        values=None if values is None else values[rows],
        notes=tuple(notes),
    )


def wanted(names: list[str]) -> dict[str, str]:
    """For each of `NAMES` that a file has, the file's own name. D4RL's own are preferred."""
    found = {}
    for name, pattern in ALIASES.items():
        matches = [own for own in names if re.fullmatch(pattern, own.lower())]
        if matches:
            found[name] = min(matches, key=lambda own: (own.lower() != name, "done" in own.lower()))
        elif name in MATRICES[:2]:
            raise InputError(
                f"there is no array {name!r}, only {', '.join(names[:20]) or 'none'}; name the "
                f"arrays as D4RL does: {', '.join(NAMES)}"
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


def _ends(log: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whether each row is its episode's last, whether the task ended it, and whether it is closing.

    A closing row has the final observation, and no action. The flags may be on the row before it.
    """
    observations = log["observations"]
    terminated, timed_out = (log.get(name, np.zeros(len(observations))) > 0 for name in FLAGS)
    ended = terminated | timed_out
    if "timeouts" not in log and "next_observations" in log:  # as in D4RL's older files
        ended[:-1] |= ~np.isclose(log["next_observations"][:-1], observations[1:], 1e-6, 0).all(1)
    ended[-1] = True
    closing = np.isnan(log["actions"]).all(1) & (ended | np.roll(ended, 1))
    closing[0] = False
    before = np.flatnonzero(closing) - 1
    terminated[closing] |= terminated[before]
    ended[before], ended[closing] = False, True
    return ended, terminated, closing
