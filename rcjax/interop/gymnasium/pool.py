"""Live environments behind a pure step.

An episode is its seed and its actions so far, and is known by a hash of them, its trail. Its
environment waits here under that trail. One that is missing, as after a resume, is played again.
"""

import itertools
import math
import secrets
import threading
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np

from rcjax._errors import InputError
from rcjax.core.spaces import Discrete
from rcjax.interop.gymnasium import spaces, time_limits

# The 32-bit columns of a question, which its action follows. The trail takes two.
TRAIL, SEED, ELAPSED, KIND, ACTION = 0, 2, 3, 4, 5
IDLE, RESET, STEP = range(3)
# Those of an answer, which begins with the trail too. The rest are floats.
REWARD, STATUS, OBSERVATION = 2, 3, 4
GOING, TERMINATED, TRUNCATED, MISSING = range(4)
# An episode that so many calls pass over has been left, and its environment is used again.
PATIENCE = 512
RESETS_PER_INSPECTION = 251  # a prime, so that it falls on every place in a batch
_NUMBERS = {float, int, np.float32, np.float64}


class Pool:
    """Of one kind of environment. A discrete action is a place in its action space, from 0.

    Args:
        starts_repeat: whether a seed always gives the same start.
        inspect: is shown an environment between episodes now and then, and may raise.
    """

    def __init__(
        self,
        copies: Iterator[gymnasium.Env],
        limit: time_limits.Limit,
        starts_repeat: bool = True,
        inspect: Callable[[gymnasium.Env], None] = lambda environment: None,
    ) -> None:
        self._copies, self._starts_repeat, self._inspect = copies, starts_repeat, inspect
        self.limit, self._free = limit, [next(copies)]
        self.observations, self._seen = spaces.observations(self._free[0].observation_space)
        self.entries = spaces.entries(self._free[0].observation_space)
        self.choices = spaces.choices(self._free[0].action_space)
        self.actions, self._elements = spaces.actions(self._free[0].action_space)
        self.width = OBSERVATION + math.prod(self.observations.shape)
        # The call that left a trail, and then its environments, of which any will do.
        self._waiting: dict[int, list[Any]] = {}
        self._calls, self._resets, self._lock = 0, 0, threading.Lock()

    def __call__(self, rows: np.ndarray, histories: np.ndarray | None = None) -> np.ndarray:
        """An answer for each row; all are of one kind. Without `histories`, some may be MISSING."""
        answers = np.zeros((len(rows), self.width), np.uint32)
        rows, floats = np.ascontiguousarray(rows), answers.view(np.float32)
        seen = floats[:, OBSERVATION:].reshape(len(rows), *self.observations.shape)
        trails = rows[:, :SEED].copy().view(np.uint64)[:, 0]
        with self._lock:
            self._calls += 1
            if rows[0, KIND] == RESET:
                following = self._reset(rows[:, SEED].tolist(), trails, seen)
            else:
                following = _hashes(rows)
                pairs = trails.tolist(), following.tolist()
                floats[:, REWARD], floats[:, STATUS] = self._step(rows, *pairs, histories, seen)
        answers[:, :REWARD] = following[:, None].view(np.uint32)
        return answers

    def _reset(self, seeds: list[int], trails: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """Most starts are never used, so an environment waits only with one that cannot recur."""
        for row, seed in enumerate(seeds):
            environment = self._spare()
            seen[row] = self._seen(environment.reset(seed=seed)[0])
            if self._starts_repeat:
                self._free.append(environment)
            else:
                trails[row] = trail = secrets.randbits(64)
                self._waiting[trail] = [self._calls, environment]
        return trails

    def _step(
        self, rows: np.ndarray, trails: list[int], following: list[int], histories: Any, seen: Any
    ) -> tuple[Any, Any]:
        waiting, calls = self._waiting, self._calls
        see = None if self._seen is spaces.unchanged else self._seen
        actions, last = rows[:, ACTION:].view(np.float32), self.limit.horizon - 1
        rewards: list[Any] = [np.nan] * len(rows)
        statuses = [GOING] * len(rows)
        chosen = self._elements(actions.reshape(len(rows), *self.actions.shape))
        due: Any = zip(itertools.count(), trails, following, chosen, rows[:, ELAPSED].tolist())
        # NaN would make many environments raise; it marks its own episode instead.
        if not np.isfinite(actions).all():
            sound: Any = np.isfinite(actions).all(1)
            due = itertools.compress(due, sound)
            statuses = np.where(sound, GOING, TERMINATED).tolist()
        # This loop is all that rcjax adds to each step, so it makes and looks up little.
        for row, trail, later, action, elapsed in due:
            alike = waiting.pop(trail, None)
            if alike is None:
                if elapsed and histories is None:
                    statuses[row] = MISSING
                    continue
                alike = [calls, self._replayed(rows, row, histories)]
            elif len(alike) > 2:
                waiting[trail], alike = alike[:-1], [calls, alike[-1]]

            observation, rewards[row], terminated, truncated, _ = alike[1].step(action)
            seen[row] = see(observation) if see else observation
            if terminated or truncated or elapsed >= last:
                statuses[row] = TERMINATED if terminated else TRUNCATED
                self._free.append(alike[1])
                if self.limit.inferred and not (terminated or truncated):
                    raise InputError(
                        f"an episode goes on past the {last + 1:,} steps that rcjax took for its "
                        f"time limit; {time_limits.CURE}"
                    )
            elif later in waiting:
                waiting[later].append(alike[1])
            else:
                alike[0], waiting[later] = calls, alike
        if not _NUMBERS.issuperset(map(type, rewards)):
            rewards = [np.asarray(each).item() for each in rewards]
        return rewards, statuses

    def _replayed(self, rows: np.ndarray, row: int, histories: Any) -> gymnasium.Env:
        environment, elapsed = self._spare(), rows[row, ELAPSED]
        environment.reset(seed=int(rows[row, SEED]))
        for action in self._elements(histories[row, :elapsed]) if elapsed else ():
            environment.step(action)
        return environment

    def _spare(self) -> gymnasium.Env:
        if not self._free and self._waiting:
            trail, oldest = next(iter(self._waiting.items()))
            if self._calls - oldest[0] > PATIENCE:
                self._free += self._waiting.pop(trail)[1:]
        environment = self._free.pop() if self._free else next(self._copies)
        self._resets += 1
        if self._resets % RESETS_PER_INSPECTION == 0:
            self._inspect(environment)
        return environment

    def history(self) -> tuple[tuple[int, ...], Any]:
        """The shape and the type of an episode's actions."""
        dtype = np.int16 if isinstance(self.actions, Discrete) else np.float32
        return (self.limit.horizon, *self.actions.shape), dtype


def _hashes(rows: np.ndarray) -> np.ndarray:
    """64 bits for each row: SplitMix64's scramble of each entry with its column, summed."""
    mixed = rows + (np.arange(1, 1 + rows.shape[1], dtype=np.uint64) << 32)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> shift)) * np.uint64(factor)
    return (mixed ^ (mixed >> 31)).sum(1)
