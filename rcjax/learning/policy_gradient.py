"""The learners that need fresh batches: the paper's policy gradient, and PPO."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct

from rcjax.engine.seeds import Seed
from rcjax.learning import critic as critics
from rcjax.learning import rollout
from rcjax.learning.descent import Descent
from rcjax.learning.environment import Environment
from rcjax.networks.maps import Map
from rcjax.networks.policies import Actor


class Batch(struct.PyTreeNode):
    """Fresh transitions, with minibatches first and examples last."""

    features: jax.Array
    action: jax.Array
    log_probability: jax.Array
    advantage: jax.Array
    q_value: jax.Array

    def opposed(self) -> Self:
        """The batch of someone who wants the actor to fail. PPO's clip then restrains them too."""
        return self.replace(advantage=-self.advantage)


class Sampler(struct.PyTreeNode):
    """What a learner keeps for each task: episodes under way, and a critic in training."""

    episodes: rollout.Episodes
    critic: Descent


@dataclasses.dataclass(frozen=True)
class PolicyGradient:
    """One step on the paper's loss for each batch of `environments` × `steps` transitions."""

    environments: int = 40
    steps: int = 25
    epochs: int = 1
    minibatches: int = 1
    trace_decay: float = 0.95
    rate: float = 3e-3

    def loss(self, actor: Actor, batch: Batch) -> jax.Array:
        """L = -mean(Q log p(a)), Appendix B. Taking V from Q leaves the expected gradient as is."""
        log_probability = actor.distribution(batch.features).log_probability(batch.action)
        return -(batch.advantage * log_probability).mean()

    def new_critic(self, hidden: tuple[int, ...], environment: Environment, seed: Seed) -> Map:
        return critics.new_critic(hidden, environment, seed)

    def start(self, environment: Environment, critic: Map, key: jax.Array) -> Sampler:
        episodes = rollout.Episodes.start(environment, key, self.environments)
        return Sampler(episodes, Descent.start(critic.weights))

    def observe(
        self,
        environment: Environment,
        actor: Actor,
        critic: Map,
        sampler: Sampler,
        key: jax.Array,
        rate: Any,
    ) -> tuple[Sampler, Batch]:
        sampler, batch = self.sample(environment, actor, critic, sampler, key)

        def squared_error(weights: Any, batch: Batch) -> jax.Array:
            values = critic.replace(weights=weights)(batch.features)[0]
            return ((values - batch.q_value) ** 2).mean()

        fitted = self.descend(sampler.critic, squared_error, batch, rate)
        return sampler.replace(critic=fitted), batch

    def sample(
        self, environment: Environment, actor: Actor, critic: Map, sampler: Sampler, key: jax.Array
    ) -> tuple[Sampler, Batch]:
        episodes, steps = rollout.collect(environment, actor, sampler.episodes, key, self.steps)
        critic = critic.replace(weights=sampler.critic.parameters)
        advantage, q_value = critics.advantages(environment, critic, steps, self.trace_decay)
        advantage -= advantage.mean()
        batch = Batch(steps.features, steps.action, steps.log_probability, advantage, q_value)
        return sampler.replace(episodes=episodes), self._divide(batch)

    def _divide(self, steps: Any) -> Any:
        """Minibatches by environment: these are independent, so nothing needs shuffling."""
        return jax.tree.map(lambda leaf: rollout.as_columns(leaf, self.minibatches), steps)

    def descend(
        self, descent: Descent, loss: Callable[[Any, Any], jax.Array], batch: Any, rate: Any
    ) -> Descent:
        return descent.minimise(loss, batch, rate, self.epochs)


@dataclasses.dataclass(frozen=True)
class PPO(PolicyGradient):
    """Several steps for each batch, on the clipped surrogate of Schulman et al. (2017)."""

    environments: int = 32
    steps: int = 32
    epochs: int = 4
    minibatches: int = 4
    clip: float = 0.2

    def loss(self, actor: Actor, batch: Batch) -> jax.Array:
        log_probability = actor.distribution(batch.features).log_probability(batch.action)
        # A narrow Gaussian that moves can overflow the ratio, far outside the clip's range.
        ratio = jnp.exp(jnp.minimum(log_probability - batch.log_probability, 10.0))
        clipped = jnp.clip(ratio, 1 - self.clip, 1 + self.clip)
        return -jnp.minimum(ratio * batch.advantage, clipped * batch.advantage).mean()
