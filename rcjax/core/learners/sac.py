"""Soft actor-critic (Haarnoja et al., 2018): a critic, its target, and a tuned temperature."""

import dataclasses
import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from flax import struct

from rcjax.core.environment import Environment
from rcjax.core.episodes import Episodes, collect
from rcjax.core.learners.learner import Learner
from rcjax.core.learners.q_critic import QCritic
from rcjax.core.learners.replay import Experience, ReplayBuffer
from rcjax.core.learners.train_state import TrainState
from rcjax.core.networks.coordinates import Coordinates, OneHot
from rcjax.core.networks.policies import Actor
from rcjax.core.seeds import Seed, fold, split

# In the critic's units.
INITIAL_TEMPERATURE = 0.01
# An actor that cannot change its entropy would drive the temperature without end.
LOG_TEMPERATURE_RANGE = (-12.0, 3.0)
# The share of the greatest entropy that a discrete actor keeps.
DISCRETE_ENTROPY = 0.3
# A continuous actor's entropy for each dimension falls with the learning rate, from the first to
# the second. Its noise then falls from a fifth of the action's range to a tenth.
CONTINUOUS_ENTROPY = (0.5, -0.3)
# The critic and the temperature learn this many times as fast as the actor. A faster actor
# follows the critic's errors, and a walker that has learnt drifts back into falling.
CRITIC_PACE = 4.0
# The actor's first rate is this, over the root of the run's updates, within the limits.
RATE_SCALE, RATE_LIMITS = 0.12, (1e-4, 3e-3)
# A run of more updates can fit a critic twice as wide, to a replay buffer four times as long.
SHORT_RUN = 50_000
# A target sums at least so many steps. A short run sums more, or its critic would hear of a slow
# fall only after the actor has drifted into it. With eight, old noise misleads a pendulum's critic.
MIN_LOOKAHEAD = 3


class Batch(struct.PyTreeNode):
    """Replayed observations, and what judges an actor on them. `sign` is 0 while warming up."""

    inputs: jax.Array
    key: jax.Array
    critic: QCritic
    temperature: jax.Array
    sign: jax.Array


class Sampler(struct.PyTreeNode):
    """What SAC keeps for each task.

    Attributes:
        returns: the highest and the lowest discounted sum of rewards from any earlier step until
            now, so that costs do not hide a prize. Like the critic, they go on past a time limit.
        first_rate: the learning rate at the start. The share that is gone is the run's progress.
    """

    episodes: Episodes
    replay: ReplayBuffer
    critic: TrainState
    target_layers: Any
    log_temperature: TrainState
    returns: jax.Array
    first_rate: jax.Array
    noise_key: jax.Array


