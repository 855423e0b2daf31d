"""Function spaces between finite sets, and the best that each can do as the encoders H.

A map is a row of images. `acting` is a batch of rows g∘π₂, from task 2's observations to task 1's
actions. An encoder's job is to turn such a row into a good policy for task 1.
"""

import dataclasses
import functools
import itertools
import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rcjax._errors import InputError, suggest
from rcjax.tasks import tables
from rcjax.tasks.tables import Tables

NAMES = ("identity", "permutation", "any")


@dataclasses.dataclass(frozen=True)
class Listed:
    name: str
    maps: Sequence[Sequence[int]]

    @property
    def size(self) -> int:
        return len(self.maps)

    def members(self) -> Iterable[Sequence[int]]:
        return self.maps

    def effort(self, task2: Tables) -> int:
        """At most how many rows are looked up for one decoder."""
        return task2.policies * self.size

    def kinds(self, policies: np.ndarray) -> np.ndarray:
        """Equal rows for policies that these encoders can turn into the same ones."""
        return policies

    def best(self, task1: Tables, acting: np.ndarray) -> np.ndarray:
        """For each row, the number of the best policy that an encoder makes of it."""
        values = tables.returns(task1)
        found = (task1.numbers(acting[:, list(encoder)]) for encoder in self.maps)
        return functools.reduce(lambda a, b: np.where(values[b] > values[a], b, a), found)

    def turning(self, acting: np.ndarray, policy: np.ndarray) -> Sequence[int]:
        """A member that turns this one row into that policy."""
        return next(each for each in self.maps if (acting[list(each)] == policy).all())


@dataclasses.dataclass(frozen=True)
class Permutations:
    """They can rearrange a row at will, so only how often it holds each action matters."""

    count: int
    name = "permutation"

    @property
    def size(self) -> int:
        return math.factorial(self.count)

    def members(self) -> Iterable[Sequence[int]]:
        return itertools.permutations(range(self.count))

    def effort(self, task2: Tables) -> int:
        return math.comb(task2.observations + task2.actions - 1, task2.observations)

    def kinds(self, policies: np.ndarray) -> np.ndarray:
        return np.sort(policies)

    def best(self, task1: Tables, acting: np.ndarray) -> np.ndarray:
        return _best_rearrangements(task1)[task1.numbers(np.sort(acting))]

    def turning(self, acting: np.ndarray, policy: np.ndarray) -> Sequence[int]:
        return acting.argsort()[policy.argsort().argsort()].tolist()


@dataclasses.dataclass(frozen=True)
class AllMaps:
    """They can call for any action in a row, so only the set of its actions matters."""

    source: int
    target: int
    name = "any"

    @property
    def size(self) -> int:
        return self.target**self.source

    def members(self) -> Iterable[Sequence[int]]:
        return itertools.product(range(self.target), repeat=self.source)

    def effort(self, task2: Tables) -> int:
        sets = sum(math.comb(task2.actions, k + 1) for k in range(task2.observations))
        return sets * min(task2.actions, task2.observations) ** self.source

    def kinds(self, policies: np.ndarray) -> np.ndarray:
        ordered = np.sort(policies)
        return np.sort(np.where(np.diff(ordered, prepend=-1) > 0, ordered, ordered[:, :1]))

    def best(self, task1: Tables, acting: np.ndarray) -> np.ndarray:
        return np.array([_best_within(task1, np.unique(row)) for row in acting])

    def turning(self, acting: np.ndarray, policy: np.ndarray) -> Sequence[int]:
        return (policy[:, None] == acting).argmax(1).tolist()


FiniteSpace = Listed | Permutations | AllMaps


def parse(role: str, space: Any, source: int, target: int) -> FiniteSpace:
    """A name, or a list of maps, from `source` elements to `target`."""
    if not isinstance(space, str):
        return _listed(role, space, source, target)
    name = space.strip().lower()
    if name.startswith("["):
        try:
            maps = json.loads(name)
        except (ValueError, RecursionError):
            maps = None
        return _listed(role, maps, source, target)
    if "history" in name or name.startswith("gru"):
        raise InputError(
            f"the exact method allows no memory, so the {role} cannot be {space}; use compare"
        )
    if name not in NAMES:
        raise InputError(
            f"unknown {role} space {space!r}; {suggest(name, NAMES)}, or list the maps"
        )
    if name == "any":
        return AllMaps(source, target)
    if source != target:
        raise InputError(
            f"the {name} {role} needs sets of one size, not {source} and {target}; use any"
        )
    return Listed(name, [range(source)]) if name == "identity" else Permutations(source)


def _listed(role: str, maps: Any, source: int, target: int) -> Listed:
    advice = f"list maps such as {[[0] * min(source, 8)]}, each with {source} of 0 to {target - 1}"
    try:
        array = np.array(maps)
    except ValueError as error:
        raise InputError(f"the {role}s have unequal lengths; {advice}") from error
    if array.dtype.kind not in "iu" or array.shape[1:] != (source,) or not array.size:
        raise InputError(f"cannot read the {role}s; {advice}")
    if (strays := (array < 0) | (array >= target)).any():
        row, column = np.argwhere(strays)[0]
        raise InputError(f"{role} {row} takes {column} to {array[row, column]}; {advice}")
    return Listed(json.dumps(array.tolist()), array.tolist())


@functools.lru_cache(maxsize=1)
def _best_rearrangements(task: Tables) -> np.ndarray:
    """At the number of each sorted row, that of the best policy with the same actions."""
    falling = np.argsort(-tables.returns(task), kind="stable")
    kinds, first = np.unique(task.numbers(np.sort(task.rows(falling))), return_index=True)
    best = np.zeros(task.policies, int)
    best[kinds] = falling[first]
    return best


def _best_within(task: Tables, actions: np.ndarray) -> int:
    numbers = np.zeros(1, int)
    for _ in range(task.observations):
        numbers = (task.actions * numbers[:, None] + actions).ravel()
    return numbers[tables.returns(task)[numbers].argmax()]
