"""`rcjax.evaluate`."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import whole_number
from rcjax.core import purity
from rcjax.core.environment import Environment
from rcjax.core.networks.maps import Map
from rcjax.core.networks.policies import unrestricted
from rcjax.core.seeds import Seed, TracedSeed
from rcjax.core.task import Task
from rcjax.estimate.learning.budget import LIMITS
from rcjax.estimate.learning.evaluation import pure_returns
from rcjax.estimate.learning.plain_loop import PlainLoop
from rcjax.policies import names
from rcjax.tasks.names import make_task
from rcjax.tasks.params import replaced_params


def evaluate(
    policy: names.Given,
    task: str | Task,
    key: jax.Array,
    *,
    episodes: int = 256,
    params: Any = None,
) -> jax.Array:
    """The return of each episode, undiscounted; NaN where the task or the policy diverged.

    It is also NaN where the policy chose an action outside a discrete space. An observation outside
    its space is an error, or under `jax.jit` and `jax.vmap` a NaN.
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
        task = dataclasses.replace(task, name=task.name or "task")
    if params is not None:
        task = dataclasses.replace(task, params=replaced_params(task.params, params))
    with purity.aside():
        blank = dataclasses.replace(task, params=jax.tree.map(_stand_in, task.params))
        environment = Environment.of(blank).replace(strict=True)
    imported = dataclasses.replace(names.read(policy, task), strict=True)
    actor = unrestricted(Map(imported, {}, environment.observations, environment.actions))
    params = jax.tree.map(lambda a, b: jnp.asarray(b, a.dtype), environment.params, task.params)
    returns = pure_returns(environment, actor, key, params, count)
    if not isinstance(returns, jax.core.Tracer) and (diverged := np.isnan(returns)).any():
        # The plain loop refuses an observation outside its space, if that is the cause.
        seed = Seed(np.asarray(TracedSeed.of_key(key).bits))
        PlainLoop.of(imported.name, imported).episode(task, seed, int(diverged.argmax()))
    return returns


def _stand_in(leaf: Any) -> Any:
    return np.ones(leaf.shape, leaf.dtype) if isinstance(leaf, jax.core.Tracer) else leaf
