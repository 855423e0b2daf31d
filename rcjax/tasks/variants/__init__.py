"""Variants of any task, named by prefixed options such as `obs.delay=1`.

Each module in this folder adds those in its `VARIANTS`.
"""

import dataclasses
import functools
import importlib
import pkgutil
from typing import Any

import jax

from rcjax._errors import one_of
from rcjax.core.dynamics import frozen, separate
from rcjax.core.task import Pure, Task
from rcjax.tasks import ranges
from rcjax.tasks.robots import sent
from rcjax.tasks.variants.variant import Inner, Variant, fixed_rest


@functools.cache
def known() -> dict[str, Variant]:
    found: dict[str, Variant] = {}
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        found |= getattr(importlib.import_module(module.name), "VARIANTS", {})
    return found


def named(key: str) -> Variant:
    return known()[one_of("variant option", key.lower(), known())]


def needing_memory(lineage: list[tuple[Task, str, Any]]) -> list[str]:
    """Those of a task's variant options that hide what only memory can recover."""
    changing = [key for _, key, value in lineage if value != named(key).neutral]
    return [key for key in changing if named(key).needs_memory]


def vary(task: Task, key: str, value: Any) -> Task:
    """The task with one variant option applied. `value` may be a `Range`."""
    variant, given, task = named(key), task, frozen(task)
    variant.check(given, key.lower(), value)
    rest = task.rest_action if callable(task.rest_action) else None
    inner = Inner(separate(task)[0], task.observation_space, task.action_space, rest)
    measuring = dataclasses.replace(inner, dynamics=inner.dynamics.measuring())
    most = value.high if isinstance(value, ranges.Range) else value

    def at(values: dict[str, Any]) -> Task:
        setting = variant.setting(inner, key, values[key], most)
        varied = dataclasses.replace(
            task,
            reset=Pure(_reset, variant, inner),
            step=Pure(_step, variant, inner),
            params=(task.params, setting, fixed_rest(task)),
            observation_space=variant.observation_space(inner, setting),
            observation_names=variant.observation_names(task, setting),
            _optimal=None,
        )._measured_by(Pure(_step, variant, measuring))
        if task._maker is None:
            return varied
        return varied._made_by(lambda start: vary(task._plainly(_keys(start)[0]), key, values[key]))

    varied = ranges.build(at, {key: value}, [key] if variant.whole else [])
    return varied._variant_of(given, key.lower(), value)


def _keys(key: jax.Array) -> jax.Array:
    """The key of the task inside, and the variant's own."""
    return jax.random.split(key)


def _playing(variant: Variant, inner: Inner, key: jax.Array, params: Any) -> Inner:
    own, setting, rest = params
    return dataclasses.replace(inner, key=key, params=variant.params(own, setting), fixed_rest=rest)


def _reset(variant: Variant, inner: Inner, key: jax.Array, params: Any) -> tuple[Any, jax.Array]:
    inner_key, own_key = _keys(key)
    return variant.reset(_playing(variant, inner, inner_key, params), own_key, params[1])


def _step(
    variant: Variant, inner: Inner, key: jax.Array, state: Any, action: jax.Array, params: Any
) -> tuple[Any, ...]:
    inner_key, own_key = _keys(key)
    task = _playing(variant, inner, inner_key, params)
    state = sent.telling(state, action, inner.action_space)
    return variant.step(task, own_key, state, action, params[1])
