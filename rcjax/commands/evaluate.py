"""`rcjax.evaluate`."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError, whole_number
from rcjax.engine import purity
from rcjax.learning.budget import LIMITS
from rcjax.learning.environment import Environment
from rcjax.learning.evaluation import pure_returns
from rcjax.networks.maps import Map
from rcjax.networks.policies import unrestricted
from rcjax.policy_io import names
from rcjax.tasks.names import make_task
from rcjax.tasks.task import Task


def evaluate(
    policy: names.Given,
    task: str | Task,
    key: jax.Array,
    *,
    episodes: int = 256,
    params: Any = None,
) -> jax.Array:
    """The return of each episode, undiscounted; NaN where the task or the policy diverged.

    It is also NaN where the policy chose an action outside a discrete space.
    It is pure, and vmaps over keys, over a policy's weights and over `params`. Put it under
    `jax.jit` to call it often. Equal keys give equal starts, whatever the policy.

    Example:
        >>> push = lambda seen: jnp.where(seen @ jnp.array([0.1, 0.5, 5.0, 1.0]) > 0, 2, 1)
        >>> float(rcjax.evaluate(push, "cartpole-up", jax.random.key(0)).mean())
        200.0

    Args:
        policy: a function from one observation to one action, or anything else that
            `import_policy` takes.
        task: a `Task`, or its name.
        key: a JAX random key.
        episodes: how many are played, side by side.
        params: in place of the task's own. Where those are a dictionary, some of its keys will do.

    Raises:
        ValueError: if the task cannot be traced, or the policy or `params` do not fit it.
    """
    count = whole_number("episodes", episodes, low=1, high=LIMITS["episodes"])
    with purity.aside():
        task = make_task(task)
        blank = jax.tree.map(_stand_in, task.params)
        environment = Environment.of(
            dataclasses.replace(task, params=blank, name=task.name or "task")
        )
    imported = dataclasses.replace(names.read(policy, task), strict=True)
    actor = unrestricted(Map(imported, {}, environment.observations, environment.actions))
    params = _replaced(task.params, params, environment.params)
    return pure_returns(environment, actor, key, params, count)


def _stand_in(leaf: Any) -> Any:
    return np.ones(leaf.shape, leaf.dtype) if isinstance(leaf, jax.core.Tracer) else leaf


def _merged(own: Any, given: dict) -> Any:
    if type(own) is tuple and own:  # a dotted variant keeps the task's own first
        return _merged(own[0], given), *own[1:]
    return own | given if isinstance(own, dict) else given


def _replaced(own: Any, given: Any, like: Any) -> Any:
    given = _merged(own, given) if isinstance(given, dict) else given
    try:
        found = jax.tree.map(
            lambda a, b: jnp.asarray(b, a.dtype), like, own if given is None else given
        )
        if jax.tree.map(jnp.shape, found) == jax.tree.map(np.shape, like):
            return found
    except (TypeError, ValueError):
        pass
    shapes = f"{jax.tree.map(np.shape, like)}"
    raise InputError(f"params must be like the task's own, whose shapes are {shapes:.300}")
