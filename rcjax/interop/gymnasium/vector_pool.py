"""A pool that steps a whole batch in the environment's own vector implementation.

That has no way to seed or to step one episode alone. So each episode starts in a plain copy, and
its `state` is handed to the batch for a step and taken back.
"""

import functools
from typing import Any

import gymnasium
import numpy as np

from rcjax.interop.gymnasium import pool, time_limits
from rcjax.interop.gymnasium.pool import Pool

# A state is dropped once between one and two times as many have come after it.
KEPT = 2**15


def fits(environment: Any) -> bool:
    """Only of Gymnasium's own: another's two implementations may differ where no sample goes."""
    vector = str(environment.spec and environment.spec.vector_entry_point)
    state = getattr(environment.unwrapped, "state", None)
    return vector.startswith("gymnasium.") and isinstance(state, np.ndarray)


class VectorPool(Pool):
    def __init__(self, environment: gymnasium.Env, limit: time_limits.Limit) -> None:
        super().__init__(iter([environment]), limit)
        self._plain: Any = environment.unwrapped
        self._batch = functools.cache(self._new_batch)
        self._states: dict[int, np.ndarray] = {}
        self._older: dict[int, np.ndarray] = {}

    def _new_batch(self, size: int) -> Any:
        spec = self._plain.spec
        batch = gymnasium.make_vec(spec.id, size, "vector_entry_point", **spec.kwargs)
        batch.reset(seed=0)
        return batch

    def _reset(self, seeds: list[int], trails: np.ndarray, seen: np.ndarray) -> np.ndarray:
        for row, (seed, trail) in enumerate(zip(seeds, trails.tolist(), strict=True)):
            seen[row] = self._plain.reset(seed=seed)[0]
            self._states[trail] = self._plain.state
        return trails

    def _step(
        self, rows: np.ndarray, trails: list[int], following: list[int], histories: Any, seen: Any
    ) -> tuple[Any, Any]:
        if len(self._states) > KEPT:
            self._states, self._older = {}, self._states
        states: list[Any] = [*map(self._states.get, trails)]
        for row in (row for row, state in enumerate(states) if state is None):
            states[row] = self._older.get(trails[row])
            if states[row] is None:
                if histories is None and rows[row, pool.ELAPSED]:
                    return 0.0, pool.MISSING
                self._free.append(self._replayed(rows, row, histories))
                states[row] = self._plain.state
        count = len(rows)
        padded = np.arange(1 << (count - 1).bit_length()) % count
        batch = self._batch(len(padded))
        batch.state = np.concatenate(states).reshape(count, -1).T[:, padded]
        batch.prev_done[:] = False  # or it would reset them
        actions = rows[padded, pool.ACTION].view(np.float32).astype(np.int64)
        observations, rewards, terminated, _, _ = batch.step(actions)
        seen[:] = observations[:count]
        self._states.update(zip(following, batch.state.T, strict=False))
        last = rows[:, pool.ELAPSED] + 1 >= self.limit.horizon
        return rewards[:count], np.where(terminated[:count], pool.TERMINATED, last * pool.TRUNCATED)
