"""Messages among a run's processes, through the key-value store of JAX's coordinator.

JAX's collectives would not do: Gloo gives up on a process that is 30 seconds late for the first,
or 30 minutes for another, and a process that waits in one can neither save nor hear a signal.
"""

import contextlib
import itertools
import os
import time
from collections.abc import Callable
from typing import Any

import jax
from jax._src import distributed  # JAX has no public name for the store; orbax gets it here too

from rcjax._errors import summarise

# Longer messages are cut into parcels of this size.
PARCEL = 2**21
SHORTEST_PAUSE, LONGEST_PAUSE = 0.001, 0.25

_numbers = itertools.count()


class Deserted(ConnectionError):
    def __init__(self, what: str) -> None:
        super().__init__(f"{what}; repeat the command to resume")


class Exchange:
    """Every process makes its exchanges in the same order, and gathers equally often in each."""

    def __init__(self, rank: int, count: int) -> None:
        self._rank, self._count = rank, count
        self._store: Any = distributed.global_state.client
        self._root, self._round = f"rcjax/{next(_numbers)}", 0

    def gather(self, message: bytes, meanwhile: Callable[[], None]) -> list[bytes]:
        """Each process's message, however long the slowest takes."""
        before, self._round = f"{self._root}/{self._round}", self._round + 1
        now = f"{self._root}/{self._round}"
        try:
            for start in range(0, len(message), PARCEL):
                parcel = message[start : start + PARCEL]
                self._store.key_value_set_bytes(f"{now}/{self._rank}/{start}", parcel)
            self._store.key_value_set_bytes(f"{now}/lengths/{self._rank}", b"%d" % len(message))
            lengths = self._wait(f"{now}/lengths", meanwhile)
            if self._rank == 0:  # all have come this far, so all have read the round before
                self._store.key_value_delete(before)
            return [
                message if sender == self._rank else self._read(f"{now}/{sender}", int(length))
                for sender, length in sorted(lengths.items())
            ]
        except jax.errors.JaxRuntimeError as error:
            raise Deserted(f"process 0 cannot be reached ({summarise(error)})") from error

    def leave(self, cause: str) -> None:
        """Tell those that wait for this process, now or later, that it will not come."""
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            self._store.key_value_set_bytes(f"{self._root}/left/{self._rank}", os.fsencode(cause))

    def _wait(self, folder: str, meanwhile: Callable[[], None]) -> dict[int, bytes]:
        pause = SHORTEST_PAUSE
        while True:
            left = self._posted(f"{self._root}/left")  # read first, since one may post and leave
            posted = self._posted(folder)
            if len(posted) == self._count:
                return posted
            meanwhile()
            if left:
                rank = min(left)
                raise Deserted(f"process {rank} has stopped ({os.fsdecode(left[rank])})")
            time.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    def _posted(self, folder: str) -> dict[int, bytes]:
        entries = self._store.key_value_dir_get_bytes(folder)
        return {int(key.rpartition("/")[2]): value for key, value in entries}

    def _read(self, folder: str, length: int) -> bytes:
        keys = (f"{folder}/{start}" for start in range(0, length, PARCEL))
        return b"".join(map(self._store.key_value_try_get_bytes, keys))
