"""A task's dataset: an agent's trajectories, with values from the source that the user chose."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from rcjax._errors import InputError, TaskFault, one_of
from rcjax.core import episodes as loop
from rcjax.core.environment import Environment
from rcjax.core.episodes import Episodes
from rcjax.core.learners.q_critic import QCritic
from rcjax.core.networks.coordinates import Coordinates, OneHot
from rcjax.core.networks.distributions import Categorical
from rcjax.core.networks.maps import Map
from rcjax.core.networks.policies import Memoryless
from rcjax.core.seeds import Seed
from rcjax.engine import progress, stages
from rcjax.estimate.experts import cache, training
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.experts.training import Expert, Experts
from rcjax.representation import dataset
from rcjax.representation.dataset import Dataset
from rcjax.representation.settings import Settings
from rcjax.tasks import finite

VALUES = ("sac", "actor-critic", "monte-carlo", "exact")
ENVIRONMENTS = 8
MIN_STEPS = 256
ROLLOUTS, STARTS_PER_CELL = 4, 16
# How often the optimal policy acts at random, so that Q* is seen off its own path too.
EXPLORATION = 0.3


class Guide(struct.PyTreeNode):
    """Q* of each action: from a table of the states, or from the task's own function."""

    table: np.ndarray | None
    function: Callable[..., Any] | None = struct.field(pytree_node=False)

    def __call__(self, states: Any, params: Any) -> jax.Array:
        if self.function is None:
            return jnp.asarray(self.table)[states].T
        return jax.vmap(self.function, (-1, None), -1)(states, params).astype(jnp.float32)


class Performance(NamedTuple):
    """An agent's mean return and the mean steps of its episodes, when it acts without noise."""

    mean_return: float | None = None
    length: float | None = None


def checked_value(profile: TaskProfile, value: str | None) -> str:
    exact = _guide(profile) is not None
    if one_of("value", value or "sac", VALUES) == "exact" and not exact:
        raise InputError(
            f"{profile.name!r} has no exact value; use a finite task that is no variant"
        )
    return value or ("exact" if exact else "sac")


