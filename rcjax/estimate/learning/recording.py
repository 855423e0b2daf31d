"""Steps of a task, brought back from the device: to survey it, or to look at an episode."""

from collections.abc import Sequence
from typing import Any

from flax import struct

from rcjax.core.environment import Environment
from rcjax.core.episodes import Episodes, collect
from rcjax.core.networks.policies import Actor
from rcjax.core.seeds import Seed, split
from rcjax.engine import stages

ENVIRONMENTS = 64
STEPS = 256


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
    keep_states: bool = False,
) -> list[dict[str, Any]]:
    """`features`, `action`, `reward`, `ended` and `states`, with time first and the batch last."""
    cells = [_Cell(*each, explores, seed, environments, steps, keep_states) for each in players]
    return stages.apply(_record, cells, label="Recording")


def _record(cell: _Cell) -> dict[str, Any]:
    start_key, key = split(cell.seed.key())
    start = Episodes.start(cell.environment, cell.actor, start_key, cell.environments)
    _, steps = collect(cell.environment, cell.actor, start, key, cell.steps, explores=cell.explores)
    kept = {name: getattr(steps, name) for name in ("action", "reward", "ended")}
    features = steps.inputs[:, : cell.environment.observations.size]
    return {**kept, "features": features, "states": steps.states if cell.keep_states else None}
