"""Variants that keep the past: `obs.delay`, `act.delay` and `obs.history`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError, whole_number
from rcjax.core.spaces import MAX_SIZE, Box, Discrete, Space
from rcjax.core.task import Task
from rcjax.tasks.variants.variant import Inner, Variant

MAX_STEPS_KEPT = 256
# Delays up to each of these lengths share programs.
_KEPT = (8, 32, MAX_STEPS_KEPT)


class Pending(NamedTuple):
    """The state of a task whose actions land so many `steps` late. `sent` has the newest first."""

    state: Any
    sent: jax.Array
    steps: jax.Array


class _Delay(Variant):
    """Its setting is the delay, and a row as long as the past that is kept."""

    neutral = 0
    whole = True
    needs_memory = True

    def setting(self, task: Inner, name: str, value: Any, most: Any) -> tuple[int, np.ndarray]:
        steps = whole_number(name, value, low=0, high=MAX_STEPS_KEPT)
        kept = min(each for each in _KEPT if each >= min(most, MAX_STEPS_KEPT))
        return steps, np.zeros(kept + 1, bool)


class ActionDelay(_Delay):
    """Until the first action lands, the task gets its action at rest."""

    def reset(self, task: Inner, key: jax.Array, setting: Any) -> tuple[Any, jax.Array]:
        (steps, past), (state, observation) = setting, task.reset()
        sent = jnp.repeat(task.rest_action(state)[None], len(past) - 1, axis=0)
        return Pending(state, sent, steps), observation

    def step(
        self, task: Inner, key: jax.Array, state: Pending, action: jax.Array, setting: Any
    ) -> tuple[Any, ...]:
        sent = jnp.concatenate([action[None], state.sent])
        inner, *outcome = task.step(state.state, sent[state.steps])
        return Pending(inner, sent[:-1], state.steps), *outcome


class _Past(Variant):
    """Keeps the last observations, newest first. The first one fills the past."""

    def shown(self, task: Inner, past: jax.Array, steps: jax.Array) -> jax.Array:
        raise NotImplementedError

    def reset(self, task: Inner, key: jax.Array, setting: Any) -> tuple[Any, jax.Array]:
        (steps, row), (state, observation) = setting, task.reset()
        past = jnp.repeat(observation[None], len(row), axis=0)
        return (state, past), self.shown(task, past, steps)

    def step(
        self, task: Inner, key: jax.Array, state: Any, action: jax.Array, setting: Any
    ) -> tuple[Any, ...]:
        inner, observation, *outcome = task.step(state[0], action)
        past = jnp.concatenate([observation[None], state[1][:-1]])
        return (inner, past), self.shown(task, past, setting[0]), *outcome


class ObservationDelay(_Delay, _Past):
    def shown(self, task: Inner, past: jax.Array, steps: jax.Array) -> jax.Array:
        return past[steps]


class History(_Past):
    whole = True

    def setting(self, task: Inner, name: str, value: Any, most: Any) -> tuple[int, np.ndarray]:
        space, steps = task.observation_space, whole_number(name, value, low=1, high=MAX_STEPS_KEPT)
        size = space.n**steps if isinstance(space, Discrete) else space.low.size * steps
        if size > MAX_SIZE:
            raise InputError(
                f"{name}={steps} makes an observation space larger than {MAX_SIZE:,}; keep fewer "
                "steps"
            )
        return steps, np.zeros(steps, bool)

    def observation_space(self, task: Inner, setting: Any) -> Space:
        space, steps = task.observation_space, setting[0]
        if isinstance(space, Discrete):
            return Discrete(space.n**steps, space.start)
        return Box(np.tile(space.low.ravel(), steps), np.tile(space.high.ravel(), steps))

    def observation_names(self, task: Task, setting: Any) -> Sequence[str] | None:
        names, steps = task.observation_names, range(1, setting[0])
        if names is None or isinstance(task.observation_space, Discrete):
            return names
        return [*names, *(f"{name}, {ago} back" for ago in steps for name in names)]

    def shown(self, task: Inner, past: jax.Array, steps: jax.Array) -> jax.Array:
        space = task.observation_space
        if isinstance(space, Box):
            return past.ravel()
        return space.start + (past - space.start) @ space.n ** np.arange(len(past))


VARIANTS = {"obs.delay": ObservationDelay(), "act.delay": ActionDelay(), "obs.history": History()}
