"""What a variant is, and the checks of values that several of them share."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError
from rcjax.core.dynamics import Dynamics
from rcjax.core.spaces import Box, Space, bounds
from rcjax.core.task import Task


@dataclasses.dataclass(frozen=True)
class Inner:
    """The task that a variant changes. Only while it plays does it have the last three fields."""

    dynamics: Dynamics
    observation_space: Space
    action_space: Space
    rest_in_state: Callable[[Any, Space], jax.Array] | None
    key: Any = None
    params: Any = None
    fixed_rest: Any = None

    def reset(self) -> tuple[Any, jax.Array]:
        return self.dynamics.reset(self.key, self.params)

    def step(self, state: Any, action: jax.Array) -> tuple[Any, ...]:
        """Metrics may follow the usual four values, so pass on all that follows the observation."""
        return self.dynamics.step(self.key, state, action, self.params)

    def rest_action(self, state: Any) -> jax.Array:
        """The action that does nothing."""
        if self.rest_in_state is None:
            return jnp.asarray(self.fixed_rest)
        return jnp.clip(self.rest_in_state(state, self.action_space), *bounds(self.action_space))


class Variant:
    """A change that fits any task. As it stands, this class changes nothing.

    The option's value reaches `reset` and `step` only as its `setting`, which is traced. So all
    values run side by side in one program, and can be drawn from a range.

    Attributes:
        neutral: the value at which it changes nothing, if there is one.
        whole: whether its value is a whole number.
        needs_memory: whether it hides something that only a policy with memory can recover.
    """

    neutral: float | None = None
    whole = False
    needs_memory = False

    def check(self, task: Task, name: str, value: Any) -> None:
        """Raises an `InputError` if it does not fit the task. `value` may be a `Range`."""

    def setting(self, task: Inner, name: str, value: Any, most: Any) -> Any:
        """The value as arrays, or an `InputError`. Values up to `most` must give equal shapes."""
        raise NotImplementedError

    def observation_space(self, task: Inner, setting: Any) -> Space:
        return task.observation_space

    def observation_names(self, task: Task, setting: Any) -> Sequence[str] | None:
        """The task's own are dropped if they do not fit the new observation space."""
        return task.observation_names

    def params(self, params: Any, setting: Any) -> Any:
        """What the task gets in place of its own `params`."""
        return params

    def observe(self, task: Inner, key: jax.Array, observation: jax.Array, setting: Any) -> Any:
        """What the policy sees in place of `observation`."""
        return observation

    def act(self, task: Inner, key: jax.Array, state: Any, action: jax.Array, setting: Any) -> Any:
        """What the task gets in place of `action`."""
        return action

    def reset(self, task: Inner, key: jax.Array, setting: Any) -> tuple[Any, jax.Array]:
        """A variant with its own state overrides this and `step`, and puts the task's first."""
        state, observation = task.reset()
        return state, self.observe(task, key, observation, setting)

    def step(
        self, task: Inner, key: jax.Array, state: Any, action: jax.Array, setting: Any
    ) -> tuple[Any, ...]:
        act_key, observe_key = jax.random.split(key)
        action = self.act(task, act_key, state, action, setting)
        state, observation, *outcome = task.step(state, action)
        return state, self.observe(task, observe_key, observation, setting), *outcome


def fixed_rest(task: Task) -> np.ndarray:
    """The task's action at rest, as far as it does not depend on the state."""
    space, rest = task.action_space, task.rest_action
    if rest is None or callable(rest):
        rest = np.clip(0, space.low, space.high) if isinstance(space, Box) else space.start
    return np.full(space.shape, rest, np.float32 if isinstance(space, Box) else np.int32)


def per_entry(space: Space, name: str, value: Any, check: Callable[..., float]) -> np.ndarray:
    """An array from one number, or from one for each entry, as in `0.1+0+-2`."""
    parts: list[Any] = [value]
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            parts = [*map(float, re.split(r"(?<![eE])\+", value))]
    numbers, size = np.array([check(name, part) for part in parts]), int(np.prod(space.shape))
    if len(numbers) not in (1, size):
        raise InputError(f"{name} takes one number, or {size} joined by +, not {len(numbers)}")
    return np.broadcast_to(numbers, size).reshape(space.shape)


def chosen(name: str, value: Any, size: int) -> np.ndarray:
    """A mask from indices such as `0+2`."""
    parts = str(value).replace(" ", "").removesuffix(".0").split("+")
    if not all(re.fullmatch(r"[0-9]{1,9}", part) and int(part) < size for part in parts):
        raise InputError(f"{name} takes indices from 0 to {size - 1}, joined by +, not {value!r}")
    return np.isin(np.arange(size), [int(part) for part in parts])
