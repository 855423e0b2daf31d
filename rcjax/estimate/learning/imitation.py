"""Imitation on the states that the student itself visits (DAgger, Ross et al. 2011)."""

import dataclasses
from typing import Any, Generic

import jax
import jax.numpy as jnp
from flax import struct

from rcjax.core.environment import Environment
from rcjax.core.episodes import Episodes, as_columns, collect, recalled
from rcjax.core.learners.train_state import Schedule, TrainState
from rcjax.core.networks.policies import Actor, AnyActor, Policy, as_taken
from rcjax.core.seeds import Seed


class ImitationCell(struct.PyTreeNode, Generic[AnyActor]):
    environment: Environment
    student: AnyActor
    teacher: Policy
    learning_rate: Schedule
    seed: Seed


@dataclasses.dataclass(frozen=True)
class _Taught:
    """The student acts, and the teacher keeps its own memory of what happens."""

    student: Any
    teacher: Policy

    @property
    def memory_size(self) -> int:
        return self.student.memory_size + self.teacher.memory_size

    def apart(self, inputs: jax.Array) -> tuple[jax.Array, jax.Array]:
        own, kept = jnp.split(inputs, [len(inputs) - self.teacher.memory_size])
        return own, jnp.concatenate([inputs[: len(inputs) - self.memory_size], kept])

    def distribution(self, inputs: jax.Array) -> Any:
        return self.student.distribution(self.apart(inputs)[0])

    def remember(self, inputs: jax.Array, action: jax.Array) -> jax.Array:
        own, teachers = self.apart(inputs)
        memories = self.student.remember(own, action), self.teacher.remember(teachers, action)
        return jnp.concatenate(memories)


ImitationState = tuple[TrainState, Episodes]


@dataclasses.dataclass(frozen=True)
class Imitation:
    """Maximises the likelihood of the teacher's actions. Reports the student's parameters."""

    environments: int = 32
    steps: int = 32
    epochs: int = 2
    minibatches: int = 4
    learning_rate: float = 1e-2

    @property
    def steps_per_iteration(self) -> int:
        return self.environments * self.steps

    def actor(self, cell: ImitationCell, state: ImitationState) -> Any:
        return cell.student.with_parameters(state[0].parameters)

    def labels(self, cell: ImitationCell, inputs: jax.Array) -> jax.Array:
        return as_taken(cell.environment.actions, cell.teacher.act(inputs))

    def loss(self, student: Actor, inputs: jax.Array, labels: jax.Array) -> jax.Array:
        return -student.distribution(inputs).log_probability(labels).mean()

    def init(self, cell: ImitationCell) -> ImitationState:
        key = cell.seed.start_key()
        pair: Any = _Taught(cell.student, cell.teacher)
        episodes = Episodes.start(cell.environment, pair, key, self.environments)
        return TrainState.start(cell.student.parameters), episodes

    def step(
        self, cell: ImitationCell, state: ImitationState, index: jax.Array
    ) -> tuple[ImitationState, Any]:
        (train_state, episodes), student = state, self.actor(cell, state)
        key = cell.seed.step_key(index)
        pair: Any = _Taught(student, cell.teacher)
        episodes, visited = collect(cell.environment, pair, episodes, key, self.steps)
        own, teachers = jax.vmap(pair.apart)(visited.inputs)
        labels = jax.vmap(lambda inputs: self.labels(cell, inputs))(teachers)
        steps = visited.replace(inputs=own, states=None), labels
        batches = jax.tree.map(lambda leaf: as_columns(leaf, self.minibatches), steps)

        def loss(parameters: Any, batch: tuple[Any, jax.Array]) -> jax.Array:
            now = student.with_parameters(parameters)
            return self.loss(now, recalled(now, batch[0], self.steps), batch[1])

        train_state = train_state.minimise(loss, batches, cell.learning_rate(index), self.epochs)
        return (train_state, episodes), train_state.parameters
