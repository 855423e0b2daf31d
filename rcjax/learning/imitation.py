"""Imitation on the states that the student itself visits (DAgger, Ross et al. 2011)."""

import dataclasses
from typing import Any, Generic

import jax
from flax import struct

from rcjax.engine.seeds import Seed
from rcjax.learning.environment import Environment
from rcjax.learning.episodes import Episodes, as_columns, collect
from rcjax.learning.train_state import Schedule, TrainState
from rcjax.networks.coordinates import Standardised
from rcjax.networks.policies import AnyActor, Policy


class ImitationCell(struct.PyTreeNode, Generic[AnyActor]):
    environment: Environment
    student: AnyActor
    teacher: Policy
    learning_rate: Schedule
    seed: Seed


ImitationState = tuple[TrainState, Episodes]


@dataclasses.dataclass(frozen=True)
class Imitation:
    """Maximises the likelihood of the teacher's actions. Reports the student's parameters."""

    environments: int = 32
    steps: int = 32
    epochs: int = 2
    minibatches: int = 4
    learning_rate: float = 1e-2

    def init(self, cell: ImitationCell) -> ImitationState:
        key = cell.seed.start_key()
        episodes = Episodes.start(cell.environment, cell.student, key, self.environments)
        return TrainState.start(cell.student.parameters), episodes

    def step(
        self, cell: ImitationCell, state: ImitationState, index: jax.Array
    ) -> tuple[ImitationState, Any]:
        train_state, episodes = state
        student = cell.student.with_parameters(train_state.parameters)
        key = cell.seed.step_key(index)
        episodes, visited = collect(cell.environment, student, episodes, key, self.steps)
        inputs = as_columns(visited.inputs, self.minibatches)

        def label(inputs: jax.Array) -> jax.Array:
            actions, space = (
                cell.teacher.act(inputs[: cell.environment.observations.size]),
                cell.environment.actions,
            )
            return space.confine(actions) if isinstance(space, Standardised) else actions

        def loss(parameters: Any, batch: tuple[jax.Array, jax.Array]) -> jax.Array:
            distribution = student.with_parameters(parameters).distribution(batch[0])
            return -distribution.log_probability(batch[1]).mean()

        batches = inputs, jax.vmap(label)(inputs)
        train_state = train_state.minimise(loss, batches, cell.learning_rate(index), self.epochs)
        return (train_state, episodes), train_state.parameters
