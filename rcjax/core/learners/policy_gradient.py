"""The learners that need fresh batches: the paper's policy gradient, and PPO."""

import dataclasses
import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from rcjax.core.environment import Environment
from rcjax.core.episodes import Episodes, as_columns, collect, recalled
from rcjax.core.learners import critic as critics
from rcjax.core.learners.learner import Learner, Loss
from rcjax.core.learners.train_state import TrainState
from rcjax.core.networks.distributions import TINY, Categorical, Distribution
from rcjax.core.networks.maps import Map
from rcjax.core.networks.policies import Actor
from rcjax.core.networks.products import few_launches
from rcjax.core.seeds import Seed

GOLDEN_RATIO = (1 + 5**0.5) / 2


class Batch(struct.PyTreeNode):
    """Fresh transitions, with minibatches first and examples last."""

    inputs: jax.Array
    action: jax.Array
    log_probability: jax.Array
    advantage: jax.Array
    q_value: jax.Array
    ended: jax.Array


class Sampler(struct.PyTreeNode):
    """What a learner keeps for each task: episodes under way, and a critic in training."""

    episodes: Episodes
    critic: TrainState
    moments: critics.Moments | None = None


@dataclasses.dataclass(frozen=True)
class PolicyGradient(Learner):
    """One step on the paper's loss for each batch of `environments` × `steps` transitions.

    Attributes:
        normalise: whether advantages and the critic's targets are standardised by running moments,
            so that learning does not depend on the size of the rewards that random actions meet.
        stagger: whether the first episodes are cut to different lengths, so that a batch holds
            every phase of an episode.
    """

    environments: int = 40
    steps: int = 25
    epochs: int = 1
    minibatches: int = 1
    gae_lambda: float = 0.95
    # It reaches a program as a traced schedule, so learners that differ only here share one.
    learning_rate: float = dataclasses.field(default=3e-3, compare=False)
    normalise: bool = False
    stagger: bool = False

    def loss(self, actor: Actor, batch: Batch) -> jax.Array:
        """L = -mean(Q log p(a)), Appendix B. Taking V from Q leaves the expected gradient as is."""
        distribution = actor.distribution(recalled(actor, batch, self.steps))
        return -(batch.advantage * distribution.log_probability(batch.action)).mean()

    def opposed_loss(self, actor: Actor, batch: Batch) -> jax.Array:
        """With the advantages negated, PPO's clip restrains the adversary too."""
        return self.loss(actor, batch.replace(advantage=-batch.advantage))

    def new_critic(
        self, hidden: tuple[int, ...], environment: Environment, seed: Seed, memory: int = 0
    ) -> Map:
        return critics.new_critic(hidden, environment, seed, memory)

    def start(self, environment: Environment, actor: Actor, critic: Map, key: jax.Array) -> Sampler:
        episodes = Episodes.start(environment, actor, key, self.environments)
        if self.stagger:
            episodes = _staggered(episodes, environment.dynamics.horizon)
        moments = critics.Moments.start() if self.normalise else None
        return Sampler(episodes, TrainState.start(critic.weights), moments)

    def observe(
        self,
        environment: Environment,
        actor: Actor,
        critic: Map,
        sampler: Sampler,
        key: jax.Array,
        learning_rate: Any,
    ) -> tuple[Sampler, Batch]:
        return self._observe_each([(environment, actor, critic, sampler, key)], learning_rate)[0]

    def _observe_each(self, tasks: list[tuple], learning_rate: Any) -> list[tuple[Any, Any]]:
        """Under `few_launches`, critics of one shape are trained side by side."""
        sampled = [self.sample(*each) for each in tasks]
        fits = [functools.partial(self._fitted, each[2], learning_rate) for each in tasks]
        given = [(x.critic, x.moments, batch.inputs, batch.q_value) for x, batch in sampled]
        shapes = {tuple(leaf.shape for leaf in jax.tree.leaves(each)) for each in given}
        if few_launches.value and len(tasks) > 1 and len(shapes) == 1:
            stacked = jax.vmap(fits[0])(*jax.tree.map(lambda *each: jnp.stack(each), *given))
            fitted = [jax.tree.map(operator.itemgetter(at), stacked) for at in range(len(tasks))]
        else:
            fitted = [fit(*each) for fit, each in zip(fits, given, strict=True)]
        pairs = zip(sampled, fitted, strict=True)
        return [(sampler.replace(critic=critic), batch) for (sampler, batch), critic in pairs]

    def _fitted(
        self,
        critic: Map,
        learning_rate: Any,
        start: TrainState,
        moments: critics.Moments | None,
        inputs: jax.Array,
        targets: jax.Array,
    ) -> TrainState:
        def squared_error(weights: Any, batch: tuple[jax.Array, jax.Array]) -> jax.Array:
            values = critics.values(critic.replace(weights=weights), batch[0])
            return ((values - batch[1]) ** 2).mean()

        if moments is None:
            return self.descend(start, squared_error, (inputs, targets), learning_rate)

        # PopArt (van Hasselt et al., 2016). Outside the descent, values keep the task's units.
        centre, spread = moments.value_mean, moments.value_std
        start = critics.rescaled(start, 1 / spread, -centre / spread)
        standard = inputs, (targets - centre) / spread
        fitted = self.descend(start, squared_error, standard, learning_rate)
        return critics.rescaled(fitted, spread, centre)

    def sample(
        self, environment: Environment, actor: Actor, critic: Map, sampler: Sampler, key: jax.Array
    ) -> tuple[Sampler, Batch]:
        episodes, steps = collect(environment, actor, sampler.episodes, key, self.steps)
        critic = critic.replace(weights=sampler.critic.parameters)
        advantage, q_value = critics.advantages(environment, critic, steps, self.gae_lambda)
        advantage -= advantage.mean()
        if sampler.moments is not None:
            moments = sampler.moments.updated(advantage, q_value)
            sampler, advantage = sampler.replace(moments=moments), advantage / moments.advantage_std
        batch = Batch(
            steps.inputs, steps.action, steps.log_probability, advantage, q_value, steps.ended
        )
        # Minibatches go by environment. Those are independent, so nothing needs shuffling.
        minibatches = jax.tree.map(lambda leaf: as_columns(leaf, self.minibatches), batch)
        return sampler.replace(episodes=episodes), minibatches

    def descend(
        self, train_state: TrainState, loss: Loss, batch: Any, learning_rate: Any
    ) -> TrainState:
        return train_state.minimise(loss, batch, learning_rate, self.epochs)

    def average(self, loss: Loss, parameters: Any, batch: Any) -> jax.Array:
        return jax.vmap(loss, (None, 0))(parameters, batch).mean()


