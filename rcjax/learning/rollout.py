"""Experience for training: a batch of episodes that restart as they end."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from rcjax.engine.seeds import split
from rcjax.learning.environment import Environment
from rcjax.networks.policies import Actor
from rcjax.tasks.truncation import truncated

# A reset can cost as much as a step, so a rollout draws starts for episodes this many times
# shorter than the horizon. If they are shorter still, some share a start.
SHORT_EPISODES = 25


class RolloutState(struct.PyTreeNode):
    """Episodes under way. `last_return` is that of the one before, or NaN in the first."""

    states: Any
    features: jax.Array
    elapsed: jax.Array
    earned: jax.Array
    last_return: jax.Array

    @classmethod
    def start(cls, environment: Environment, key: jax.Array, count: int) -> Self:
        states, features = environment.reset(key, count)
        zeros = jnp.zeros(count)
        return cls(states, features, zeros.astype(jnp.int32), zeros, zeros + jnp.nan)


class Transition(struct.PyTreeNode):
    """`next_features` belongs to the same episode, also where that `ended`.

    `states`, from before the step, are kept only if asked for.
    """

    features: jax.Array
    action: jax.Array
    log_probability: jax.Array
    reward: jax.Array
    next_features: jax.Array
    terminated: jax.Array
    ended: jax.Array
    states: Any = None


def collect(
    environment: Environment,
    actor: Actor,
    episodes: RolloutState,
    key: jax.Array,
    steps: int,
    *,
    keep_states: bool = False,
) -> tuple[RolloutState, Transition]:
    """Sample `steps` steps of every episode. Transitions have time first and the batch last."""
    count = len(episodes.elapsed)

    def advance(carry: Any, inputs: Any) -> tuple[Any, Transition]:
        (now, drawn), (noise, step_key, row) = carry, inputs
        distribution = actor.distribution(now.features)
        action = distribution.sample(noise)
        states, features, reward, terminated = environment.step(step_key, now.states, action)
        ended = terminated | (now.elapsed + 1 >= environment.dynamics.horizon)
        if (cut := truncated(states)) is not None:
            ended |= cut
        earned = now.earned + jnp.maximum(reward, environment.reward_floor)
        if drawn:
            drawn = _drawn(environment, drawn, keys[:2, row], row, ended)
        fresh_states, fresh_features = drawn[1] if drawn else jax.tree.map(lambda x: x[row], starts)

        continued = RolloutState(states, features, now.elapsed + 1, earned, now.last_return)
        restarted = RolloutState(fresh_states, fresh_features, jnp.int32(0), jnp.float32(0), earned)
        following = jax.tree.map(lambda new, old: jnp.where(ended, new, old), restarted, continued)
        log_probability = distribution.log_probability(action)
        kept = now.states if keep_states else None
        return (following, drawn), Transition(
            now.features, action, log_probability, reward, features, terminated, ended, kept
        )

    keys = split(key, 3 * steps).reshape(3, steps)
    noise = actor.distribution(episodes.features).noise(keys[0, 0], steps)
    rows = min(steps, -(-steps * SHORT_EPISODES // environment.dynamics.horizon))
    # On the host a reset costs more than a step, so a row of starts is drawn only if it is needed.
    stand_in = jnp.uint32(rows), (episodes.states, episodes.features)
    drawn = stand_in if environment.dynamics.truncates else ()
    starts = drawn or jax.vmap(lambda key: environment.reset(key, count))(keys[1, :rows])
    row_of_step = np.arange(steps, dtype="u4") * rows // steps
    carry, transitions = jax.lax.scan(advance, (episodes, drawn), (noise, keys[2], row_of_step))
    return carry[0], transitions


def _drawn(environment: Environment, last: Any, keys: jax.Array, row: Any, ended: jax.Array) -> Any:
    """A row's number and its starts: the `last`, unless an episode needs those of `keys[1]`.

    It is a loop of at most one round, since under `vmap` a `cond` would take both branches.
    """

    def draw(drawn: Any) -> Any:
        # Were the key not to depend on the loop's value, XLA would move the reset out of the loop.
        return row, environment.reset(keys[(drawn[0] != row).astype(int)], len(ended))

    return jax.lax.while_loop(lambda drawn: ended.any() & (drawn[0] != row), draw, last)


def as_columns(steps: jax.Array, groups: int = 1) -> jax.Array:
    """`[time, …, batch]` to `[groups, …, time * batch / groups]`, keeping episodes together."""
    time, *middle, _ = steps.shape
    grouped = steps.reshape(time, *middle, groups, -1)
    return jnp.moveaxis(grouped, (0, -2), (-2, 0)).reshape(groups, *middle, -1)