@dataclasses.dataclass(frozen=True)
class SAC(Learner):
    """An iteration is one step of each of `environments`, and one update on `batch` transitions.

    For the first `warm_up` the actor stays as it is, so that a new critic cannot undo its training.

    Attributes:
        width: of the critic's hidden layers.
        periodic: whether the critic starts with a periodic layer. That about doubles the return on
            an acrobot's narrow goal, and halves the pace at which a robot learns to walk.
        history: how many steps of each environment the replay buffer holds.
        lookahead: how many steps of rewards a target sums before the critic takes over.
        persistence: for how many iterations the exploration noise stays the same. Noise that
            changes at every step cancels out before it has moved a robot.
        excess_cost: what an actor pays for actions outside their bounds, where it stops exploring.
        hold: for how many of the task's steps each action lasts. The discount is for them all.
    """

    environments: int = 16
    batch: int = 128
    width: int = 64
    periodic: bool = False
    history: int = 8192
    lookahead: int = 6
    persistence: int = 10
    warm_up: int = 200
    tau: float = 0.05
    learning_rate: float = dataclasses.field(default=1e-3, compare=False)
    excess_cost: float = 0.03
    hold: int = 1
    off_policy = True

    @classmethod
    def planned(cls, updates: int, environments: int = 16, hold: int = 1) -> Self:
        """The settings for a run of so many updates, over which its rate is to fall to 0."""
        lowest, highest = RATE_LIMITS
        rate = min(max(RATE_SCALE / math.sqrt(updates), lowest), highest)
        size = 1 if updates <= SHORT_RUN else 2
        return cls(
            environments=environments,
            width=size * cls.width,
            history=size**2 * cls.history * cls.environments // environments,
            lookahead=max(MIN_LOOKAHEAD, cls.lookahead // (size * hold)),
            persistence=max(1, cls.persistence // hold),
            learning_rate=rate,
            hold=hold,
        )

    @property
    def steps_per_iteration(self) -> int:
        return self.environments * self.hold

    def loss(self, actor: Actor, batch: Batch) -> jax.Array:
        judged = _judged(actor, batch)
        cost = self.excess_cost * judged.excess
        return (jnp.maximum(batch.sign, 0) * cost - batch.sign * judged.soft_value).mean()

    def opposed_loss(self, actor: Actor, batch: Batch) -> jax.Array:
        """Algorithm 2's adversary lowers Q₁ itself, and has no stake in the entropy."""
        return self.loss(actor, batch.replace(sign=-batch.sign, temperature=0 * batch.temperature))

    def new_critic(
        self, hidden: tuple[int, ...], environment: Environment, seed: Seed, memory: int = 0
    ) -> QCritic:
        return QCritic.random(self.width, self.periodic, environment, seed, memory)

    def start(
        self, environment: Environment, actor: Actor, critic: QCritic, key: jax.Array
    ) -> Sampler:
        start_key, noise_key = split(key)
        return Sampler(
            episodes=Episodes.start(environment, actor, start_key, self.environments),
            replay=ReplayBuffer.empty(
                environment, actor.memory_size, self.history, self.environments
            ),
            critic=TrainState.start(critic.weights),
            target_layers=critic.weights["layers"],
            log_temperature=TrainState.start(jnp.float32(0)),
            returns=jnp.zeros((2, self.environments)),
            first_rate=jnp.float32(0),
            noise_key=noise_key,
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
        noise_key = fold(sampler.noise_key, sampler.replay.inserted // self.persistence)
        episodes, steps = collect(
            environment.held(self.hold), actor, sampler.episodes, act_key, 1, noise_key=noise_key
        )
        step = jax.tree.map(lambda leaf: leaf[0], steps)
        gains, losses = sampler.returns
        earlier = jnp.stack([jnp.maximum(gains, 0), jnp.minimum(losses, 0)])
        returns = environment.discount * earlier + step.reward
        critic = critic.replace(weights=sampler.critic.parameters).having_seen(step.inputs, returns)
        sampler = sampler.replace(
            episodes=episodes,
            replay=sampler.replay.insert(step),
            critic=sampler.critic.replace(parameters=critic.weights),
            returns=jnp.where(step.terminated, 0.0, returns),
            first_rate=jnp.maximum(sampler.first_rate, learning_rate),
        )
        # A stored NaN might never be drawn, so it is made to fail the cell at once.
        learning_rate += 0 * (steps.reward.sum() + steps.next_inputs.sum())
        drawn = sampler.replay.draw(environment, draw_key, self.batch, self.lookahead)
        sampler = self._update_critic(actor, critic, sampler, drawn, critic_key, learning_rate)
        return sampler, self._batch(critic, sampler, drawn, batch_key)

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
        return sampler, self._batch(critic, sampler, drawn, noise_key)

    def _batch(self, critic: QCritic, sampler: Sampler, drawn: Experience, key: jax.Array) -> Batch:
        critic = critic.replace(weights=sampler.critic.parameters)
        sign = jnp.where(sampler.replay.inserted > self.warm_up, 1.0, 0.0)
        return Batch(drawn.inputs, key, critic, _temperature(sampler), sign)

    def _update_critic(
        self,
        actor: Actor,
        critic: QCritic,
        sampler: Sampler,
        drawn: Experience,
        key: jax.Array,
        learning_rate: Any,
    ) -> Sampler:
        target = critic.replace(weights={**critic.weights, "layers": sampler.target_layers})
        temperature = _temperature(sampler)
        later = Batch(drawn.next_inputs, key, target, temperature, jnp.float32(1))
        value, entropy, _ = _judged(actor, later)
        # The mean entropy would only shift every value, and could push them all off the atoms.
        value -= temperature * entropy.mean()
        q_value = critic.reward_scale * drawn.reward + drawn.discount * value

        def loss(weights: Any, q_value: jax.Array) -> jax.Array:
            return critic.replace(weights=weights).loss(drawn.inputs, drawn.action, q_value)

        fitted = sampler.critic.step(loss, q_value, CRITIC_PACE * learning_rate)
        weights = critic.replace(weights=fitted.parameters).with_unit_rows().weights
        progress = jnp.where(learning_rate > 0, 1 - learning_rate / sampler.first_rate, 1.0)
        excess = entropy.mean() - _target_entropy(critic.actions, progress)
        tuned = sampler.log_temperature.step(jnp.multiply, excess, CRITIC_PACE * learning_rate)
        return sampler.replace(
            critic=fitted.replace(parameters=weights),
            target_layers=optax.incremental_update(
                weights["layers"], sampler.target_layers, self.tau
            ),
            log_temperature=tuned.replace(
                parameters=jnp.clip(tuned.parameters, *LOG_TEMPERATURE_RANGE)
            ),
        )


class Judged(NamedTuple):
    """Expectations over an actor's actions. Over discrete choices they are exact.

    Attributes:
        soft_value: of Q - temperature × log p.
        excess: of the squared distance from the action's bounds, where it lies outside them.
    """

    soft_value: jax.Array
    entropy: jax.Array
    excess: jax.Array | float


def _judged(actor: Actor, batch: Batch) -> Judged:
    distribution, space = actor.distribution(batch.inputs), batch.critic.actions
    shares, branches = distribution.branches(batch.key)
    entropy = -(shares * jax.vmap(distribution.log_probability)(branches)).sum(0)
    # The branches make one long batch. On a CPU, an axis for them slows an update by a half.
    inputs, actions = jnp.tile(batch.inputs, len(branches)), jnp.hstack(branches)

    def expected(values: jax.Array) -> jax.Array:
        return (shares * values.reshape(shares.shape)).sum(0)

    soft_value = expected(batch.critic.value(inputs, actions)) + batch.temperature * entropy
    if isinstance(space, OneHot):
        return Judged(soft_value, entropy, 0.0)
    excess = actions - jax.lax.stop_gradient(space.confine(actions))
    return Judged(soft_value, entropy, expected((excess**2).sum(0)))


def _temperature(sampler: Sampler) -> jax.Array:
    return INITIAL_TEMPERATURE * jnp.exp(sampler.log_temperature.parameters)


def _target_entropy(actions: Coordinates, progress: jax.Array) -> jax.Array | float:
    if isinstance(actions, OneHot):
        return DISCRETE_ENTROPY * math.log(actions.size)
    first, last = CONTINUOUS_ENTROPY
    return (first + progress * (last - first)) * actions.size
