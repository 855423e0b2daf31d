"""Sample episodes under fixed actions: in a plain loop, and side by side in a pool.

An episode's record has a row for its reset and each step: reward, status and observation.
"""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from rcjax.interop.gymnasium import pool, spaces

SIDE_BY_SIDE = 4


class Sample(NamedTuple):
    """Its seed gives the actions too."""

    seed: int
    steps: int

    def played(self, environment: gymnasium.Env, horizon: int) -> np.ndarray:
        """The loop that its user would write."""
        see = spaces.observations(environment.observation_space)[1]
        rows = [np.r_[0, pool.GOING, np.ravel(see(environment.reset(seed=self.seed)[0]))]]
        for action in spaces.random_actions(environment.action_space, *self)[1]:
            seen, reward, terminated, truncated, _ = environment.step(action)
            over = pool.TRUNCATED if truncated or len(rows) == horizon else pool.GOING
            status = pool.TERMINATED if terminated else over
            rows.append(np.concatenate([np.asarray(reward).ravel(), [status], np.ravel(see(seen))]))
            if status != pool.GOING:
                break
        return np.array(rows, np.float32)


class Beside(gymnasium.Wrapper):
    """After each of its resets and steps, another copy takes several, in another episode."""

    def __init__(self, environment: gymnasium.Env, other: gymnasium.Env) -> None:
        super().__init__(environment)
        self._other = other

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        answer: Any = copy.deepcopy(self.env.reset(seed=seed)[0]), {}
        self._other.reset(seed=seed + 1)
        self._disturb()
        return answer

    def step(self, action: Any) -> Any:
        answer: Any = *copy.deepcopy(self.env.step(action)[:4]), {}
        self._disturb()
        return answer

    def _disturb(self) -> None:
        for action in spaces.random_actions(self.action_space, 0, 2 * SIDE_BY_SIDE)[1]:
            if any(self._other.step(action)[2:4]):
                self._other.reset(seed=0)


def interleaved(
    live: pool.Pool, space: gymnasium.Space, samples: Sequence[Sample]
) -> list[np.ndarray]:
    """As a run plays them, in an environment with this action space."""
    records: list[list[np.ndarray]] = [[] for _ in samples]
    actions = [spaces.random_actions(space, *each)[0].reshape(each.steps, -1) for each in samples]
    rows = np.zeros((len(samples), pool.ACTION + actions[0].shape[1]), np.uint32)
    rows[:, pool.TRAIL] = rows[:, pool.SEED] = [each.seed for each in samples]
    for first in range(0, len(samples), SIDE_BY_SIDE):
        due, elapsed = [*range(len(samples))[first : first + SIDE_BY_SIDE]], 0
        rows[due, pool.KIND] = pool.RESET
        while due:
            answers = live(rows[due])
            rows[due, : pool.SEED] = answers[:, : pool.REWARD]
            for index, answer in zip(due, answers.view(np.float32), strict=True):
                records[index].append(answer[pool.REWARD :])
            due = [i for i in due if records[i][-1][1] == pool.GOING and elapsed < len(actions[i])]
            for index in due:
                rows[index, pool.ELAPSED : pool.ACTION] = elapsed, pool.STEP
                rows[index, pool.ACTION :] = actions[index][elapsed].view(np.uint32)
            elapsed += 1
    return [*map(np.array, records)]


def first_unequal(firsts: Sequence[np.ndarray], seconds: Sequence[np.ndarray]) -> int | None:
    pairs = enumerate(zip(firsts, seconds, strict=True))
    return next((index for index, (a, b) in pairs if not equal(a, b)), None)


def equal(first: np.ndarray, second: np.ndarray) -> bool:
    return np.array_equal(first, second, equal_nan=True)
