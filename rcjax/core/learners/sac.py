"""Soft actor-critic (Haarnoja et al. 2018): Q networks, their targets, a tuned temperature."""

import dataclasses
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct

from rcjax.core.environment import Environment
from rcjax.core.episodes import Episodes, Transition, collect
from rcjax.core.learners.learner import Learner
from rcjax.core.learners.replay import Experience, ReplayBuffer
from rcjax.core.learners.train_state import TrainState
from rcjax.core.networks.coordinates import Coordinates, OneHot
from rcjax.core.networks.function_spaces import Perceptron
from rcjax.core.networks.mlp import forward
from rcjax.core.networks.policies import Actor
from rcjax.core.seeds import Seed, split

# In units of a typical step's reward.
INITIAL_TEMPERATURE = 0.1
# An actor that cannot change its entropy would drive the temperature without end.
LOG_TEMPERATURE_RANGE = (-12.0, 3.0)
# The share of the greatest entropy that a discrete actor keeps.
DISCRETE_ENTROPY = 0.3
# A continuous actor keeps this much for each dimension: a spread of a tenth of the action's range.
CONTINUOUS_ENTROPY = -0.3
# Values that are normalised reach about this size.
LARGEST_VALUE = 5.0
PERIODIC_LAYERS = (128, 128, 128)


class QCritic(struct.PyTreeNode):
    """Q networks with stacked weights: two, or one whose first layer is `periodic`."""

    weights: Any
    actions: Coordinates
    periodic: bool = struct.field(pytree_node=False, default=False)

    def __call__(self, inputs: jax.Array, action: jax.Array) -> jax.Array:
        """`[networks, batch]`. It sees the action that the task receives."""
        if not isinstance(self.actions, OneHot):
            action = self.actions.confine(action)
        inputs = jnp.concatenate([inputs, action])
        return jax.vmap(lambda each: forward(each, inputs, jax.nn.relu, self.periodic)[0])(
            self.weights
        )


class Batch(struct.PyTreeNode):
    """Replayed observations, and what judges an actor on them. `sign` is 0 while warming up."""

    inputs: jax.Array
    key: jax.Array
    critic: QCritic
    temperature: jax.Array
    sign: jax.Array


class Returns(struct.PyTreeNode):
    """The discounted sum of each episode's rewards so far, and the largest size that any had."""

    running: jax.Array
    largest: jax.Array

    @property
    def reward_scale(self) -> jax.Array:
        return jnp.where(self.largest > 0, LARGEST_VALUE / self.largest, 1.0)

    def updated(self, step: Transition, discount: float) -> Self:
        running = discount * self.running + step.reward
        largest = jnp.maximum(self.largest, jnp.abs(running).max())
        return type(self)(jnp.where(step.ended, 0.0, running), largest)


class Sampler(struct.PyTreeNode):
    episodes: Episodes
    replay: ReplayBuffer
    critic: TrainState
    target_weights: Any
    log_temperature: TrainState
    returns: Returns | None = None


