"""The search for an adapter by evolution, within a radius of the identity."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from rcjax.core.environment import Environment
from rcjax.core.episodes import play
from rcjax.core.networks.wrapped import Wrapped
from rcjax.core.seeds import Seed
from rcjax.estimate.learning import evaluation
from rcjax.estimate.learning.evolution import Population
from rcjax.estimate.learning.presets import Effort
from rcjax.estimate.search.attempts import Proposals, Search, pooled

# The length of a perturbation in the first generation and in the last, in radii.
FIRST_SPREAD, LAST_SPREAD = 1.5, 0.05


class EvolutionCell(struct.PyTreeNode):
    """The maps of `start` are each `Identity` or `NearIdentity`."""

    environment: Environment
    start: Wrapped
    radius: Any
    seed: Seed
    episodes: Seed


@dataclasses.dataclass(frozen=True)
class Evolution:
    """After each generation, the mean moves back into the ball."""

    generations: int
    population: int
    trials: int

    @classmethod
    def of(cls, effort: Effort, task: Environment) -> "Evolution":
        trials = evaluation.episode_count(task, effort.trials)
        return cls(effort.generations, effort.population, max(1, trials))

    def init(self, cell: EvolutionCell) -> jax.Array:
        return jnp.asarray(cell.start.adapter.change())

    def step(self, cell: EvolutionCell, mean: jax.Array, index: jax.Array) -> tuple[jax.Array, Any]:
        population, trials, radius = self.population, self.trials, cell.radius
        progress = index % self.generations / max(1, self.generations - 1)
        spread = radius * FIRST_SPREAD * (LAST_SPREAD / FIRST_SPREAD) ** progress
        parents = Population(mean, jnp.zeros((len(mean), 0)))
        noise = jax.random.normal(cell.seed.step_key(index), (parents.draws, population // 2))
        samples = parents.members(noise, spread / len(mean) ** 0.5)
        actor = cell.start.replace(
            adapter=cell.start.adapter.with_change(jnp.tile(_within(samples, radius), trials))
        )
        key = cell.episodes.step_key(index)
        returns = play(cell.environment, actor, key, population * trials, population)
        earned = jnp.nan_to_num(returns.reshape(trials, population).mean(0), nan=-jnp.inf)
        mean = _within(parents.after(samples, earned).mean, radius)
        # Members that diverge have lost, and do not fail the run.
        return mean, (mean, jnp.nan_to_num(earned.mean()))


def evolve(
    search: Search,
    starts: Sequence[tuple[Environment, Wrapped]],
    algorithm: Evolution,
    radius: float,
    restarts: int,
    seeds: Sequence[Seed],
) -> Proposals:
    """For each start with its seed, the best adapter that any restart ends with."""
    # Restarts meet the same episodes, so their last generations can be ranked.
    cells = [
        EvolutionCell(task, start, np.float32(radius), seed.child(restart), seed.child("episodes"))
        for (task, start), seed in zip(starts, seeds, strict=True)
        for restart in range(restarts)
    ]
    runs = search.train(algorithm, cells, algorithm.generations, f"Searching within {radius:g}")
    return [
        [start.adapter.with_change(change) for change, _ in sorted(ends, key=lambda x: -x[1])[:1]]
        for (_, start), ends in zip(starts, pooled(runs, len(starts)), strict=True)
    ]


def _within(changes: jax.Array, radius: jax.Array) -> jax.Array:
    return changes * jnp.minimum(1, radius / (jnp.linalg.norm(changes, axis=0) + 1e-20))
