"""Stopping a run that gains nothing more, on a task whose steps are expensive.

On other tasks the last small gains are worth their time.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from rcjax.core.dynamics import Dynamics
from rcjax.core.episodes import play
from rcjax.engine import stages
from rcjax.engine.traces import storable
from rcjax.estimate.learning.imitation import Imitation
from rcjax.estimate.learning.training import Training, is_solved

# A rise counts if it is this share of all that was gained.
GAIN = 0.005
# Exploration fades long after the policy has settled. So where episodes are short, a run is judged
# by a probe: the same few episodes without exploration, which add a fifth to its steps.
PROBED_HORIZON, PROBE_EPISODES, PROBE_SHARE = 250, 16, 0.2
# A run waits at least so many probes, and so many iterations, for a rise.
PROBES, PATIENCE = 3, 20
PROBED_CHECKPOINTS = 20
SMOOTHING = 0.2


class Progress(struct.PyTreeNode):
    """A run's return, `smoothed`: at `first`, at its `best`, and `when` that was."""

    smoothed: jax.Array
    first: jax.Array
    best: jax.Array
    when: jax.Array

    def updated(self, mean: Any, error: Any, index: Any, smoothing: float = 1.0) -> "Progress":
        """A `mean` of NaN says nothing."""
        is_new = jnp.isnan(self.smoothed)
        smoothed = jnp.where(is_new, mean, self.smoothed + smoothing * (mean - self.smoothed))
        first = jnp.where(is_new, mean, self.first)
        rose = is_new | (smoothed > self.best + jnp.maximum(GAIN * (self.best - first), error))
        best, when = jnp.where(rose, smoothed, self.best), jnp.where(rose, index, self.when)
        return Progress(smoothed, first, best, when)

    def is_flat(self, index: Any, patience: int) -> jax.Array:
        """Whether it has gained nothing for as long as it took to reach its best."""
        return index - self.when >= jnp.maximum(self.when, patience)


@storable
class Watched(NamedTuple):
    report: Any
    converged: jax.Array


@dataclasses.dataclass(frozen=True)
class _Watching:
    """It probes once in `period` iterations, or with 0 goes by the returns of exploration."""

    algorithm: Any
    period: int
    must_learn: bool

    def init(self, cell: Any) -> tuple[Any, Progress]:
        unknown = jnp.float32(jnp.nan)
        return self.algorithm.init(cell), Progress(unknown, unknown, unknown, jnp.int32(0))

    def step(self, cell: Any, carried: Any, index: jax.Array) -> tuple[Any, Watched]:
        (state, report), progress = self.algorithm.step(cell, carried[0], index), carried[1]

        def probed() -> Progress:
            actor = self.algorithm.actor(cell, carried[0])
            returns = play(cell.environment, actor, cell.seed.start_key(), PROBE_EPISODES)
            return progress.updated(returns.mean(), 0.0, index)

        if self.period:
            progress = jax.lax.cond(index % self.period == 0, probed, lambda: progress)
        else:
            latest = state[1].episodes.last_return
            error = latest.std() / len(latest) ** 0.5
            progress = progress.updated(latest.mean(), error, index, SMOOTHING)
        converged = progress.is_flat(index, max(PATIENCE, PROBES * self.period))
        if self.must_learn or not self.period:
            converged &= progress.best > progress.first
        return (state, progress), Watched(report, converged)

    def figures(self, watched: Watched) -> dict[str, jax.Array]:
        is_training = isinstance(self.algorithm, Training)
        return self.algorithm.figures(watched.report) if is_training else {}


def checkpoints(dynamics: Dynamics, usual: int) -> int:
    """A run stops only at a checkpoint, so it gets more where probes show when it is done."""
    return max(usual, PROBED_CHECKPOINTS) if _is_probed(dynamics) else usual


def run(
    algorithm: Training | Imitation, cells: list[Any], *, must_learn: bool, **stage: Any
) -> list[stages.Outcome]:
    """As `stages.run`. With `must_learn`, a run that has not yet gained anything goes on."""
    dynamics, period = cells[0].environment.dynamics, 0
    if _is_probed(dynamics):
        steps = PROBE_EPISODES * dynamics.horizon / PROBE_SHARE
        period = math.ceil(steps / algorithm.steps_per_iteration)
    if not (period or isinstance(algorithm, Training)):
        return stages.run(algorithm, cells, **stage)
    outcomes = stages.run(_Watching(algorithm, period, must_learn), cells, until=_is_done, **stage)
    return [stages.Outcome([each.report for each in outcome.reports]) for outcome in outcomes]


def _is_probed(dynamics: Dynamics) -> bool:
    return dynamics.costly and dynamics.horizon <= PROBED_HORIZON


def _is_done(watched: Watched) -> bool:
    report = watched.report
    return bool(watched.converged) or (hasattr(report, "solved") and is_solved(report))
