"""A gradient-free search for a hard π₂, for when H and G are small enough to try in full.

It is an evolution strategy over affine policies, which on discrete observations are tables.
It sees the deterministic scores themselves, so it can go right up to the edge of admissibility.
"""

import dataclasses
from typing import Any, NamedTuple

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
from rcjax.estimate.learning.evolution import Population
from rcjax.estimate.prepare import Prepared

MAX_ADAPTERS = 32
CHECKPOINTS = 12
# What a policy's fitness loses for each unit by which its score on task 2 falls short.
SHORTFALL_PENALTY = 30.0
# The fitness of a policy that solves task 1, and falls a fifth short on task 2.
HOPELESS = -1 - SHORTFALL_PENALTY / 5


class SearchCell(struct.PyTreeNode):
    """`adapters` holds every member of H × G, stacked."""

    task1: Environment
    task2: Environment
    adapters: Adapter
    passing_score: float
    seed: Seed


class Fittest(NamedTuple):
    """Its `coefficients` are `[actions, observations + 1]`, with the bias last.

    `adapter` is the index of the best one around it.
    """

    coefficients: Any
    adapter: Any
    fitness: Any
    is_hopeless: Any


@dataclasses.dataclass(frozen=True)
class PolicySearch:
    """Admissible policies lie in narrow, slanting valleys, so the population remembers deviations.

    No policy counts as hopeless in the first `patience` generations.
    """

    patience: int
    population: int = 40
    memory: int = 32
    episodes: int = 48
    jitter: float = 0.05

    def init(self, cell: SearchCell) -> Population:
        size = cell.task2.actions.size * (cell.task2.observations.size + 1)
        deviations = jax.random.normal(cell.seed.start_key(), (size, self.memory))
        return Population(jnp.zeros(size), deviations)

    def step(self, cell: SearchCell, state: Population, index: jax.Array) -> tuple[Population, Any]:
        noise_key, *episode_keys = split(cell.seed.step_key(index), 3)
        noise = jax.random.normal(noise_key, (state.draws, self.population // 2))
        # Jitter reaches the directions that the remembered deviations do not span.
        members = state.members(noise, self.jitter * (state.deviations.std() + state.mean.std()))
        tables = members.T.reshape(self.population, cell.task2.actions.size, -1)
        fitness, adapters = jax.vmap(lambda one: self._fitness(cell, one, *episode_keys))(tables)
        best = jnp.nan_to_num(fitness, nan=-jnp.inf).argmax()
        is_hopeless = (index + 1 >= self.patience) & (fitness[best] < HOPELESS)
        report = Fittest(tables[best], adapters[best], fitness[best], is_hopeless)
        return state.after(members, fitness), report

    def _fitness(
        self, cell: SearchCell, coefficients: jax.Array, key1: jax.Array, key2: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        policy = _affine_policy(cell.task2, coefficients)

        def normalised(task: Environment, actor: Any, key: jax.Array, fewer: int = 1) -> jax.Array:
            episodes = max(1, episode_count(task, self.episodes) // fewer)
            return task.normalised(play(task, actor, key, episodes).mean())

        fewer = min(len(cell.adapters.log_std), 4)
        transferred = jax.vmap(
            lambda adapter: normalised(cell.task1, Wrapped(policy, adapter), key1, fewer)
        )(cell.adapters)
        # Aiming halfway inside the tolerance leaves room for the noise of so few episodes.
        shortfall = (1 + cell.passing_score) / 2 - normalised(cell.task2, policy, key2)
        fitness = -transferred.max() - SHORTFALL_PENALTY * jnp.maximum(shortfall, 0.0)
        return fitness, transferred.argmax()


def episode_count(task: Environment, episodes: int) -> int:
    """As `evaluation` counts them. A costly task plays fewer still if its episodes are long."""
    longer = task.dynamics.horizon // evaluation.LONG_HORIZON if task.dynamics.costly else 1
    return max(1, evaluation.episode_count(task, episodes) // max(1, longer))


def few_adapters(problem: Prepared) -> list[Adapter]:
    """All of H × G, if it is small enough to search against."""
    most = min(MAX_ADAPTERS, problem.effort.enumerated) if problem.effort.search_runs else 0
    return problem.random_adapter(problem.seed("search")).members(most) or []


def search(problem: Prepared) -> list[list[Wrapped]]:
    """The checkpoints of each run, none if it diverged. No runs if H × G is too large."""
    adapters = few_adapters(problem)
    if not adapters:
        return []
    progress.announce("Searching for an affine policy that is hard to reuse")
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *adapters)
    seeds = [problem.seed("search", run) for run in range(problem.effort.search_runs)]
    tasks = problem.task1, problem.task2
    cells = [SearchCell(*tasks, stacked, problem.passing_score, seed) for seed in seeds]
    generations = problem.effort.search_generations
    outcomes = stages.run(
        PolicySearch(round(problem.effort.search_patience * generations)),
        cells,
        steps=generations,
        chunks=CHECKPOINTS,
        label="Searching",
        until=_is_hopeless,
    )

    # In the experts' architecture, the policies share the compiled programs of other candidates.
    network = problem.second.explorer(problem.seed("search")).network

    def wrapped(found: Fittest) -> Wrapped:
        embedded = network.affine(found.coefficients[:, :-1], found.coefficients[:, -1:])
        assert embedded is not None
        return Wrapped(policies.unrestricted(embedded), adapters[found.adapter])

    return [[] if outcome.failed else [*map(wrapped, outcome.reports)] for outcome in outcomes]


def _is_hopeless(found: Fittest) -> bool:
    return bool(found.is_hopeless)


def _affine_policy(task: Environment, coefficients: jax.Array) -> Policy:
    weights = {"output": {"kernel": coefficients[:, :-1], "bias": coefficients[:, -1:]}}
    return policies.unrestricted(Map(Perceptron(()), weights, task.observations, task.actions))
