"""A task as learners see it: a pytree that steps a batch, in the networks' coordinates."""

import dataclasses
from typing import Any, Self

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from rcjax.core.dynamics import Dynamics, separate
from rcjax.core.networks import coordinates
from rcjax.core.networks.coordinates import Coordinates, OneHot, Standardised
from rcjax.core.seeds import fold, split
from rcjax.core.task import Task
from rcjax.core.truncation import truncated

MAX_DISCOUNT = 0.99
# Critics look past the time limit. More episodes ahead would make their values large and slow to
# learn; fewer would slight the end of an episode, which scores count in full.
EPISODES_AHEAD = 5
# Rewards are scaled so that a critic's targets are of about this size.
TYPICAL_VALUE = 2.0
# An observation may pass its bounds by this much, and by this share of them.
ROUNDING = 1e-4


class Environment(struct.PyTreeNode):
    """Everything but `dynamics` is traced, so a family of tasks runs side by side in one program.

    `threshold` is NaN until an expert has calibrated it. `discount` and `reward_scale` serve
    training only: scores are undiscounted sums of the task's own rewards. If it is `strict`, an
    observation outside the observation space has NaN features, and otherwise those of the nearest
    element.
    """

    dynamics: Dynamics = struct.field(pytree_node=False)
    params: Any
    observations: Coordinates
    actions: Coordinates
    threshold: float
    floor: float
    reward_floor: float
    discount: float
    reward_scale: float = 1.0
    strict: bool = struct.field(pytree_node=False, default=False)

    @classmethod
    def of(cls, task: Task, known: dict[Any, Dynamics] | None = None) -> Self:
        """Checks the task, and compiles nothing. `survey` then fits the units to it."""
        dynamics, params = separate(task, known)
        return cls(
            dynamics=dynamics,
            params=params,
            observations=coordinates.unscaled(task.observation_space),
            actions=coordinates.from_bounds(task.action_space),
            threshold=np.nan if task.threshold is None else task.threshold,
            floor=float(task.floor),
            reward_floor=-np.inf if task.reward_floor is None else task.reward_floor,
            discount=min(MAX_DISCOUNT, 1 - 1 / (EPISODES_AHEAD * task.horizon)),
        )

    @property
    def one_per_device(self) -> bool:
        """The engine asks this of every cell that holds the task."""
        return self.dynamics.one_per_device

    @property
    def typical_reward(self) -> float:
        """The size of a step's reward, once `reward_scale` has been fitted and applied."""
        return TYPICAL_VALUE * max(1 - MAX_DISCOUNT, 1 / self.dynamics.horizon)

    def reset(self, key: jax.Array, count: int, repeats: int = 1) -> tuple[Any, jax.Array]:
        """Each `repeats` neighbours in the batch meet the same chance, here and in `step`."""
        reset = jax.vmap(self.dynamics.reset, in_axes=(0, None), out_axes=-1)
        states, observations = reset(fold(key, np.arange(count) // repeats), self.params)
        features = self._features(observations)
        chex.assert_shape(features, (self.observations.size, count))
        return states, features

    def step(
        self, key: jax.Array, states: Any, actions: jax.Array, repeats: int = 1
    ) -> tuple[Any, jax.Array, jax.Array, jax.Array]:
        chex.assert_shape(actions, (self.actions.size, None))
        step = jax.vmap(self.dynamics.step, in_axes=(0, -1, -1, None), out_axes=-1)
        keys = fold(key, np.arange(actions.shape[-1]) // repeats)
        states, observations, rewards, terminated = step(
            keys, states, self.actions.elements(actions), self.params
        )
        chex.assert_shape([rewards, terminated], actions.shape[1:])
        return states, self._features(observations), rewards, terminated

    def _features(self, observations: jax.Array) -> jax.Array:
        space = self.observations
        features = space.features(observations)
        if self.strict and isinstance(space, OneHot):
            return jnp.where(features.any(0), features, jnp.nan)
        if self.strict and isinstance(space, Standardised) and space.bounded:
            flat = observations.reshape(space.size, -1)
            inside = jnp.isclose(flat, jnp.clip(flat, space.low, space.high), ROUNDING, ROUNDING)
            return jnp.where(inside.all(0), features, jnp.nan)
        return features

    def held(self, steps: int) -> Self:
        """The task whose one step repeats an action for so many of these, and sums the rewards."""
        if steps == 1:
            return self
        single = self.dynamics

        def step(key: jax.Array, state: Any, action: jax.Array, params: Any) -> Any:
            def repeat(now: Any, key: jax.Array) -> tuple[Any, None]:
                state, _, earned, terminated = now
                over = terminated | truncated(state) if single.truncates else terminated
                state, observation, reward, terminated = single.step(key, state, action, params)
                later = state, observation, earned + reward, terminated
                return jax.tree.map(lambda old, new: jnp.where(over, old, new), now, later), None

            shapes = jax.eval_shape(single.step, key, state, action, params)
            start = state, *map(jnp.zeros_like, shapes[1:])
            return jax.lax.scan(repeat, start, split(key, steps))[0]

        fingerprint = f"{single.fingerprint} held for {steps}"
        dynamics = dataclasses.replace(
            single, fingerprint=fingerprint, horizon=single.horizon // steps, step=step
        )
        return self.replace(dynamics=dynamics, reward_floor=steps * self.reward_floor)

    def measured(self) -> Self:
        """With metrics, its state becomes a pair: the task's own, and the last step's metrics."""
        plain = self.dynamics
        if not plain.metrics:
            return self

        def reset(key: jax.Array, params: Any) -> Any:
            state, observation = plain.reset(key, params)
            return (state, jnp.zeros(len(plain.metrics))), observation

        def step(key: jax.Array, state: Any, action: jax.Array, params: Any) -> Any:
            state, *outcome, metrics = plain.measure(key, state[0], action, params)
            return (state, jnp.stack([*metrics.values()])), *outcome

        return self.replace(dynamics=dataclasses.replace(plain.measuring(), reset=reset, step=step))

    def normalised(self, mean_return: Any) -> Any:
        """0 at the floor and 1 at the threshold, unclipped."""
        return (mean_return - self.floor) / (self.threshold - self.floor)

    def score(self, returns: np.ndarray) -> Any:
        """R/R* over the last axis. The mean is clipped, never an episode. NaN if one diverged."""
        return np.clip(self.normalised(returns.mean(-1, dtype=float)), 0.0, 1.0)