@dataclasses.dataclass(frozen=True)
class SAC(Learner):
    """An iteration is one step of each of `environments`, and one update on `batch` transitions.

    For the first `warm_up` the actor stays as it is, so that a new critic cannot undo its training.

    Attributes:
        excess_cost: what an actor pays for actions outside their bounds, where it stops exploring.
        hold: for how many of the task's steps each action lasts. The discount is for them all.
        normalise: whether rewards are scaled by the largest return so far, since random actions
            may meet none. The critic's values are then not in the units of `reward_scale`.
        periodic: whether one critic with a periodic first layer takes the place of the twins.
    """

    environments: int = 16
    batch: int = 200
    history: int = 8192
    lookahead: int = 3
    warm_up: int = 200
    tau: float = 0.02
    learning_rate: float = dataclasses.field(default=2e-3, compare=False)
    excess_cost: float = 0.05
    hold: int = 1
    normalise: bool = False
    periodic: bool = False
    off_policy = True

    @property
    def steps_per_iteration(self) -> int:
        return self.environments * self.hold

    def loss(self, actor: Actor, batch: Batch) -> jax.Array:
        value = batch.sign * _soft_value(actor, batch)[0]
        cost = self.excess_cost * _excess(actor, batch)
        return (jnp.maximum(batch.sign, 0) * cost - value).mean()

    def opposed_loss(self, actor: Actor, batch: Batch) -> jax.Array:
        """Algorithm 2's adversary lowers Q₁ itself, and has no stake in the entropy."""
        return self.loss(actor, batch.replace(sign=-batch.sign, temperature=0 * batch.temperature))

    def new_critic(
        self, hidden: tuple[int, ...], environment: Environment, seed: Seed, memory: int = 0
    ) -> QCritic:
        inputs = environment.observations.size + memory + environment.actions.size
        hidden, count = (PERIODIC_LAYERS, 1) if self.periodic else (hidden, 2)
        each = [Perceptron(hidden, skip=False).init(seed.child(i), inputs, 1) for i in range(count)]
        weights = jax.tree.map(lambda *x: x[0].__array_namespace__().stack(x), *each)
        if self.periodic:
            # Phases that are spread evenly are as good as random ones, and need no key.
            phases = np.linspace(-np.pi, np.pi, hidden[0], dtype=np.float32)[:, None]
            weights["hidden0"]["bias"] = weights["hidden0"]["bias"] + phases
        return QCritic(weights, environment.actions, self.periodic)

    def start(
        self, environment: Environment, actor: Actor, critic: QCritic, key: jax.Array
    ) -> Sampler:
        returns = Returns(jnp.zeros(self.environments), jnp.float32(0))
        return Sampler(
            episodes=Episodes.start(environment, actor, key, self.environments),
            replay=ReplayBuffer.empty(
                environment, actor.memory_size, self.history, self.environments
            ),
            critic=TrainState.start(critic.weights),
            target_weights=critic.weights,
            log_temperature=TrainState.start(jnp.float32(0)),
            returns=returns if self.normalise else None,
        )

    def observe(
        self,
        environment: Environment,
        actor: Actor,
        critic: QCritic,
        sampler: Sampler,
        key: jax.Array,
        learning_rate: Any,
    ) -> tuple[Sampler, Batch]:
        act_key, draw_key, critic_key, batch_key = split(key, 4)
        episodes, steps = collect(environment.held(self.hold), actor, sampler.episodes, act_key, 1)
        step = jax.tree.map(lambda leaf: leaf[0], steps)
        replay = sampler.replay.insert(step)
        sampler = sampler.replace(episodes=episodes, replay=replay)
        if sampler.returns is not None:
            returns = sampler.returns.updated(step, environment.discount)
            sampler = sampler.replace(returns=returns)
            environment = environment.replace(reward_scale=returns.reward_scale)
        # A stored NaN might never be drawn, so it is made to fail the cell at once.
        learning_rate += 0 * (steps.reward.sum() + steps.next_inputs.sum())
        drawn = replay.draw(environment, draw_key, self.batch, self.lookahead)
        sampler = self._update_critic(
            environment, actor, critic, sampler, drawn, critic_key, learning_rate
        )
        return sampler, self._batch(environment, critic, sampler, drawn, batch_key)

    def sample(
        self,
        environment: Environment,
        actor: Actor,
        critic: QCritic,
        sampler: Sampler,
        key: jax.Array,
    ) -> tuple[Sampler, Batch]:
        draw_key, noise_key = split(key)
        drawn = sampler.replay.draw(environment, draw_key, self.batch, 1)
        return sampler, self._batch(environment, critic, sampler, drawn, noise_key)

    def _batch(
        self,
        environment: Environment,
        critic: QCritic,
        sampler: Sampler,
        drawn: Experience,
        key: jax.Array,
    ) -> Batch:
        critic = critic.replace(weights=sampler.critic.parameters)
        sign = jnp.where(sampler.replay.inserted > self.warm_up, 1.0, 0.0)
        return Batch(drawn.inputs, key, critic, _temperature(environment, sampler), sign)

    def _update_critic(
        self,
        environment: Environment,
        actor: Actor,
        critic: QCritic,
        sampler: Sampler,
        drawn: Experience,
        key: jax.Array,
        learning_rate: Any,
    ) -> Sampler:
        target = critic.replace(weights=sampler.target_weights)
        temperature = _temperature(environment, sampler)
        later = Batch(drawn.next_inputs, key, target, temperature, jnp.float32(1))
        value, entropy = _soft_value(actor, later)
        q_value = environment.reward_scale * drawn.reward + drawn.discount * value

        def squared_error(weights: Any, q_value: jax.Array) -> jax.Array:
            estimates = critic.replace(weights=weights)(drawn.inputs, drawn.action)
            return ((estimates - q_value) ** 2).mean()

        fitted = sampler.critic.step(squared_error, q_value, learning_rate)
        excess = entropy.mean() - _target_entropy(environment.actions)
        tuned = sampler.log_temperature.step(jnp.multiply, excess, learning_rate)
        return sampler.replace(
            critic=fitted,
            target_weights=optax.incremental_update(
                fitted.parameters, sampler.target_weights, self.tau
            ),
            log_temperature=tuned.replace(
                parameters=jnp.clip(tuned.parameters, *LOG_TEMPERATURE_RANGE)
            ),
        )


def _soft_value(actor: Actor, batch: Batch) -> tuple[jax.Array, jax.Array]:
    """E[min Q - temperature × log p] and the entropy. Over discrete choices they are exact."""
    distribution = actor.distribution(batch.inputs)
    shares, actions = distribution.branches(batch.key)
    q_values = jax.vmap(lambda action: batch.critic(batch.inputs, action).min(0))(actions)
    entropy = -(shares * jax.vmap(distribution.log_probability)(actions)).sum(0)
    return (shares * q_values).sum(0) + batch.temperature * entropy, entropy


def _excess(actor: Actor, batch: Batch) -> jax.Array | float:
    space = batch.critic.actions
    if isinstance(space, OneHot):
        return 0.0
    shares, actions = actor.distribution(batch.inputs).branches(batch.key)
    excess = actions - jax.lax.stop_gradient(jax.vmap(space.confine)(actions))
    return (shares * (excess**2).sum(1)).sum(0)


def _temperature(environment: Environment, sampler: Sampler) -> jax.Array:
    factor = jnp.exp(sampler.log_temperature.parameters)
    return INITIAL_TEMPERATURE * environment.typical_reward * factor


def _target_entropy(actions: Coordinates) -> float:
    if isinstance(actions, OneHot):
        return DISCRETE_ENTROPY * math.log(actions.size)
    return CONTINUOUS_ENTROPY * actions.size
