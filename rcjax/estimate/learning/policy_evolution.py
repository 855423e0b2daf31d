"""Evolution of a small policy's weights. Each member of a generation has its own columns of one
batch of episodes, so a simulator steps them all in one call."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from rcjax.core import backend
from rcjax.core.environment import Environment
from rcjax.core.episodes import play
from rcjax.core.networks.policies import ContinuousPolicy, Policy
from rcjax.core.seeds import Seed, split
from rcjax.estimate.learning import evaluation
from rcjax.estimate.learning.evolution import Population
from rcjax.estimate.learning.presets import Effort

# The deviations that a population remembers: those of this many generations.
REMEMBERED = 4
# Few members in many dimensions would learn only noise, so they keep no deviations.
FEWEST_MEMBERS = 64
# Of the noise that is added in every direction, as a share of the first spread, and its decay.
JITTER, JITTER_DECAY = 0.2, 0.99


class Lineage(struct.PyTreeNode):
    """A search from one start. The genes whose `spread` is 0 stay as they are."""

    environment: Environment
    start: Policy
    population: Population
    spread: np.ndarray
    seed: Seed

    @property
    def policy(self) -> Policy:
        """The population's mean."""
        return _with_genes(self.start, np.asarray(self.population.mean))

    def after(self, population: Population, generations: int) -> Self:
        spread = self.spread * np.float32(JITTER_DECAY**generations)
        return self.replace(population=population, spread=spread, seed=self.seed.child("next"))


@dataclasses.dataclass(frozen=True)
class PolicyEvolution:
    """Reports the population."""

    population: int
    trials: int

    @classmethod
    def of(cls, effort: Effort, task: Environment) -> Self:
        trials = evaluation.episode_count(task, effort.solver_trials)
        return cls(effort.solver_population, max(1, trials))

    @property
    def one_per_device(self) -> bool:
        """A generation fills a core, and searches end with fewer lineages than a block holds."""
        return not backend.accelerated()

    def lineage(self, task: Environment, start: Policy, spread: np.ndarray, seed: Seed) -> Lineage:
        """`spread` is the first standard deviation of each gene."""
        remembers = self.population >= FEWEST_MEMBERS
        remembered = REMEMBERED * (self.population // 5) * remembers
        draws = seed.normal(len(spread) * remembered).reshape(len(spread), remembered)
        population = Population(genes(start), spread[:, None] * draws)
        return Lineage(task, start, population, spread * (JITTER if remembers else 1), seed)

    def init(self, cell: Lineage) -> Population:
        return cell.population

    def step(self, cell: Lineage, state: Population, index: jax.Array) -> tuple[Population, Any]:
        noise_key, episode_key = split(cell.seed.step_key(index))
        noise = jax.random.normal(noise_key, (state.draws, self.population // 2))
        members = state.members(noise, cell.spread[:, None] * JITTER_DECAY**index)
        actor = _with_genes(cell.start, jnp.tile(members, self.trials))
        count = self.population * self.trials
        returns = play(cell.environment, actor, episode_key, count, self.population)
        state = state.after(members, returns.reshape(self.trials, -1).mean(0))
        return state, state


def genes(policy: Policy) -> np.ndarray:
    """Its weights in one vector, with the subspace of its actions if they are continuous."""
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(_layers(policy))], dtype="f4")


def _layers(policy: Policy) -> dict[str, Any]:
    layers = {"network": policy.network.weights}
    if isinstance(policy, ContinuousPolicy):
        layers["subspace"] = {"kernel": policy.basis, "bias": policy.origin}
    return layers


def _with_genes(policy: Policy, genes: Any) -> Policy:
    """If `genes` has columns, each column of a batch gets a policy of its own."""
    blanks, structure = jax.tree.flatten_with_path(_layers(policy))
    leaves, batch = [], genes.shape[1:]
    for path, blank in blanks:
        own, genes = genes[: blank.size], genes[blank.size :]
        is_column = batch and path[-1] == jax.tree_util.DictKey("bias")
        leaves.append(own if is_column else own.reshape(blank.shape + batch))
    layers = jax.tree.unflatten(structure, leaves)
    policy = policy.replace(network=policy.network.replace(weights=layers["network"]))
    if subspace := layers.get("subspace"):
        return policy.replace(basis=subspace["kernel"], origin=subspace["bias"])
    return policy
