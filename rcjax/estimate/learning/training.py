"""Reinforcement learning of one actor on one task: an expert, or an adapter around a policy."""

import dataclasses
from typing import Any, Generic, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from rcjax.core.environment import Environment
from rcjax.core.learners.learner import Learner
from rcjax.core.learners.train_state import Schedule, TrainState
from rcjax.core.networks.policies import AnyActor
from rcjax.core.seeds import Seed
from rcjax.engine.traces import storable

# In standard errors of the mean of each environment's last return.
SOLVED_MARGIN = 3.0


class TrainingCell(struct.PyTreeNode, Generic[AnyActor]):
    environment: Environment
    actor: AnyActor
    critic: Any
    learning_rate: Schedule
    seed: Seed


@storable
class TrainingReport(NamedTuple):
    """`solved` says that the actor reaches the threshold even while it explores.

    `earned` is the exploring actor's mean return if that is `known`. A NaN would fail the cell.
    """

    parameters: Any
    critic_weights: Any
    solved: jax.Array
    earned: jax.Array
    known: jax.Array


def is_solved(report: TrainingReport) -> bool:
    return bool(report.solved)


@dataclasses.dataclass(frozen=True)
class Training:
    learner: Learner

    @property
    def steps_per_iteration(self) -> int:
        return self.learner.steps_per_iteration

    def actor(self, cell: TrainingCell, state: tuple[TrainState, Any]) -> Any:
        return cell.actor.with_parameters(state[0].parameters)

    def init(self, cell: TrainingCell) -> tuple[TrainState, Any]:
        key = cell.seed.start_key()
        sampler = self.learner.start(cell.environment, cell.actor, cell.critic, key)
        return TrainState.start(cell.actor.parameters), sampler

    def step(
        self, cell: TrainingCell, state: tuple[TrainState, Any], index: jax.Array
    ) -> tuple[tuple[TrainState, Any], TrainingReport]:
        learner, learning_rate = self.learner, cell.learning_rate(index)
        (train_state, sampler), key = state, cell.seed.step_key(index)

        def loss(parameters: Any, batch: Any) -> jax.Array:
            return learner.loss(cell.actor.with_parameters(parameters), batch)

        sampler, batch = learner.observe(
            cell.environment, self.actor(cell, state), cell.critic, sampler, key, learning_rate
        )
        train_state = learner.descend(train_state, loss, batch, learning_rate)
        latest = sampler.episodes.last_return
        least = latest.mean() - SOLVED_MARGIN * latest.std() / len(latest) ** 0.5
        solved = least >= cell.environment.threshold  # false if either is not known yet
        weights, known = (train_state.parameters, sampler.critic.parameters), jnp.isfinite(least)
        report = TrainingReport(*weights, solved, jnp.where(known, latest.mean(), 0.0), known)
        return (train_state, sampler), report

    def figures(self, report: TrainingReport) -> dict[str, jax.Array]:
        return {"return": report.earned} if report.known else {}