@dataclasses.dataclass(frozen=True)
class PPO(PolicyGradient):
    """Several steps for each batch, on the clipped surrogate of Schulman et al. (2017).

    Attributes:
        entropy_cost: the weight of the entropy bonus, in the units of the advantages. In a Box
            the entropy is the mean over its dimensions, so that one weight suits any robot.
    """

    environments: int = 32
    steps: int = 32
    epochs: int = 4
    minibatches: int = 4
    clip: float = 0.2
    entropy_cost: float = 0.0

    def loss(self, actor: Actor, batch: Batch) -> jax.Array:
        distribution = actor.distribution(recalled(actor, batch, self.steps))
        log_probability = distribution.log_probability(batch.action)
        # A narrow Gaussian that moves can overflow the ratio, far outside the clip's range.
        ratio = jnp.exp(jnp.minimum(log_probability - batch.log_probability, 10.0))
        clipped = jnp.clip(ratio, 1 - self.clip, 1 + self.clip)
        loss = -jnp.minimum(ratio * batch.advantage, clipped * batch.advantage).mean()
        return loss - self.entropy_cost * _entropy(distribution) if self.entropy_cost else loss


def _entropy(distribution: Distribution) -> jax.Array:
    """Of a batch on average, up to a constant. A mixture counts the noise around its means."""
    if isinstance(distribution, Categorical):
        probabilities = distribution.probabilities
        return -(probabilities * jnp.log(probabilities + TINY)).sum(0).mean()
    # Noise wider than the range of actions is clipped away, so it earns no more.
    return jnp.minimum(distribution.log_std, 0.0).mean()


def _staggered(episodes: Episodes, horizon: int) -> Episodes:
    """The returns of episodes that are cut short mean nothing, so they count as unknown."""
    count = len(episodes.elapsed)
    # Neighbours share a minibatch, and the golden ratio spreads any run of them evenly.
    elapsed = (np.arange(count) * GOLDEN_RATIO % 1 * horizon).astype(np.int32)
    earned = jnp.where(elapsed > 0, jnp.nan, episodes.earned)
    return episodes.replace(elapsed=jnp.asarray(elapsed), earned=earned)
