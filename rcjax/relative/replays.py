"""One episode of the hardest policy in task 2, and one of it wrapped in task 1, to look at."""

from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp

from rcjax.engine import sweep
from rcjax.networks.wrapped import Wrapped
from rcjax.relative.problem import Problem
from rcjax.results.comparison import Replay


def record(problem: Problem, wrapped: Wrapped) -> list[Replay]:
    """Only of tasks that have something to show."""
    replays = []
    for role, study, actor in (
        ("hardest", problem.second, wrapped.policy),
        ("adapted", problem.first, wrapped),
    ):
        if scene := study.task._scene:
            environment = study.environment
            cell, solitary = (
                (environment, actor, problem.seed("replay")),
                environment.dynamics.solitary,
            )
            [(states, ended)] = sweep.apply(_episode, [cell], label="Recording", solitary=solitary)
            length = ended.argmax() + 2 if ended.any() else len(ended) + 1
            replays.append(scene.replay(role, jax.tree.map(itemgetter(slice(length)), states)))
    return [replay for replay in replays if replay]


def _episode(cell: Any) -> tuple[Any, jax.Array]:
    """The first state and each later one, and whether each step terminated."""
    environment, actor, seed = cell

    def advance(carry: Any, index: jax.Array) -> tuple[Any, Any]:
        states, features = carry
        states, features, _, ended = environment.step(
            seed.step_key(index), states, actor.act(features)
        )
        return (states, features), (states, ended[0])

    start = environment.reset(seed.start_key(), 1)
    _, (later, ended) = jax.lax.scan(advance, start, jnp.arange(environment.dynamics.horizon))
    return jax.tree.map(lambda a, b: jnp.concatenate([a[None], b])[..., 0], start[0], later), ended
