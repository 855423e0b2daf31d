"""Random and steady errors: `obs.noise`, `act.noise` and `obs.bias`."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError, finite_number, quantity
from rcjax.core.spaces import Box, Discrete, Space, bounds
from rcjax.tasks.variants.variant import Inner, Variant, per_entry


class ObservationNoise(Variant):
    neutral = 0

    def setting(self, task: Inner, name: str, value: Any, most: Any) -> np.ndarray:
        return _amounts(task.observation_space, name, value)

    def observe(self, task: Inner, key: jax.Array, observation: jax.Array, setting: Any) -> Any:
        return _blurred(task.observation_space, key, observation, setting)


class ActionNoise(Variant):
    neutral = 0

    def setting(self, task: Inner, name: str, value: Any, most: Any) -> np.ndarray:
        return _amounts(task.action_space, name, value)

    def act(self, task: Inner, key: jax.Array, state: Any, action: jax.Array, setting: Any) -> Any:
        return _blurred(task.action_space, key, action, setting)


class Bias(Variant):
    neutral = 0

    def setting(self, task: Inner, name: str, value: Any, most: Any) -> np.ndarray:
        if not isinstance(task.observation_space, Box):
            raise InputError(f"{name} needs continuous observations; use obs.noise")
        return per_entry(task.observation_space, name, value, finite_number)

    def observe(self, task: Inner, key: jax.Array, observation: jax.Array, setting: Any) -> Any:
        return jnp.clip(observation + setting, *bounds(task.observation_space))


def _amounts(space: Space, name: str, value: Any) -> np.ndarray:
    amounts = per_entry(space, name, value, functools.partial(quantity, may_vanish=True))
    if isinstance(space, Discrete) and amounts > 1:
        raise InputError(f"for a Discrete, {name} is a probability; give 0 to 1")
    return amounts


def _blurred(space: Space, key: jax.Array, element: jax.Array, amounts: jax.Array) -> jax.Array:
    if isinstance(space, Box):
        noisy = element + amounts * jax.random.normal(key, space.shape)
        return jnp.clip(noisy, space.low, space.high)
    whether, which = jax.random.split(key)
    stray = space.start + jax.random.randint(which, (), 0, space.n)
    return jnp.where(jax.random.bernoulli(whether, amounts), stray, element)


VARIANTS = {"obs.noise": ObservationNoise(), "obs.bias": Bias(), "act.noise": ActionNoise()}
