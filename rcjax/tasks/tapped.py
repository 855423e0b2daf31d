"""A variant that also shows what its source would observe, so that an observer can be fitted."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rcjax.core.spaces import Box
from rcjax.core.task import Task
from rcjax.tasks import variants
from rcjax.tasks.variants.delays import Pending


class _Tap(NamedTuple):
    state: Any
    seen: jax.Array


def added_options(target: Task, source: Task) -> list[tuple[Task, str, Any]]:
    """The target's variant options beyond the source's, each with the task that it varied."""
    own, shared = target._lineage(), source._lineage()
    if [each[1:] for each in own[: len(shared)]] != [each[1:] for each in shared]:
        return []
    added = own[len(shared) :]
    return added if added and added[0][0].observation_space == source.observation_space else []


def tapped(added: list[tuple[Task, str, Any]]) -> Task:
    """It observes one vector: the variant's observation, the source's, and the actions' delay."""
    source = added[0][0]

    def reset(key: jax.Array, params: Any) -> tuple[Any, jax.Array]:
        state, seen = source.reset(key, params)
        return _Tap(state, jnp.asarray(seen, jnp.float32)), seen

    def step(key: jax.Array, tap: _Tap, action: jax.Array, params: Any) -> tuple[Any, ...]:
        state, seen, *outcome = source.step(key, tap.state, action, params)
        return _Tap(state, jnp.asarray(seen, jnp.float32)), seen, *outcome

    task = dataclasses.replace(source, reset=reset, step=step, metrics=None)
    for _, key, value in added:
        task = variants.vary(task, key, value)

    def shown(state: Any, seen: jax.Array, *outcome: Any) -> tuple[Any, ...]:
        tap, delay = _found(state), jnp.zeros(1)
        while isinstance(tap, Pending):
            tap, delay = _found(tap.state), delay + tap.steps
        return state, jnp.concatenate([jnp.ravel(seen), tap.seen.ravel(), delay]), *outcome

    size = sum(int(np.prod(each.observation_space.shape)) for each in (task, source)) + 1
    return dataclasses.replace(
        task,
        reset=lambda *given: shown(*task.reset(*given)),
        step=lambda *given: shown(*task.step(*given)),
        observation_space=Box(np.full(size, -np.inf), np.inf),
    )


def _found(state: Any) -> Any:
    """The outermost tap or delay. Each variant keeps the state of the task inside it first."""
    return jax.tree.leaves(state, lambda node: isinstance(node, _Tap | Pending))[0]
