"""A gradient-free search for a hard π₂, for when H and G are small enough to try in full.

It is the cross-entropy method over affine policies, which on discrete observations are tables.
It sees the deterministic scores themselves, so it can go right up to the edge of admissibility.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from rcjax.core.environment import Environment
from rcjax.core.episodes import play
from rcjax.core.networks import policies
from rcjax.core.networks.function_spaces import Perceptron
from rcjax.core.networks.maps import Map
from rcjax.core.networks.policies import Policy
from rcjax.core.networks.wrapped import Adapter, Wrapped
from rcjax.core.seeds import Seed, split
from rcjax.engine import progress, stages
from rcjax.estimate.learning import evaluation
from rcjax.estimate.prepare import Prepared

MAX_ADAPTERS = 32
CHECKPOINTS = 12
# What a policy's fitness loses for each unit by which its score on task 2 falls short.
SHORTFALL_PENALTY = 30.0


class SearchCell(struct.PyTreeNode):
    """`adapters` holds every member of H × G, stacked."""

    task1: Environment
    task2: Environment
    adapters: Adapter
    passing_score: float
    seed: Seed


class Population(struct.PyTreeNode):
    """A Gaussian over coefficients, `[actions, observations + 1]`; the last column is the bias.

    Its covariance is that of `deviations`, the latest elites' offsets from the mean of their day.
    Admissible policies lie in narrow, slanting valleys, which a diagonal one cannot follow.
    """

    mean: jax.Array
    deviations: jax.Array


@dataclasses.dataclass(frozen=True)
class CrossEntropy:
    """Reports the fittest policy's coefficients, and the index of its best adapter."""

    population: int = 40
    elite: int = 8
    memory: int = 32
    episodes: int = 48
    jitter: float = 0.05

    def init(self, cell: SearchCell) -> Population:
        shape = (cell.task2.actions.size, cell.task2.observations.size + 1)
        deviations = jax.random.normal(cell.seed.start_key(), (self.memory, *shape))
        return Population(jnp.zeros(shape), deviations)

    def step(self, cell: SearchCell, state: Population, index: jax.Array) -> tuple[Population, Any]:
        mix_key, jitter_key, *episode_keys = split(cell.seed.step_key(index), 4)
        mixes = jax.random.normal(mix_key, (self.population, self.memory)) / self.memory**0.5
        offsets = jnp.tensordot(mixes, state.deviations, 1)
        # Jitter reaches the directions that the remembered elites do not span.
        jitter = self.jitter * (state.deviations.std() + state.mean.std())
        offsets += jitter * jax.random.normal(jitter_key, offsets.shape)
        members = state.mean + offsets
        fitness, adapters = jax.vmap(lambda one: self._fitness(cell, one, *episode_keys))(members)

        _, best = jax.lax.top_k(jnp.nan_to_num(fitness, nan=-jnp.inf), self.elite)
        deviations = jnp.concatenate([offsets[best], state.deviations[: -self.elite]])
        state = Population(members[best].mean(0), deviations)
        return state, (members[best[0]], adapters[best[0]], fitness[best[0]])

    def _fitness(
        self, cell: SearchCell, coefficients: jax.Array, key1: jax.Array, key2: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        policy = _affine_policy(cell.task2, coefficients)

        def normalised(task: Environment, actor: Any, key: jax.Array, fewer: int = 1) -> jax.Array:
            episodes = evaluation.episode_count(task, self.episodes) // fewer
            return task.normalised(play(task, actor, key, episodes).mean())

        fewer = min(len(cell.adapters.log_std), 4)
        transferred = jax.vmap(
            lambda adapter: normalised(cell.task1, Wrapped(policy, adapter), key1, fewer)
        )(cell.adapters)
        # Aiming halfway inside the tolerance leaves room for the noise of so few episodes.
        shortfall = (1 + cell.passing_score) / 2 - normalised(cell.task2, policy, key2)
        fitness = -transferred.max() - SHORTFALL_PENALTY * jnp.maximum(shortfall, 0.0)
        return fitness, transferred.argmax()


def few_adapters(problem: Prepared) -> list[Adapter]:
    """All of H × G, if it is small enough to search against, and the preset affords searches."""
    most = min(MAX_ADAPTERS, problem.effort.enumerated) if problem.effort.search_runs else 0
    return problem.random_adapter(problem.seed("search")).members(most) or []


def search(problem: Prepared) -> list[list[Wrapped]]:
    """The checkpoints of each run, none if it diverged. No runs if H × G is too large."""
    adapters = few_adapters(problem)
    if not adapters:
        return []
    progress.announce("Searching affine policies")
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *adapters)
    cells = [
        SearchCell(
            problem.task1,
            problem.task2,
            stacked,
            problem.passing_score,
            problem.seed("search", run),
        )
        for run in range(problem.effort.search_runs)
    ]
    generations = problem.effort.search_generations
    outcomes = stages.run(
        CrossEntropy(),
        cells,
        steps=generations,
        chunks=CHECKPOINTS,
        label="Searching",
    )

    # In the experts' architecture, the policies share the compiled programs of other candidates.
    network = problem.second.explorer(problem.seed("search")).network

    def wrapped(coefficients: np.ndarray, adapter: int, fitness: float) -> Wrapped:
        embedded = network.affine(coefficients[:, :-1], coefficients[:, -1:])
        assert embedded is not None
        return Wrapped(policies.unrestricted(embedded), adapters[adapter])

    return [
        [] if outcome.failed else [wrapped(*report) for report in outcome.reports]
        for outcome in outcomes
    ]


def _affine_policy(task: Environment, coefficients: jax.Array) -> Policy:
    weights = {"output": {"kernel": coefficients[:, :-1], "bias": coefficients[:, -1:]}}
    return policies.unrestricted(Map(Perceptron(()), weights, task.observations, task.actions))
