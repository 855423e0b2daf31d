"""Logged steps under D4RL's names, checked and paired into transitions."""

import dataclasses
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from rcjax._errors import InputError
from rcjax.representation import dataset
from rcjax.representation.dataset import Dataset
from rcjax.representation.logs import pairing

MATRICES = ("observations", "actions", "next_observations")
FLAGS = ("terminals", "timeouts")
NAMES = (*MATRICES, "rewards", *FLAGS)
# A message lists so many names, with so many characters of each.
LISTED, NAME_LENGTH = 30, 60


@dataclasses.dataclass(frozen=True)
class Log:
    """A row is an observation, the action taken on it, and the reward and flags that followed.

    Attributes:
        places: each row's number in the user's file, if that is not its number here.
        place: how a message puts such a number.
    """

    arrays: Mapping[str, Any]
    notes: Sequence[str] = ()
    places: np.ndarray | None = None
    place: str = "row {} (from 0)"

    def first(self, rows: np.ndarray) -> str:
        """Where the user finds the earliest of these rows."""
        return self.place.format((rows if self.places is None else self.places[rows]).min())


def to_dataset(source: Log, discount: float) -> Dataset:
    log = {name: numbers(name, source.arrays[name]) for name in NAMES if name in source.arrays}
    check_shapes(log)
    ended, terminated, closing = _ends(log)
    for name, array in log.items():
        sound = np.isfinite(array).reshape(len(array), -1).all(1)
        faulty = np.flatnonzero(~(sound | (closing & (name != "observations"))))
        if len(faulty):
            raise InputError(
                f"{name} is empty, NaN or infinite in {len(faulty):,} rows, first in "
                f"{source.first(faulty)}; remove those episodes, or fill the gaps"
            )

    following, paired = log.get("next_observations"), ~closing
    if following is None:
        following, paired = np.roll(log["observations"], -1, axis=0), ~ended
    _refuse_mixed(source, log, ended)
    notes = [*source.notes]
    values = rewards = log.get("rewards")
    if rewards is not None:
        values = dataset.returns(np.where(closing, 0.0, rewards), ended, terminated, discount)
        lost, kept = rewards[~paired & ~closing], rewards[paired]
        if len(lost) and len(kept) and not kept.min() <= lost.mean() <= kept.max():
            notes.append(
                "The rewards of the episodes' last rows are unlike the others, and are not fitted, "
                "since those rows have no next observation."
            )
    if ended.mean() > 0.5:
        notes.append("Most rows are episodes of their own, so neighbouring steps may be held out.")
    rows = slice(None) if paired.all() else paired
    data = Dataset(
        observations=log["observations"][rows],
        actions=log["actions"][rows],
        next_observations=following[rows],
        episodes=(np.cumsum(ended) - ended)[rows],
        rewards=None if rewards is None else rewards[rows],
        values=None if values is None else values[rows],
    )
    suspects = pairing.suspected_resets(data)
    runs_on = continues(data.next_observations, data.observations)
    certain = pairing.automatic_resets(data, suspects, runs_on)
    if len(jumps := np.flatnonzero(paired)[suspects | certain]):
        at_ends = (ended | np.roll(~paired, -1))[jumps].sum()
        notes.append(
            f"{len(jumps):,} steps look like resets, first in {source.first(jumps)}: the "
            f"observation jumps far more than in other steps. {at_ends:,} of them end an episode. "
            + (
                f"{certain.sum():,} join two episodes, as automatic resets do, and are left out."
                if certain.any()
                else "If they are resets, the model's error is too high: flag each episode's end "
                "on its last action, and log the next observation before the reset."
            )
        )
    rows = ~certain if certain.any() else slice(None)
    arrays = {name: each[rows] for name, each in vars(data).items() if isinstance(each, np.ndarray)}
    return dataclasses.replace(data, notes=tuple(notes), **arrays)


def _refuse_mixed(source: Log, log: dict[str, np.ndarray], ended: np.ndarray) -> None:
    seen, doubtful = log["observations"], ~ended
    if "next_observations" in log:
        doubtful[:-1] &= ~continues(log["next_observations"], seen)
    places = np.arange(len(seen)) if source.places is None else source.places
    if count := pairing.mispaired(seen, log["actions"], places, doubtful):
        raise InputError(
            f"each row continues the one {count:,} rows before it, and not its episode's last, as "
            "if parallel environments took turns; give each row's environment in a column or an "
            "array called env, or name both in --episode-columns, the environment first"
        )


def listed(names: Iterable[str]) -> str:
    """For a message of one line, whatever the file holds."""
    names = [*names]
    shown = (name if name.isprintable() else repr(name) for name in names[:LISTED])
    text = ", ".join(name[:NAME_LENGTH] for name in shown)
    return f"{text}, …" if len(names) > LISTED else text


def numbered(name: str) -> list[int | str]:
    """A key that sorts demo_2 before demo_10."""
    parts = re.split("([0-9]+)", name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def is_picture(row: tuple[int, ...]) -> bool:
    """Whether rows of this shape are a grid too large to be fitted beside the next row's."""
    return len(row) > 1 and 2 * math.prod(row) > dataset.MAX_COLUMNS


def continues(next_observations: np.ndarray, observations: np.ndarray) -> np.ndarray:
    """Whether each row but the last leads to the following one."""
    return np.isclose(next_observations[:-1], observations[1:], 1e-6, 0).all(1)


def numbers(name: str, value: Any) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf" or array.ndim == 0 or array.size == 0:
        raise InputError(f"{name} must be an array of numbers with a row for each step")
    array = array.reshape(len(array), -1).astype(np.result_type(array, np.float32), copy=False)
    if name not in MATRICES and array.shape[1] != 1:
        raise InputError(f"{name} has {array.shape[1]} numbers in a row; give one for each step")
    return array if name in MATRICES else array[:, 0]


def check_shapes(log: dict[str, np.ndarray]) -> None:
    rows, columns = log["observations"].shape
    if name := next((name for name in log if len(log[name]) != rows), None):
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
        ended[:-1] |= ~continues(log["next_observations"], observations)
    ended[-1] = True
    closing = np.isnan(log["actions"]).all(1) & (ended | np.roll(ended, 1))
    closing[0] = False
    before = np.flatnonzero(closing) - 1
    terminated[closing] |= terminated[before]
    ended[before], ended[closing] = False, True
    return ended, terminated, closing
