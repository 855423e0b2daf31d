"""Steps of a task, brought back from the device: to survey it, or to look at an episode."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from rcjax.core.environment import Environment
from rcjax.core.episodes import Episodes, collect
from rcjax.core.networks.policies import Actor
from rcjax.core.seeds import Seed, fold, split
from rcjax.engine import compiler, stages

ENVIRONMENTS = 64
STEPS = 256
# So many environments have their states kept, if the task can be drawn.
WITH_STATES = 4


class _Cell(struct.PyTreeNode):
    environment: Environment
    actor: Any
    explores: bool
    seed: Seed
    environments: int = struct.field(pytree_node=False)
    steps: int = struct.field(pytree_node=False)
    keep_states: bool = struct.field(pytree_node=False)


def record(
    players: Sequence[tuple[Environment, Actor]],
    seed: Seed,
    *,
    explores: bool,
    environments: int = ENVIRONMENTS,
    steps: int = STEPS,
) -> list[dict[str, Any]]:
    """`features`, `action`, `reward`, `terminated`, `ended` and `states`: time first, batch last.

    The states begin with the start. A cheap task keeps them also while it explores, so that one
    program serves both its survey and its pictures.
    """

    def cell(environment: Environment, actor: Actor) -> _Cell:
        dynamics = environment.dynamics
        keep_states = bool(dynamics.source._scene) and not (explores and dynamics.costly)
        return _Cell(environment, actor, explores, seed, environments, steps, keep_states)

    return stages.apply(_record, [cell(*each) for each in players], label="Recording")


def start_key(seed: Seed, index: int) -> jax.Array:
    """The key that resets that environment first."""
    return fold(split(seed.key())[0], index)


@compiler.brief
def _record(cell: _Cell) -> dict[str, Any]:
    def joined(first: jax.Array, later: jax.Array) -> jax.Array:
        return jnp.concatenate([first[None, ..., :WITH_STATES], later[..., :WITH_STATES]])

    reset_key, key = split(cell.seed.key())
    start = Episodes.start(cell.environment, cell.actor, reset_key, cell.environments)
    _, steps = collect(cell.environment, cell.actor, start, key, cell.steps, explores=cell.explores)
    kept = {name: getattr(steps, name) for name in ("action", "reward", "terminated", "ended")}
    features = steps.inputs[:, : cell.environment.observations.size]
    states = jax.tree.map(joined, start.states, steps.states) if cell.keep_states else None
    return {**kept, "features": features, "states": states}
