"""Reinforcement learning of one actor on one task: an expert, or an adapter around a policy."""

import dataclasses
from typing import Any, Generic

import jax
from flax import struct

from rcjax.engine.seeds import Seed
from rcjax.learning.descent import Descent, Schedule
from rcjax.learning.environment import Environment
from rcjax.learning.learner import Learner
from rcjax.networks.policies import AnyActor


class TrainingCell(struct.PyTreeNode, Generic[AnyActor]):
    environment: Environment
    actor: AnyActor
    critic: Any
    rate: Schedule
    seed: Seed


class TrainingReport(struct.PyTreeNode):
    parameters: Any
    critic_weights: Any


@dataclasses.dataclass(frozen=True)
class Training:
    learner: Learner

    def init(self, cell: TrainingCell) -> tuple[Descent, Any]:
        sampler = self.learner.start(cell.environment, cell.critic, cell.seed.start_key())
        return Descent.start(cell.actor.parameters), sampler

    def step(
        self, cell: TrainingCell, state: tuple[Descent, Any], index: jax.Array
    ) -> tuple[tuple[Descent, Any], TrainingReport]:
        learner, rate = self.learner, cell.rate(index)
        descent, sampler = state

        def loss(parameters: Any, batch: Any) -> jax.Array:
            return learner.loss(cell.actor.with_parameters(parameters), batch)

        actor = cell.actor.with_parameters(descent.parameters)
        key = cell.seed.step_key(index)
        sampler, batch = learner.observe(cell.environment, actor, cell.critic, sampler, key, rate)
        descent = learner.descend(descent, loss, batch, rate)
        return (descent, sampler), TrainingReport(descent.parameters, sampler.critic.parameters)
