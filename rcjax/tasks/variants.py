"""Variants of any task: what its policy sees, and what its actions do."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError, finite_number, one_of, quantity, whole_number
from rcjax.tasks import ranges
from rcjax.tasks.dynamics import separate
from rcjax.tasks.spaces import MAX_SIZE, Box, Discrete, Space
from rcjax.tasks.task import Task

MAX_STEPS_KEPT = 256
DELAYS = ("obs.delay", "act.delay")
_KEPT = (8, 32, MAX_STEPS_KEPT)
_STEPS = {"low": 0, "high": MAX_STEPS_KEPT}


class Pending(NamedTuple):
    """The state of a task whose actions land so many `steps` late. `sent` has the newest first."""

    state: Any
    sent: jax.Array
    steps: jax.Array


def vary(task: Task, key: str, value: Any) -> Task:
    """The task with one dotted option applied, such as `obs.delay` = 1."""
    variant = VARIANTS[name := one_of("variant", key.lower(), VARIANTS)]
    if name in DELAYS:
        # A delay is a parameter, so that delays up to each of a few lengths share programs.
        most = value.high if isinstance(value, ranges.Range) else whole_number(key, value, **_STEPS)
        variant = functools.partial(
            variant, kept=next(n for n in _KEPT if n >= most or n == _KEPT[-1])
        )
    # The checked functions return arrays of the right shapes, which a variant can rely on.
    dynamics, _ = separate(task)
    checked = dataclasses.replace(task, reset=dynamics.reset, step=dynamics.step, _optimal=None)
    varied = ranges.build(lambda values: variant(checked, key, values[key]), {key: value}, DELAYS)
    return varied._variant_of(task, name, value)


def _hide(task: Task, key: str, value: Any) -> Task:
    space = task.observation_space
    blank = space.start if isinstance(space, Discrete) else np.clip(0, space.low, space.high)
    hidden = _chosen(key, value, int(np.prod(space.shape))).reshape(space.shape)
    return _seeing(task, hidden, lambda _, seen, hidden: jnp.where(hidden, blank, seen))


def _noise(task: Task, key: str, value: Any) -> Task:
    return _seeing(task, *_blur(task.observation_space, key, value))


def _action_noise(task: Task, key: str, value: Any) -> Task:
    amounts, blur = _blur(task.action_space, key, value)
    return _acting(task, amounts, lambda key, _, action, amounts: blur(key, action, amounts))


def _blur(space: Space, key: str, value: Any) -> tuple[np.ndarray, Callable[..., jax.Array]]:
    amounts = _per_entry(space, key, value, functools.partial(quantity, may_vanish=True))
    if isinstance(space, Discrete) and amounts > 1:
        raise InputError(f"in a discrete space {key} is a probability; give 0 to 1")

    def blur(key: jax.Array, element: jax.Array, amounts: jax.Array) -> jax.Array:
        if isinstance(space, Box):
            noisy = element + amounts * jax.random.normal(key, space.shape)
            return jnp.clip(noisy, space.low, space.high)
        whether, which = jax.random.split(key)
        stray = space.start + jax.random.randint(which, (), 0, space.n)
        return jnp.where(jax.random.bernoulli(whether, amounts), stray, element)

    return amounts, blur


def _bias(task: Task, key: str, value: Any) -> Task:
    if not isinstance(space := task.observation_space, Box):
        raise InputError(f"{key} needs continuous observations; use obs.noise")
    offsets = _per_entry(space, key, value, finite_number)
    return _seeing(task, offsets, lambda _, seen, by: jnp.clip(seen + by, space.low, space.high))


def _per_entry(space: Space, key: str, value: Any, check: Callable[..., float]) -> np.ndarray:
    """From one number, or from one for each entry, as in `0.1+0+-2`."""
    parts: list[Any] = [value]
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            parts = [*map(float, re.split(r"(?<![eE])\+", value))]
    numbers, size = np.array([check(key, part) for part in parts]), int(np.prod(space.shape))
    if len(numbers) not in (1, size):
        raise InputError(f"{key} takes one number, or {size} joined by +, not {len(numbers)}")
    return np.broadcast_to(numbers, size).reshape(space.shape)


def _delay(task: Task, key: str, value: Any, kept: int) -> Task:
    steps = whole_number(key, value, **_STEPS)
    return _remembering(task, kept + 1, task.observation_space, lambda past, at: past[at], steps)


def _action_delay(task: Task, key: str, value: Any, kept: int) -> Task:
    """Until the first action lands, the task gets its action at rest."""
    given, at_rest = _rest(task)

    def reset(key: jax.Array, params: Any) -> tuple[Any, jax.Array]:
        state, seen = task.reset(key, params[0])
        sent = jnp.repeat(at_rest(state, params[2])[None], kept, axis=0)
        return Pending(state, sent, params[1]), seen

    def step(key: jax.Array, now: Pending, action: jax.Array, params: Any) -> tuple[Any, ...]:
        sent = jnp.concatenate([action[None], now.sent])
        state, *outcome = task.step(key, now.state, sent[now.steps], params[0])
        return Pending(state, sent[:-1], now.steps), *outcome

    params = task.params, whole_number(key, value, **_STEPS), given
    return dataclasses.replace(task, reset=reset, step=step, params=params)


def _rest(task: Task) -> tuple[Any, Callable[[Any, Any], jax.Array]]:
    """Numbers to keep in `params`, and the action at rest from the task's state and those."""
    space, given = task.action_space, task.rest_action
    low, high = (space.low, space.high) if isinstance(space, Box) else (space.start, space.last)
    if callable(given):
        return (), lambda state, _: jnp.clip(given(state, space), low, high)
    dtype = np.float32 if isinstance(space, Box) else np.int32
    if given is None:
        rest = np.clip(0, low, high) if isinstance(space, Box) else space.start
        return (), lambda *_: jnp.asarray(rest, dtype)
    with contextlib.suppress(TypeError, ValueError):
        rest = np.broadcast_to(np.asarray(given, np.float32), space.shape)
        inside = np.isfinite(rest).all() and (np.clip(rest, low, high) == rest).all()
        if inside and (rest.astype(dtype) == rest).all():
            return rest.astype(dtype), lambda _, rest: jnp.asarray(rest)
    raise InputError(f"rest_action is {given!r:.40}; give an action in {space!r:.80}")


