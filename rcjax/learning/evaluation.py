"""The returns of deterministic policies."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rcjax.engine import blocks, devices, stages
from rcjax.engine.seeds import Seed, fold, split
from rcjax.learning.environment import Environment
from rcjax.networks.coordinates import Coordinates, OneHot
from rcjax.networks.policies import Actor
from rcjax.tasks.truncation import truncated

# More episodes are more cells of this size, so every evaluation shares one program.
EPISODES_PER_CELL = 128
# Episodes shorter than this are cheaper, and often noisier, so more of them are played.
LONG_HORIZON = 200
MAX_MULTIPLE = 16
# A costly task plays this many times fewer.
COSTLY_DIVISOR = 8
# A mean is clear of a mark if it is this many standard errors away.
CLEAR_MARGIN = 5.0
# Few episodes may all miss a rare outcome, so it must stay clear if this many had the opposite one.
UNSEEN = 5

Player = tuple[Environment, Actor | None]


def play(
    environment: Environment, actor: Actor | None, key: jax.Array, count: int, repeats: int = 1
) -> jax.Array:
    """The return of each of `count` whole episodes; NaN where the task diverged.

    With no actor, actions are drawn uniformly. Each `repeats` neighbours meet the same chance.
    """
    reset_key, step_key = split(key)

    def unfinished(carry: Any) -> jax.Array:
        time, _, _, running, _ = carry
        return (time < environment.dynamics.horizon) & running.any()

    def advance(carry: Any) -> Any:
        time, states, features, running, returns = carry
        # A choice among NaN logits is an action like any other, so the NaN would go unnoticed.
        sound = jnp.isfinite(features).all(0)
        key = fold(step_key, time)
        actions = actor.act(features) if actor else _random(environment.actions, key, count)
        states, features, reward, terminated = environment.step(key, states, actions, repeats)
        sound &= jnp.isfinite(reward)
        reward = jnp.where(sound, jnp.maximum(reward, environment.reward_floor), jnp.nan)
        returns += jnp.where(running, reward, 0.0)
        if (cut := truncated(states)) is not None:
            running &= ~cut
        return time + 1, states, features, running & ~terminated, returns

    first = environment.reset(reset_key, count, repeats)
    start = (0, *first, jnp.ones(count, bool), jnp.zeros(count))
    return jax.lax.while_loop(unfinished, advance, start)[-1]


def returns(
    environment: Environment, actors: Sequence[Actor], episodes: int, seed: Seed
) -> np.ndarray:
    """`[actors, episode_count(at least that many episodes)]`. All actors meet the same episodes."""
    return _parts(environment, actors, range(-(-episodes // EPISODES_PER_CELL)), seed)


def returns_in_each(players: Sequence[Player], episodes: int, seed: Seed) -> list[np.ndarray]:
    """As `returns`, with a task for each actor."""
    return _played(players, range(-(-episodes // EPISODES_PER_CELL)), seed)


def random_returns(environment: Environment, episodes: int, seed: Seed) -> np.ndarray:
    return _parts(environment, [None], range(-(-episodes // EPISODES_PER_CELL)), seed)[0]


def played(environment: Environment, episodes: int) -> int:
    """How many episodes `returns` plays when it is asked for these."""
    return -(-episodes // EPISODES_PER_CELL) * episode_count(environment, EPISODES_PER_CELL)


def returns_against(
    environment: Environment,
    actors: Sequence[Actor],
    marks: Any,
    episodes: int,
    seed: Seed,
    *,
    stop_above: bool = True,
) -> list[np.ndarray]:
    """As `returns`, in rounds. An actor stops once it is clearly below its mark, or above.

    On an accelerator a round takes as long as all of them, so there is one.
    """
    marks, last = np.broadcast_to(marks, len(actors)), -(-episodes // EPISODES_PER_CELL)
    found, due = [np.zeros(0)] * len(actors), [*range(len(actors))]
    parts = range(last if devices.accelerated() else 1)
    while due and parts:
        earned = _parts(environment, [actors[index] for index in due], parts, seed)
        for index, new in zip(due, earned, strict=True):
            found[index] = np.concatenate([found[index], new])
        sides = {index: _side(environment.normalised(found[index]), marks[index]) for index in due}
        due = [index for index, side in sides.items() if side == 0 or (side > 0 and not stop_above)]
        parts = range(parts.stop, min(2 * parts.stop, last))
    return found


def _side(normalised: np.ndarray, mark: float) -> int:
    """1 if these are clearly above the mark on average, 0 if that is open, and else -1."""
    doubt = (CLEAR_MARGIN * normalised.std() * len(normalised) ** 0.5 + UNSEEN) / len(normalised)
    lead = normalised.mean() - mark
    return 1 if lead > doubt else 0 if lead >= -doubt else -1


def _parts(
    environment: Environment, actors: Sequence[Actor | None], parts: range, seed: Seed
) -> np.ndarray:
    earned = _played([(environment, actor) for actor in actors], parts, seed)
    episodes = len(parts) * episode_count(environment, EPISODES_PER_CELL)
    return np.reshape(earned, (len(actors), episodes))


def _played(players: Sequence[Player], parts: range, seed: Seed) -> list[np.ndarray]:
    seeds = [seed.child(part) for part in parts]
    cells = [(*player, part) for player in players for part in seeds]
    one_per_device = any(environment.dynamics.one_per_device for environment, _ in players)
    block = blocks.recurring(len(cells))
    earned = iter(
        stages.apply(_play_cell, cells, label="Scoring", one_per_device=one_per_device, block=block)
    )
    return [np.concatenate([next(earned) for _ in seeds], dtype=float) for _ in players]


def scores(
    environment: Environment, actors: Sequence[Actor], episodes: int, seed: Seed
) -> np.ndarray:
    return environment.score(returns(environment, actors, episodes, seed))


def ranking(values: Sequence[float] | np.ndarray) -> list[int]:
    """Indices from the highest value down; ties keep their order, and NaNs are left out."""
    order = np.argsort(-np.asarray(values, float), kind="stable")
    return [int(index) for index in order if not np.isnan(values[index])]


def episode_count(environment: Environment, episodes: int) -> int:
    """How many of this task's episodes stand for that many of a task like cartpole."""
    dynamics = environment.dynamics
    multiple = min(max(LONG_HORIZON // dynamics.horizon, 1), MAX_MULTIPLE)
    return episodes * multiple // (COSTLY_DIVISOR if dynamics.costly else 1)


def _random(space: Coordinates, key: jax.Array, count: int) -> jax.Array:
    """A bounded entry's features span [-1, 1]."""
    key = jax.random.fold_in(key, 0)  # the environments' keys are derived otherwise
    if isinstance(space, OneHot):
        return space.features(space.start + jax.random.randint(key, (count,), 0, space.size))
    return jax.random.uniform(key, (space.size, count), minval=-1.0, maxval=1.0)


def _play_cell(cell: Any) -> jax.Array:
    environment, actor, seed = cell
    return play(environment, actor, seed.key(), episode_count(environment, EPISODES_PER_CELL))
