"""Sensors and actuators that fail or weaken: `obs.hide`, `act.drop` and `act.scale`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError, quantity
from rcjax.core.spaces import Box, Discrete
from rcjax.tasks.variants.variant import Inner, Variant, chosen


class Hide(Variant):
    needs_memory = True

    def setting(self, task: Inner, name: str, value: Any, most: Any) -> np.ndarray:
        shape = task.observation_space.shape
        return chosen(name, value, int(np.prod(shape))).reshape(shape)

    def observe(self, task: Inner, key: jax.Array, observation: jax.Array, setting: Any) -> Any:
        space = task.observation_space
        blank = space.start if isinstance(space, Discrete) else np.clip(0, space.low, space.high)
        return jnp.where(setting, blank, observation)


class Scale(Variant):
    neutral: float | None = 1.0

    def setting(self, task: Inner, name: str, value: Any, most: Any) -> np.ndarray:
        if isinstance(task.action_space, Discrete):
            raise InputError(
                f"{name} needs continuous actions; use act.drop, or the task's own option"
            )
        factor = quantity(name, value, may_vanish=True)
        if factor > 1:
            raise InputError(
                f"{name} weakens actions, which must stay in the action space; give 0 to 1"
            )
        return np.full(task.action_space.shape, factor)

    def act(self, task: Inner, key: jax.Array, state: Any, action: jax.Array, setting: Any) -> Any:
        rest = task.rest_action(state)
        return rest + setting * (action - rest)


class Drop(Scale):
    """A Box's entries are scaled by 0, and a dropped discrete action becomes the first one kept."""

    neutral = None

    def setting(self, task: Inner, name: str, value: Any, most: Any) -> np.ndarray:
        space = task.action_space
        if isinstance(space, Box):
            return 1.0 - chosen(name, value, space.low.size).reshape(space.shape)
        dropped = chosen(name, value, space.n)
        if dropped.all():
            raise InputError(f"{name} leaves no action; keep at least one")
        return space.start + np.where(dropped, dropped.argmin(), np.arange(space.n))

    def act(self, task: Inner, key: jax.Array, state: Any, action: jax.Array, setting: Any) -> Any:
        if isinstance(task.action_space, Box):
            return super().act(task, key, state, action, setting)
        return jnp.asarray(setting)[action - task.action_space.start]


VARIANTS = {"obs.hide": Hide(), "act.scale": Scale(), "act.drop": Drop()}
