"""Variants of any task: what its policy sees, and what its actions do."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError, one_of, quantity, whole_number
from rcjax.tasks import ranges
from rcjax.tasks.dynamics import separate
from rcjax.tasks.spaces import MAX_SIZE, Box, Discrete, Space
from rcjax.tasks.task import Task

MAX_STEPS_KEPT = 256


def vary(task: Task, key: str, value: Any) -> Task:
    """The task with one dotted option applied, such as `obs.delay` = 1."""
    variant = VARIANTS[one_of("variant", key.lower(), VARIANTS)]
    # The checked functions return arrays of the right shapes, which a variant can rely on.
    dynamics, _ = separate(task)
    checked = dataclasses.replace(task, reset=dynamics.reset, step=dynamics.step, _optimal=None)
    varied = ranges.build(lambda values: variant(checked, key, values[key]), {key: value})
    return varied._variant_of(task)


def _hide(task: Task, key: str, value: Any) -> Task:
    space = task.observation_space
    blank = space.start if isinstance(space, Discrete) else np.clip(0, space.low, space.high)
    hidden = _chosen(key, value, int(np.prod(space.shape))).reshape(space.shape)
    return _seeing(task, hidden, lambda _, seen, hidden: jnp.where(hidden, blank, seen))


def _noise(task: Task, key: str, value: Any) -> Task:
    space, amount = task.observation_space, quantity(key, value, may_vanish=True)
    if isinstance(space, Discrete) and amount > 1:
        raise InputError(f"with discrete observations {key} is a probability; give 0 to 1")

    def blur(key: jax.Array, seen: jax.Array, amount: jax.Array) -> jax.Array:
        if isinstance(space, Box):
            noisy = seen + amount * jax.random.normal(key, space.shape)
            return jnp.clip(noisy, space.low, space.high)
        whether, which = jax.random.split(key)
        stray = space.start + jax.random.randint(which, (), 0, space.n)
        return jnp.where(jax.random.bernoulli(whether, amount), stray, seen)

    return _seeing(task, amount, blur)


def _delay(task: Task, key: str, value: Any) -> Task:
    steps = whole_number(key, value, low=0, high=MAX_STEPS_KEPT)
    return _remembering(task, steps + 1, task.observation_space, lambda kept: kept[-1])


def _history(task: Task, key: str, value: Any) -> Task:
    space, steps = task.observation_space, whole_number(key, value, low=1, high=MAX_STEPS_KEPT)
    if (space.n**steps if isinstance(space, Discrete) else space.low.size * steps) > MAX_SIZE:
        raise InputError(f"{key}={steps} makes a space larger than {MAX_SIZE:,}; keep fewer steps")
    if isinstance(space, Discrete):
        places = space.n ** np.arange(steps)
        joint = Discrete(space.n**steps)
        return _remembering(task, steps, joint, lambda kept: (kept - space.start) @ places)
    bounds = (np.tile(bound.ravel(), steps) for bound in (space.low, space.high))
    return _remembering(task, steps, Box(*bounds), jnp.ravel)


def _scale(task: Task, key: str, value: Any) -> Task:
    if isinstance(task.action_space, Discrete):
        raise InputError(f"{key} needs continuous actions; use act.drop, or the task's own option")
    factor = quantity(key, value, may_vanish=True)
    if factor > 1:
        raise InputError(f"{key} weakens actions, which must stay in their space; give 0 to 1")
    return _weakened(task, task.action_space, np.full(task.action_space.shape, factor))


def _drop(task: Task, key: str, value: Any) -> Task:
    space = task.action_space
    if isinstance(space, Box):
        return _weakened(
            task, space, 1.0 - _chosen(key, value, space.low.size).reshape(space.shape)
        )
    dropped = _chosen(key, value, space.n)
    if dropped.all():
        raise InputError(f"{key} leaves no action; keep at least one")
    stand_ins = space.start + np.where(dropped, dropped.argmin(), np.arange(space.n))
    return _acting(task, stand_ins, lambda action, kept: jnp.asarray(kept)[action - space.start])


def _weakened(task: Task, space: Box, factors: np.ndarray) -> Task:
    rest = np.clip(0, space.low, space.high)
    return _acting(task, factors, lambda action, factors: rest + factors * (action - rest))


def _chosen(key: str, value: Any, size: int) -> np.ndarray:
    """A mask from indices such as `0+2`."""
    parts = str(value).replace(" ", "").split("+")
    if not all(re.fullmatch(r"[0-9]{1,9}", part) and int(part) < size for part in parts):
        raise InputError(f"{key} takes indices from 0 to {size - 1}, joined by +, not {value!r}")
    return np.isin(np.arange(size), [int(part) for part in parts])


def _seeing(task: Task, setting: Any, change: Callable[..., jax.Array]) -> Task:
    """`setting` joins the parameters, so that variants of one kind share compiled programs."""

    def reset(key: jax.Array, params: Any) -> tuple[Any, jax.Array]:
        inner_key, own_key = jax.random.split(key)
        state, seen = task.reset(inner_key, params[0])
        return state, change(own_key, seen, params[1])

    def step(key: jax.Array, state: Any, action: jax.Array, params: Any) -> tuple[Any, ...]:
        inner_key, own_key = jax.random.split(key)
        state, seen, *outcome = task.step(inner_key, state, action, params[0])
        return state, change(own_key, seen, params[1]), *outcome

    return dataclasses.replace(task, reset=reset, step=step, params=(task.params, setting))


def _acting(task: Task, setting: Any, change: Callable[..., jax.Array]) -> Task:
    def reset(key: jax.Array, params: Any) -> tuple[Any, jax.Array]:
        return task.reset(key, params[0])

    def step(key: jax.Array, state: Any, action: jax.Array, params: Any) -> tuple[Any, ...]:
        return task.step(key, state, change(action, params[1]), params[0])

    return dataclasses.replace(task, reset=reset, step=step, params=(task.params, setting))


def _remembering(task: Task, count: int, space: Space, show: Callable[..., jax.Array]) -> Task:
    """Keeps the last `count` observations, newest first. The first one fills the past."""

    def reset(key: jax.Array, params: Any) -> tuple[Any, jax.Array]:
        state, seen = task.reset(key, params)
        kept = jnp.repeat(seen[None], count, axis=0)
        return (state, kept), show(kept)

    def step(key: jax.Array, state: Any, action: jax.Array, params: Any) -> tuple[Any, ...]:
        inner, seen, *outcome = task.step(key, state[0], action, params)
        kept = jnp.concatenate([seen[None], state[1][:-1]])
        return (inner, kept), show(kept), *outcome

    return dataclasses.replace(task, reset=reset, step=step, observation_space=space)


VARIANTS: dict[str, Callable[[Task, str, Any], Task]] = {
    "obs.hide": _hide,
    "obs.noise": _noise,
    "obs.delay": _delay,
    "obs.history": _history,
    "act.scale": _scale,
    "act.drop": _drop,
}
