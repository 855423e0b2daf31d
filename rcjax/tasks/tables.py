"""A finite task as arrays, and the exact return of every policy for it."""

import dataclasses
import functools
import math

import numpy as np

from rcjax.core.fingerprints import digest

MAX_POLICIES = 2**22
# Policies × horizon × the entries of `transition`. This many take some tens of seconds.
MAX_PRODUCTS = 10**11
# The work on one chunk of policies stays in a CPU's cache.
CHUNK_ENTRIES = 2**16


@dataclasses.dataclass(frozen=True, eq=False)
class Tables:
    """A policy is a row with an action for each observation, or that row read as one number."""

    horizon: int
    initial: np.ndarray
    observation: np.ndarray
    transition: np.ndarray
    reward: np.ndarray

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tables) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    @property
    def observations(self) -> int:
        return int(self.observation.max()) + 1

    @property
    def actions(self) -> int:
        return self.reward.shape[1]

    @property
    def policies(self) -> int:
        return self.actions**self.observations

    def too_large(self) -> str | None:
        """Why its policies cannot all be evaluated, if so."""
        if self.policies > MAX_POLICIES:
            return f"has {self.actions}^{self.observations} policies, above {MAX_POLICIES:,}"
        products = self.policies * self.horizon * self.transition.size
        if products > MAX_PRODUCTS:
            return (
                f"has policies × horizon × states² × actions = {products:.1e}, above "
                f"{MAX_PRODUCTS:.0e}"
            )
        return None

    def rows(self, numbers: np.ndarray | np.integer) -> np.ndarray:
        rows = np.empty((*np.shape(numbers), self.observations), np.int16)
        for column, place in enumerate(self._places):
            rows[..., column] = numbers // place % self.actions
        return rows

    def numbers(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self._places

    def ceiling(self) -> float:
        """No policy returns more: this is the best with the state in view, and a clock."""
        return float(self.initial @ self.q_values().max(1))

    def q_values(self) -> np.ndarray:
        """Q* of each state and action at the first step."""
        q_values = self.reward
        for _ in range(self.horizon - 1):
            q_values = self.reward + self.transition @ q_values.max(1)
        return q_values

    @functools.cached_property
    def _digest(self) -> str:
        return digest(dataclasses.astuple(self))

    @property
    def _places(self) -> np.ndarray:
        return self.actions ** np.arange(self.observations)[::-1]


@functools.lru_cache(maxsize=32)  # as many as an order has tasks
def returns(tables: Tables) -> np.ndarray:
    """The expected return of each policy, by its number."""
    states, actions = tables.reward.shape
    pairs = states * actions
    successors = np.ascontiguousarray(tables.transition.reshape(pairs, states).T)

    def evaluate(numbers: np.ndarray) -> np.ndarray:
        chosen = actions * np.arange(states) + tables.rows(numbers)[:, tables.observation]
        rewards = tables.reward.take(chosen)
        chosen += pairs * np.arange(len(numbers))[:, None]
        values = rewards
        for _ in range(tables.horizon - 1):
            values = rewards + (values @ successors).take(chosen)
        return values @ tables.initial

    chunks = min(math.ceil(tables.policies * pairs / CHUNK_ENTRIES), tables.policies)
    return np.concatenate([*map(evaluate, np.array_split(np.arange(tables.policies), chunks))])
