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
    """Play a policy on a task, and give the undiscounted return of each episode.

    A return is NaN if the task or the policy diverged, or if the policy chose an action outside a
    discrete action space. An observation outside the observation space raises an error, or gives
    NaN under `jax.jit` and `jax.vmap`.

    The function is pure, so you can vmap it over keys, a policy's weights or `params`. Put it under
    `jax.jit` if you call it often. Equal keys give equal starting states, whatever the policy.

    Example:
        >>> push = lambda seen: jnp.where(seen @ jnp.array([0.1, 0.5, 5.0, 1.0]) > 0, 2, 1)
        >>> float(rcjax.evaluate(push, "cartpole-up", jax.random.key(0)).mean())
        200.0

    Args:
        policy: a function from one observation to one action, or anything else that `import_policy`
            takes.
        task: a `Task`, or its name.
        key: a JAX random key.
        episodes: how many episodes to play side by side.
        params: parameters to use in place of the task's own. If the task's are a dictionary, you
            may give only some of its keys.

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
        # The plain loop refuses an observation out of bounds, if that is the cause.
        seed = Seed(np.asarray(TracedSeed.of_key(key).bits))
        PlainLoop.of(imported.name, imported).episode(task, seed, int(diverged.argmax()))
    return returns


def _stand_in(leaf: Any) -> Any:
    return np.ones(leaf.shape, leaf.dtype) if isinstance(leaf, jax.core.Tracer) else leaf
