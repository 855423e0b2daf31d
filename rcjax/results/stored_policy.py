"""A policy as plain arrays in `policy.npz`, with a description for its run's JSON."""

import dataclasses
from pathlib import Path
from typing import Any, Self

import numpy as np

from rcjax._errors import InputError
from rcjax.results import codec, files, folder, migration


@dataclasses.dataclass(frozen=True)
class StoredPolicy:
    description: dict[str, Any]
    arrays: dict[str, np.ndarray]

    @classmethod
    def of_many(cls, members: dict[str, Self]) -> Self:
        arrays = {f"{key}/{k}": v for key, each in members.items() for k, v in each.arrays.items()}
        return cls({key: each.description for key, each in members.items()}, arrays)

    def member(self, key: str) -> Self:
        return type(self)(self.description[key], self.within(f"{key}/"))

    def at(self, *place: int) -> Self:
        """Of a table. An axis of length 1 stands for the same array in every place."""
        arrays = {
            name: array[tuple(i % n for i, n in zip(place, array.shape, strict=False))]
            for name, array in self.arrays.items()
        }
        return type(self)(self.description, arrays)

    def within(self, prefix: str) -> dict[str, np.ndarray]:
        return {k.removeprefix(prefix): v for k, v in self.arrays.items() if k.startswith(prefix)}


class Keeping:
    """A result that serves as a policy. If that is `_adapted`, it has an encoder and a decoder."""

    _policy: StoredPolicy | None
    _adapted = True

    def _kept(self) -> StoredPolicy:
        if self._policy is None:
            raise InputError("this run found no policy to keep; its summary says why")
        return self._policy


def _write(place: Path, policy: StoredPolicy) -> dict[str, Any]:
    files.write_arrays(place / folder.POLICY, policy.arrays)
    return policy.description


def _read(place: Path, description: dict[str, Any]) -> StoredPolicy:
    arrays = files.read_arrays(place / folder.POLICY)
    if migration.AS_VECTORS in description:
        return StoredPolicy(*migration.solvers(description[migration.AS_VECTORS], arrays))
    return StoredPolicy(description, arrays)


IN_NPZ = codec.Part(_write, _read)
