"""The one loop over episodes. Training, scoring, surveying and recording all run it."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from rcjax.core.environment import Environment
from rcjax.core.networks.policies import Actor
from rcjax.core.seeds import fold, split
from rcjax.core.spared import sparing
from rcjax.core.truncation import truncated

# A reset can cost as much as a step, so a rollout draws starts for episodes this many times
# shorter than the horizon. If they are shorter still, some share a start.
SHORT_EPISODES = 25
# What has become of an episode. One array holds it, since each that a loop carries is a kernel.
_RUNNING, _ENDED, _EARLY = np.arange(3, dtype=np.int8)


class Episodes(struct.PyTreeNode):
    """A batch of episodes under way.

    Attributes:
        inputs: the features of each observation, and below them the actor's memory.
        earned: so far. It is NaN once the task has diverged.
        last_return: that of the episode before, or NaN in the first.
    """

    states: Any
    inputs: jax.Array
    elapsed: jax.Array
    earned: jax.Array
    last_return: jax.Array

    @classmethod
    def start(
        cls, environment: Environment, actor: Actor, key: jax.Array, count: int, repeats: int = 1
    ) -> Self:
        states, features = environment.reset(key, count, repeats)
        inputs, zeros = jnp.pad(features, ((0, actor.memory_size), (0, 0))), jnp.zeros(count)
        return cls(states, inputs, zeros.astype(jnp.int32), zeros, zeros + jnp.nan)


class Transition(struct.PyTreeNode):
    """`next_inputs` belongs to the same episode, also where that `ended`.

    `states` are those after the step, and before any restart.
    """

    inputs: jax.Array
    action: jax.Array
    log_probability: jax.Array
    reward: jax.Array
    next_inputs: jax.Array
    terminated: jax.Array
    ended: jax.Array
    states: Any


def _advance(
    environment: Environment,
    actor: Actor,
    now: Episodes,
    key: jax.Array,
    noise: Any,
    explores: Any,
    repeats: int = 1,
) -> tuple[Episodes, Transition]:
    """One step of every episode. XLA drops whatever the caller does not keep."""
    if explores is False:
        action, log_probability = actor.act(now.inputs), now.earned * 0
    else:
        distribution = actor.distribution(now.inputs)
        action = distribution.sample(noise)
        if explores is not True:
            action = jnp.where(explores, action, actor.act(now.inputs))
        log_probability = distribution.log_probability(action)
    states, inputs, reward, terminated = environment.step(key, now.states, action, repeats)
    if actor.memory_size:
        inputs = jnp.concatenate([inputs, actor.remember(now.inputs, action)])
    ended = terminated | (now.elapsed + 1 >= environment.dynamics.horizon)
    if (cut := truncated(states)) is not None:
        ended |= cut
    # A choice among NaN logits is an action like any other, so the NaN would go unnoticed.
    sound = jnp.isfinite(now.inputs).all(0) & jnp.isfinite(reward) & ~jnp.isnan(action).any(0)
    earned = now.earned + jnp.where(sound, jnp.maximum(reward, environment.reward_floor), jnp.nan)
    step = now.inputs, action, log_probability, reward, inputs, terminated, ended, states
    return Episodes(states, inputs, now.elapsed + 1, earned, now.last_return), Transition(*step)


def collect(
    environment: Environment,
    actor: Actor,
    episodes: Episodes,
    key: jax.Array,
    steps: int,
    *,
    explores: Any = True,
    restarts: bool = True,
    noise_key: jax.Array | None = None,
) -> tuple[Episodes, Transition]:
    """So many steps of every episode. Transitions have time first and the batch last.

    `explores` may be traced, so that both ways of acting share a program. Without `restarts`, what
    follows an episode's end means nothing. Calls with one `noise_key` explore with the same noise.
    """
    count, keys = len(episodes.elapsed), split(key, 3 * steps).reshape(3, steps)
    rows = min(steps, -(-steps * SHORT_EPISODES // environment.dynamics.horizon))

    def advance(carry: Any, inputs: Any) -> tuple[Any, Any]:
        (now, drawn), (noise, key, row) = carry, inputs
        following, step = _advance(environment, actor, now, key, noise, explores)
        if restarts:
            drawn = drawn and _drawn(start, drawn, keys[:2, row], row, step.ended)
            new = drawn[1] if drawn else jax.tree.map(lambda leaf: leaf[row], starts)
            new = new.replace(last_return=following.earned)
            following = jax.tree.map(lambda *both: jnp.where(step.ended, *both), new, following)
        else:
            following = following.replace(states=sparing(following.states, step.ended))
        parts = jax.tree.leaves(step.replace(states=None))
        return (following, drawn), (parts, jnp.vstack(parts), step.states)

    def start(key: jax.Array) -> Episodes:
        return Episodes.start(environment, actor, key, count)

    # On the host a reset costs more than a step, so a row of starts is drawn only if it is needed.
    is_lazy = restarts and environment.dynamics.truncates
    drawn = (jnp.uint32(rows), episodes, jnp.ones(count, bool)) if is_lazy else ()
    starts = jax.vmap(start)(keys[1, :rows]) if restarts and not drawn else None
    noise_key = keys[0, 0] if noise_key is None else noise_key
    noise = None
    if explores is not False:
        noise = actor.distribution(episodes.inputs).noise(noise_key, steps)
    row_of_step = np.arange(steps, dtype="u4") * rows // steps
    (episodes, _), (parts, joined, states) = jax.lax.scan(
        advance, (episodes, drawn), (noise, keys[2], row_of_step)
    )

    def unjoined() -> list[jax.Array]:
        edges = np.cumsum([each.size // (steps * count) for each in parts])
        pieces = zip(jnp.split(joined, edges[:-1], axis=1), parts, strict=True)
        return [piece.reshape(like.shape).astype(like.dtype) for piece, like in pieces]

    # A GPU launches a kernel for each array that a step keeps, and a CPU pays for joining them.
    parts = jax.lax.platform_dependent(cuda=unjoined, default=lambda: parts)
    return episodes, Transition(*parts, states)  # type: ignore[call-arg]


def _drawn(start: Callable, last: Any, keys: jax.Array, row: Any, ended: jax.Array) -> Any:
    """The row of starts to restart from, as (its number, its starts, which of them are used).

    The `last` row is kept until an episode ends whose start there is used already. A new row is
    then drawn from `keys[1]`.

    It is a loop of at most one round, since under `vmap` a `cond` would take both branches.
    """

    def draw(drawn: Any) -> Any:
        # Were the key not to depend on the loop's value, XLA would move the reset out of the loop.
        return row, start(keys[(drawn[0] != row).astype(int)]), jnp.zeros_like(ended)

    def is_due(drawn: Any) -> jax.Array:
        return (ended & drawn[2]).any() & (drawn[0] != row)

    *drawn, used = jax.lax.while_loop(is_due, draw, last)
    return *drawn, used | ended


def play(
    environment: Environment,
    actor: Actor,
    key: jax.Array,
    count: int,
    repeats: int = 1,
    *,
    explores: bool = False,
) -> jax.Array:
    """The return of each of `count` whole episodes; NaN where the task diverged.

    Each `repeats` neighbours meet the same chance.
    """
    return measure(environment, actor, key, count, repeats, explores=explores, metrics=False)[0]


def measure(
    environment: Environment,
    actor: Actor,
    key: jax.Array,
    count: int,
    repeats: int = 1,
    *,
    explores: bool = False,
    metrics: bool = True,
) -> jax.Array:
    """The episodes of `play`, as rows: the return, `TERMINATED`, and the means of the `metrics`.

    An episode that diverged is NaN in all of them.
    """
    metrics = metrics and bool(environment.dynamics.metrics)
    reset_key, step_key, noise_key = split(key, 3)
    environment = environment.measured() if metrics else environment

    def advance(carry: Any) -> Any:
        time, now, fates, totals = carry
        noise, running = None, fates == _RUNNING
        if explores:
            drawn = actor.distribution(now.inputs).noise(fold(noise_key, time), 1)
            noise = jax.tree.map(lambda leaf: leaf[0], drawn)
        key, now = fold(step_key, time), now.replace(states=sparing(now.states, ~running))
        following, step = _advance(environment, actor, now, key, noise, explores, repeats)
        earned = jnp.where(running, following.earned, now.earned)
        early = step.terminated & (following.elapsed < environment.dynamics.horizon)
        fates = jnp.where(running & step.ended, jnp.where(early, _EARLY, _ENDED), fates)
        if metrics:  # the first row counts the steps
            totals += jnp.where(running, jnp.vstack([jnp.ones(count), following.states[1]]), 0.0)
        return time + 1, following.replace(earned=earned), fates, totals

    first = Episodes.start(environment, actor, reset_key, count, repeats)
    zeros: Any = jnp.zeros((1 + len(environment.dynamics.metrics), count)) if metrics else None
    _, last, fates, totals = jax.lax.while_loop(
        lambda carry: (carry[2] == _RUNNING).any(),
        advance,
        (0, first, jnp.full(count, _RUNNING), zeros),
    )
    rows = [last.earned, fates == _EARLY, *([totals[1:] / totals[0]] if metrics else [])]
    return jnp.where(jnp.isfinite(last.earned), jnp.vstack(rows), jnp.nan)


def as_columns(steps: jax.Array, groups: int = 1) -> jax.Array:
    """`[time, …, batch]` to `[groups, …, time * batch / groups]`, keeping episodes together."""
    time, *middle, _ = steps.shape
    grouped = steps.reshape(time, *middle, groups, -1)
    return jnp.moveaxis(grouped, (0, -2), (-2, 0)).reshape(groups, *middle, -1)


def recalled(actor: Actor, steps: Any, time: int) -> jax.Array:
    """The `inputs` of steps in columns, with the memory made anew, so that gradients pass it.

    They also have their `action` and whether they `ended`, for so many steps of each episode.
    """
    if not actor.memory_size:
        return steps.inputs
    inputs, action, ended = (
        jnp.moveaxis(x.reshape(*x.shape[:-1], time, -1), -2, 0)
        for x in (steps.inputs, steps.action, steps.ended)
    )

    def advance(memory: jax.Array, step: Any) -> tuple[jax.Array, jax.Array]:
        now = jnp.concatenate([step[0][: -len(memory)], memory])
        return jnp.where(step[2], 0.0, actor.remember(now, step[1])), now

    start = inputs[0, -actor.memory_size :]
    return as_columns(jax.lax.scan(advance, start, (inputs, action, ended))[1])[0]