def collect(profile: TaskProfile, value: str, settings: Settings) -> tuple[Dataset, Performance]:
    seed = Seed.of(settings.seed, "trajectories")
    agent = None if value == "exact" else _agent(profile, value, settings)
    environment = profile.unscaled if agent is None else profile.survey()
    actor = _guide(profile) if agent is None else (agent.policy, agent.critic)
    cells = -(-settings.transitions // (ENVIRONMENTS * _steps(environment)))
    progress.announce(f"Collecting {settings.transitions:,} transitions")
    parts = stages.apply(
        _trajectories,
        [(environment, actor, seed.child(index)) for index in range(cells)],
        label="Collecting",
    )
    rows = jax.tree.map(lambda *each: np.concatenate(each)[: settings.transitions], *parts)
    states, taken, ended = rows.pop("states"), rows.pop("taken"), rows.pop("ended")
    if agent is not None and value == "monte-carlo":
        estimates = _monte_carlo(environment, agent, states, taken, settings, seed)
        rows["values"], rows["value_noise"] = estimates
    for name in ("next_observations", "rewards"):
        if not np.isfinite(rows[name]).all():
            raise TaskFault(
                f"task {profile.name!r} diverged under its agent; make step stay finite"
            )
    data = Dataset(**rows, episodes=np.cumsum(ended) - ended)
    if agent is None:
        return data, Performance()
    players = [(environment, agent.policy, seed.child("lengths", part)) for part in range(2)]
    lengths = stages.apply(_lengths, players, label="Collecting")
    return data, Performance(float(agent.mean_return), float(np.mean(lengths)))


def _guide(profile: TaskProfile) -> Guide | None:
    if tables := finite.tables_of(profile.task):
        return Guide(tables.q_values(), None)
    return None if profile.task._optimal is None else Guide(None, profile.task._optimal)


def train_agent(profile: TaskProfile, settings: Settings) -> Experts:
    """One run of SAC. Without a threshold, it trains for its given steps and no longer."""
    progress.announce(f"Training SAC on {profile.name} for {settings.agent_steps:,} steps")
    arguments = profile.survey().replace(threshold=np.nan), settings.agent, Seed.of(settings.seed)
    train = functools.partial(training.train_experts, *arguments)
    return cache.recall_or_train(*arguments, train, share=not profile.task._unseen)


def _agent(profile: TaskProfile, value: str, settings: Settings) -> Expert:
    experts = profile.train_ppo() if value == "actor-critic" else train_agent(profile, settings)
    if not experts.ranked:
        raise TaskFault(f"the agent for {profile.name!r} diverged; try another seed")
    return experts.ranked[0]


def _steps(environment: Environment) -> int:
    """Whole horizons, so that no part of an episode is seen more than it occurs."""
    horizon = environment.dynamics.horizon
    return horizon * -(-MIN_STEPS // horizon)


def _trajectories(cell: Any) -> dict[str, Any]:
    """Rows by environment, and then by time."""
    environment, actor, seed = cell

    def advance(episodes: Episodes, index: jax.Array) -> tuple[Episodes, Any]:
        key = seed.step_key(index)
        if isinstance(actor, Guide):
            q_values = actor(episodes.states, environment.params)
            best = q_values == q_values.max(0)
            shares = (1 - EXPLORATION) * best / best.sum(0) + EXPLORATION / len(best)
            chooser: Any = _Choosing(shares)
            after, steps = loop.collect(environment, chooser, episodes, key, 1)
            values = (q_values * steps.action[0]).sum(0)
        else:
            after, steps = loop.collect(environment, actor[0], episodes, key, 1)
            values = _judged(environment, actor[1], episodes.inputs, steps.action[0])
        step = jax.tree.map(lambda leaf: leaf[0], steps)
        return after, {
            "observations": _raw(environment.observations, step.inputs),
            "actions": _raw(environment.actions, step.action),
            "next_observations": _raw(environment.observations, step.next_inputs),
            "rewards": step.reward,
            "values": values,
            "ended": step.ended | (index == _steps(environment) - 1),
            "states": episodes.states,
            "taken": step.action,
        }

    start = Episodes.start(environment, cast(Any, Memoryless()), seed.start_key(), ENVIRONMENTS)
    rows = jax.lax.scan(advance, start, jnp.arange(_steps(environment)))[1]
    return jax.tree.map(lambda leaf: jax.lax.collapse(jnp.moveaxis(leaf, -1, 0), 0, 2), rows)


def _lengths(cell: Any) -> jax.Array:
    environment, policy, seed = cell
    start = Episodes.start(environment, policy, seed.start_key(), ENVIRONMENTS)
    horizon, key = environment.dynamics.horizon, seed.step_key(0)
    steps = loop.collect(environment, policy, start, key, horizon, explores=False, restarts=False)
    return 1 + steps[1].ended.argmax(0)


@dataclasses.dataclass(frozen=True)
class _Choosing(Memoryless):
    shares: jax.Array

    def distribution(self, features: jax.Array) -> Categorical:
        return Categorical(self.shares)


def _judged(
    environment: Environment, critic: Map | QCritic, features: jax.Array, action: jax.Array
) -> jax.Array:
    """In the units of the task's rewards."""
    if isinstance(critic, QCritic):
        return critic.value(features, action) / critic.reward_scale
    return critic(features)[0] / environment.reward_scale


def _raw(space: Coordinates, features: jax.Array) -> jax.Array:
    """In the task's own units, or one-hot."""
    if isinstance(space, OneHot):
        return features
    return space.elements(features).reshape(space.size, -1)


def _monte_carlo(
    environment: Environment,
    agent: Expert,
    states: Any,
    taken: np.ndarray,
    settings: Settings,
    seed: Seed,
) -> tuple[np.ndarray, np.ndarray]:
    """For some of the rows, Q of the actor and the variance of that estimate. NaN elsewhere."""
    count = len(taken)
    cells = max(4, round(settings.effort.rollout_share * count / STARTS_PER_CELL))
    chosen = seed.generator().choice(count, (cells, STARTS_PER_CELL), replace=False)
    progress.announce(f"Rolling out the actor {ROLLOUTS} times from {chosen.size:,} states")

    # The number of steps must be known while tracing, so it travels as this array's length.
    times = np.zeros(dataset.steps_that_count(environment.discount))

    def cell(index: int, rows: np.ndarray) -> Any:
        repeated = rows.repeat(ROLLOUTS)
        starts = jax.tree.map(lambda x: np.moveaxis(x[repeated], 0, -1), (states, taken))
        return environment, agent.policy, starts, times, seed.child("rollouts", index)

    parts = stages.apply(_returns, [*map(cell, range(cells), chosen)], label="Rolling out")
    returns = np.reshape(parts, (-1, ROLLOUTS)).astype(float)
    if not np.isfinite(returns).all():
        raise TaskFault("the task diverged in a rollout of its agent; make step stay finite")
    values, noise = np.full((2, count), np.nan)
    values[chosen.ravel()] = returns.mean(1)
    noise[chosen.ravel()] = returns.var(1, ddof=1) / ROLLOUTS
    return values, noise


def _returns(cell: Any) -> jax.Array:
    """Like a critic, these look past the time limit, which an observation does not show."""
    environment, policy, (states, action), times, seed = cell
    steps = len(times)
    states, inputs, reward, terminated = environment.step(seed.start_key(), states, action)
    start = Episodes(states, inputs, jnp.full(len(reward), -steps), reward, reward)
    later = loop.collect(environment, policy, start, seed.step_key(0), steps - 1, restarts=False)[1]
    counted = ~terminated & (jnp.cumsum(later.ended, 0) == later.ended)
    weights = environment.discount ** jnp.arange(1, steps)[:, None]
    return reward + jnp.where(counted, weights * later.reward, 0.0).sum(0)
