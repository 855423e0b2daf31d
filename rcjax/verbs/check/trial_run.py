"""A task's own functions, run under fixed actions with no policy or coordinates between."""

import dataclasses
import time
from typing import Any

import jax
import numpy as np

from rcjax.core.dynamics import Dynamics
from rcjax.core.fingerprints import as_bits
from rcjax.core.seeds import Seed
from rcjax.core.spaces import Discrete, Space
from rcjax.core.truncation import truncated
from rcjax.engine import host_faults

ENVIRONMENTS, COSTLY_ENVIRONMENTS = 64, 16
MAX_STEPS = 1000


@dataclasses.dataclass(frozen=True)
class Episodes:
    """Time is first and the environment second. `observations` begin with the reset's.

    After an episode has ended, rewards are 0 and observations repeat the first.
    """

    observations: np.ndarray
    rewards: np.ndarray
    counted: np.ndarray
    starts: list[np.ndarray]
    seconds: float

    def equal(self, other: "Episodes", which: Any = slice(None)) -> bool:
        pairs = (self.observations, other.observations), (self.rewards, other.rewards)
        return all(np.allclose(a[:, which], b[:, which], equal_nan=True) for a, b in pairs)


class TrialRun:
    """One compiled program, for any `keys` and `actions` shaped like its own.

    The first half of the environments act at random. One then rests, and the others each keep to
    a corner of the action space.
    """

    def __init__(self, dynamics: Dynamics, params: Any, space: Space, seed: Seed) -> None:
        self.count = count = COSTLY_ENVIRONMENTS if dynamics.costly else ENVIRONMENTS
        self.steps = min(dynamics.horizon, MAX_STEPS)
        self.keys = np.stack([seed.child(index).bits for index in range(count)])
        self.actions = _actions(space, self.steps, count, seed.generator())
        self.random, self._params = slice(count // 2), params

        def episode(bits: Any, actions: jax.Array, params: Any) -> Any:
            def advance(state: Any, inputs: Any) -> Any:
                state, seen, reward, ended = dynamics.step(
                    Seed(bits).step_key(inputs[0]), state, inputs[1], params
                )
                cut = truncated(state)
                return state, (seen, reward, ended if cut is None else ended | cut)

            start, first = dynamics.reset(Seed(bits).start_key(), params)
            _, later = jax.lax.scan(advance, start, (np.arange(self.steps), actions))
            return jax.tree.map(as_bits, start), first, later

        batched = jax.jit(jax.vmap(episode, (0, 1, None), (0, 0, 1)))
        self._program = batched.trace(self.keys, self.actions, params).lower().compile()

    def __call__(self, keys: np.ndarray, actions: np.ndarray) -> Episodes:
        began = time.perf_counter()
        results = host_faults.run(self._program, keys, actions, self._params)
        start, first, later = jax.device_get(results)
        seconds = time.perf_counter() - began
        seen, rewards, terminated = later
        counted = np.cumsum(terminated, 0) == terminated
        seen = np.where(counted.reshape(counted.shape + (1,) * (seen.ndim - 2)), seen, first)
        return Episodes(
            observations=np.concatenate([first[None], seen]),
            rewards=np.where(counted, rewards, 0.0),
            counted=counted,
            starts=[*jax.tree.leaves(start), first],
            seconds=seconds,
        )


def _actions(space: Space, steps: int, count: int, generator: np.random.Generator) -> np.ndarray:
    half = count // 2
    if isinstance(space, Discrete):
        choices = generator.integers(space.n, size=(steps, count))
        choices[:, half:] = np.arange(half) % space.n
        return (space.start + choices).astype(np.int32)
    rest = np.clip(0, space.low, space.high)
    low = np.where(np.isfinite(space.low), space.low, rest - 1)
    high = np.where(np.isfinite(space.high), space.high, rest + 1)
    actions = generator.uniform(low, high, (steps, count, *space.shape))
    actions[:, half:] = np.where(generator.random((half, *space.shape)) < 0.5, low, high)
    actions[:, half] = rest
    return actions.astype(np.float32)