def _history(task: Task, key: str, value: Any) -> Task:
    space, steps = task.observation_space, whole_number(key, value, low=1, high=MAX_STEPS_KEPT)
    if (space.n**steps if isinstance(space, Discrete) else space.low.size * steps) > MAX_SIZE:
        raise InputError(f"{key}={steps} makes a space larger than {MAX_SIZE:,}; keep fewer steps")
    if isinstance(space, Discrete):
        places = space.n ** np.arange(steps)
        joint, first = Discrete(space.n**steps, space.start), space.start
        return _remembering(task, steps, joint, lambda kept, _: first + (kept - first) @ places)
    bounds = (np.tile(bound.ravel(), steps) for bound in (space.low, space.high))
    return _remembering(task, steps, Box(*bounds), lambda kept, _: kept.ravel())


def _scale(task: Task, key: str, value: Any) -> Task:
    if isinstance(task.action_space, Discrete):
        raise InputError(f"{key} needs continuous actions; use act.drop, or the task's own option")
    factor = quantity(key, value, may_vanish=True)
    if factor > 1:
        raise InputError(f"{key} weakens actions, which must stay in their space; give 0 to 1")
    return _weakened(task, np.full(task.action_space.shape, factor))


def _drop(task: Task, key: str, value: Any) -> Task:
    space = task.action_space
    if isinstance(space, Box):
        return _weakened(task, 1.0 - _chosen(key, value, space.low.size).reshape(space.shape))
    dropped = _chosen(key, value, space.n)
    if dropped.all():
        raise InputError(f"{key} leaves no action; keep at least one")
    stand_ins = space.start + np.where(dropped, dropped.argmin(), np.arange(space.n))
    return _acting(
        task, stand_ins, lambda _key, _state, action, kept: jnp.asarray(kept)[action - space.start]
    )


def _weakened(task: Task, factors: np.ndarray) -> Task:
    given, at_rest = _rest(task)

    def weaken(_: jax.Array, state: Any, action: jax.Array, setting: Any) -> jax.Array:
        factors, rest = setting[0], at_rest(state, setting[1])
        return rest + factors * (action - rest)

    return _acting(task, (factors, given), weaken)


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
        inner_key, own_key = jax.random.split(key)
        return task.step(inner_key, state, change(own_key, state, action, params[1]), params[0])

    return dataclasses.replace(task, reset=reset, step=step, params=(task.params, setting))


def _remembering(
    task: Task, count: int, space: Space, show: Callable[..., jax.Array], setting: Any = ()
) -> Task:
    """Keeps the last `count` observations, newest first. The first one fills the past."""

    def reset(key: jax.Array, params: Any) -> tuple[Any, jax.Array]:
        state, seen = task.reset(key, params[0])
        kept = jnp.repeat(seen[None], count, axis=0)
        return (state, kept), show(kept, params[1])

    def step(key: jax.Array, state: Any, action: jax.Array, params: Any) -> tuple[Any, ...]:
        inner, seen, *outcome = task.step(key, state[0], action, params[0])
        kept = jnp.concatenate([seen[None], state[1][:-1]])
        return (inner, kept), show(kept, params[1]), *outcome

    params = task.params, setting
    return dataclasses.replace(task, reset=reset, step=step, observation_space=space, params=params)


VARIANTS: dict[str, Callable[..., Task]] = {
    "obs.hide": _hide,
    "obs.noise": _noise,
    "obs.bias": _bias,
    "obs.delay": _delay,
    "obs.history": _history,
    "act.scale": _scale,
    "act.drop": _drop,
    "act.noise": _action_noise,
    "act.delay": _action_delay,
}
