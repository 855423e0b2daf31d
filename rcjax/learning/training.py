"""Reinforcement learning of one actor on one task: an expert, or an adapter around a policy."""

import dataclasses
from functools import partial
from typing import Any, Generic, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from rcjax.engine.seeds import Seed
from rcjax.engine.traces import storable
from rcjax.learning.environment import Environment
from rcjax.learning.learner import Learner
from rcjax.learning.train_state import Schedule, TrainState
from rcjax.networks.policies import AnyActor

# In standard errors of the mean of each environment's last return.
SOLVED_MARGIN = 3.0
# A rise counts if it is this share of all that was gained. A run waits so many iterations for one.
GAIN, PATIENCE = 0.005, 25
SMOOTHING = 0.2


class TrainingCell(struct.PyTreeNode, Generic[AnyActor]):
    environment: Environment
    actor: AnyActor
    critic: Any
    learning_rate: Schedule
    seed: Seed


@storable
class TrainingReport(NamedTuple):
    """`solved` says that the actor reaches the threshold even while it explores."""

    parameters: Any
    critic_weights: Any
    solved: jax.Array
    converged: jax.Array


def is_solved(report: TrainingReport) -> bool:
    return bool(report.solved)


def is_done(report: TrainingReport) -> bool:
    """For a task whose steps are dear. On others, the last small gains are worth their time."""
    return bool(report.solved or report.converged)


class Progress(struct.PyTreeNode):
    """The exploring return, `smoothed`: at `first`, at its `best`, and `when` that was."""

    smoothed: jax.Array
    first: jax.Array
    best: jax.Array
    when: jax.Array

    def updated(self, latest: jax.Array, index: jax.Array) -> "Progress":
        """`latest` has each environment's last return, and is NaN until all have ended one."""
        mean, error = latest.mean(), latest.std() / len(latest) ** 0.5
        is_new = jnp.isnan(self.smoothed)
        smoothed = jnp.where(is_new, mean, self.smoothed + SMOOTHING * (mean - self.smoothed))
        first = jnp.where(is_new, mean, self.first)
        rose = is_new | (smoothed > self.best + jnp.maximum(GAIN * (self.best - first), error))
        return Progress(
            smoothed,
            first,
            *jax.tree.map(partial(jnp.where, rose), (smoothed, index), (self.best, self.when)),
        )

    def converged(self, index: jax.Array) -> jax.Array:
        """It has learnt, and then gained nothing for as long again. A stuck run goes on."""
        return (self.best > self.first) & (index - self.when >= jnp.maximum(self.when, PATIENCE))


@dataclasses.dataclass(frozen=True)
class Training:
    learner: Learner

    def init(self, cell: TrainingCell) -> tuple[TrainState, Any, Progress]:
        key = cell.seed.start_key()
        sampler = self.learner.start(cell.environment, cell.actor, cell.critic, key)
        unknown = jnp.float32(jnp.nan)
        progress = Progress(unknown, unknown, unknown, jnp.int32(0))
        return TrainState.start(cell.actor.parameters), sampler, progress

    def step(
        self, cell: TrainingCell, state: tuple[TrainState, Any, Progress], index: jax.Array
    ) -> tuple[tuple[TrainState, Any, Progress], TrainingReport]:
        learner, learning_rate = self.learner, cell.learning_rate(index)
        train_state, sampler, progress = state

        def loss(parameters: Any, batch: Any) -> jax.Array:
            return learner.loss(cell.actor.with_parameters(parameters), batch)

        actor = cell.actor.with_parameters(train_state.parameters)
        key = cell.seed.step_key(index)
        sampler, batch = learner.observe(
            cell.environment, actor, cell.critic, sampler, key, learning_rate
        )
        train_state = learner.descend(train_state, loss, batch, learning_rate)
        latest = sampler.episodes.last_return
        least = latest.mean() - SOLVED_MARGIN * latest.std() / len(latest) ** 0.5
        solved = least >= cell.environment.threshold  # false if either is not known yet
        progress = progress.updated(latest, index)
        weights = train_state.parameters, sampler.critic.parameters
        return (train_state, sampler, progress), TrainingReport(
            *weights, solved, progress.converged(index)
        )
