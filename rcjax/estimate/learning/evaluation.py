"""The returns of deterministic policies."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from rcjax.core import backend, purity
from rcjax.core.dynamics import TERMINATED
from rcjax.core.environment import Environment
from rcjax.core.episodes import measure, play
from rcjax.core.networks.coordinates import Coordinates, OneHot
from rcjax.core.networks.distributions import greedy
from rcjax.core.networks.policies import Actor, Memoryless
from rcjax.core.seeds import Seed, TracedSeed
from rcjax.engine import blocks, compiler, stages

# More episodes are more cells of this size, so every evaluation shares one program.
EPISODES_PER_CELL = 128
# Episodes shorter than this are cheaper, and often noisier, so more of them are played.
LONG_HORIZON = 200
MAX_MULTIPLE = 16
# A costly task plays this many times fewer.
COSTLY_DIVISOR = 8
# A mean is clear of a goal if it is this many standard errors away.
CLEAR_MARGIN = 5.0
# Few episodes may all miss a rare outcome, so it must stay clear if this many had the opposite one.
UNSEEN = 5

Player = tuple[Environment, Any]


class Uniform(Memoryless, struct.PyTreeNode):
    """The actor, and the distribution, of uniformly random actions."""

    actions: Coordinates
    count: int = struct.field(pytree_node=False, default=0)

    def distribution(self, inputs: jax.Array) -> Self:
        return self.replace(count=inputs.shape[1])

    def noise(self, key: jax.Array, steps: int) -> jax.Array:
        return jax.random.uniform(key, (steps, self.actions.size, self.count), minval=-1.0)

    def sample(self, noise: jax.Array) -> jax.Array:
        """A bounded entry's features span [-1, 1]."""
        return greedy(noise) if isinstance(self.actions, OneHot) else noise

    def log_probability(self, actions: jax.Array) -> jax.Array:
        return jnp.zeros(self.count)


class _Cell(struct.PyTreeNode):
    environment: Environment
    actor: Any
    seed: Seed
    episodes: int = struct.field(pytree_node=False)
    metrics: bool = struct.field(pytree_node=False, default=False)


def returns(
    environment: Environment, actors: Sequence[Actor], episodes: int, seed: Seed
) -> np.ndarray:
    """`[actors, episode_count(at least that many episodes)]`. All actors meet the same episodes."""
    return _parts(environment, actors, range(-(-episodes // EPISODES_PER_CELL)), seed)


def pure_returns(
    environment: Environment, actor: Actor, key: jax.Array, params: Any, episodes: int
) -> jax.Array:
    """Inside the caller's own program, whose arrays the actor may close over."""
    inputs = np.zeros((environment.observations.size + actor.memory_size, 1), np.float32)
    with backend.numerics():
        step = jax.make_jaxpr(lambda x: (actor.act(x), actor.remember(x, actor.act(x))))(inputs)
    adopted: Any = SimpleNamespace(
        memory_size=actor.memory_size,
        act=purity.adopted(actor.act, step.consts),
        remember=purity.adopted(actor.remember, step.consts),
    )

    @jax.jit
    def played(key: jax.Array, params: Any) -> jax.Array:
        key = TracedSeed.of_key(key).key()
        return play(environment.replace(params=params), adopted, key, episodes)

    return purity.call(played, key, params, closed=step.consts)


def returns_in_each(players: Sequence[Player], episodes: int, seed: Seed) -> list[np.ndarray]:
    """As `returns`, with a task for each actor."""
    return _played(players, range(-(-episodes // EPISODES_PER_CELL)), seed)


def random_returns(environment: Environment, episodes: int, seed: Seed) -> np.ndarray:
    seeds = map(seed.child, range(-(-episodes // EPISODES_PER_CELL)))
    actor, count = Uniform(environment.actions), played(environment, 1)
    found = _scored([_Cell(environment, actor, part, count) for part in seeds], _explore)
    return np.concatenate([rows[0] for rows in found], dtype=float)


def played(environment: Environment, episodes: int) -> int:
    """How many episodes `returns` plays when it is asked for these."""
    return -(-episodes // EPISODES_PER_CELL) * episode_count(environment, EPISODES_PER_CELL)


def to_ask(environment: Environment, episodes: int) -> int:
    """What to ask `returns` for, so that it plays at least these."""
    return EPISODES_PER_CELL * -(-episodes // played(environment, 1))


def returns_against(
    environment: Environment,
    actors: Sequence[Actor],
    goals: Any,
    episodes: int,
    seed: Seed,
    *,
    stop_above: bool = True,
) -> list[np.ndarray]:
    """As `returns`, in rounds. An actor stops once it is clearly below its goal, a score, or above.

    All rounds are played at once on an accelerator, and where they only fill a block's padding.
    What the rounds would not have played is then dropped.
    """
    goals, last = np.broadcast_to(goals, len(actors)), -(-episodes // EPISODES_PER_CELL)
    found, due, parts = [np.zeros(0)] * len(actors), [*range(len(actors))], range(1)
    is_free = backend.accelerated() or len(due) * last <= blocks.widest(environment.one_per_device)
    whole = returns(environment, actors, episodes, seed) if is_free else None
    while due and parts:
        if whole is None:
            earned = _parts(environment, [actors[index] for index in due], parts, seed)
        else:
            size = played(environment, 1)
            earned = whole[due, size * parts.start : size * parts.stop]
        for index, new in zip(due, earned, strict=True):
            found[index] = np.concatenate([found[index], new])
        sides = {index: _side(environment.normalised(found[index]), goals[index]) for index in due}
        due = [index for index, side in sides.items() if side == 0 or (side > 0 and not stop_above)]
        parts = range(parts.stop, min(2 * parts.stop, last))
    return found


def _side(normalised: np.ndarray, goal: float) -> int:
    """1 if these are clearly above the goal on average, 0 if that is open, and else -1."""
    doubt = (CLEAR_MARGIN * normalised.std() * len(normalised) ** 0.5 + UNSEEN) / len(normalised)
    lead = normalised.mean() - goal
    return 1 if lead > doubt else 0 if lead >= -doubt else -1


def _parts(environment: Environment, actors: Sequence[Any], parts: range, seed: Seed) -> np.ndarray:
    earned = _played([(environment, actor) for actor in actors], parts, seed)
    episodes = len(parts) * episode_count(environment, EPISODES_PER_CELL)
    return np.reshape(earned, (len(actors), episodes))


def _played(players: Sequence[Player], parts: range, seed: Seed) -> list[np.ndarray]:
    seeds = [seed.child(part) for part in parts]
    cells = [(*each, part, played(each[0], 1)) for each in players for part in seeds]
    earned = iter(returns_of_cells(cells))
    return [np.concatenate([next(earned) for _ in seeds], dtype=float) for _ in players]


def returns_of_cells(cells: Sequence[tuple[Environment, Any, Seed, int]]) -> list[np.ndarray]:
    """Each has a task, an actor, a seed and its exact number of episodes."""
    return [rows[0] for rows in _scored([_Cell(*each) for each in cells])]


def measures_of_cells(cells: Sequence[tuple[Environment, Any, Seed, int]]) -> list[np.ndarray]:
    """As `returns_of_cells`, with a row for each of the `metric_names` below the returns."""
    return _scored([_Cell(*each, metrics=bool(each[0].dynamics.metrics)) for each in cells])


def measures(environment: Environment, actor: Actor, episodes: int, seed: Seed) -> np.ndarray:
    """Those rows, for the episodes that `returns` plays."""
    seeds = map(seed.child, range(-(-episodes // EPISODES_PER_CELL)))
    cells = [(environment, actor, part, played(environment, 1)) for part in seeds]
    return np.hstack(measures_of_cells(cells), dtype=float)


def metric_names(environment: Environment) -> tuple[str, ...]:
    return TERMINATED, *environment.dynamics.metrics


def mean_metrics(environment: Environment, rows: np.ndarray) -> dict[str, float | None]:
    """A mean is None if an episode diverged."""
    with np.errstate(invalid="ignore"):
        means = zip(metric_names(environment), rows[1:].mean(1).tolist(), strict=True)
    return {name: mean if np.isfinite(mean) else None for name, mean in means}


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


def _scored(cells: list[_Cell], how: Callable | None = None) -> list[np.ndarray]:
    return stages.apply(
        how or _score,
        cells,
        label="Scoring",
        block=blocks.recurring(len(cells)),
        figures=lambda rows: {"return": rows[0].mean()},
    )


def _score(cell: _Cell) -> jax.Array:
    key = cell.seed.key()
    return measure(cell.environment, cell.actor, key, cell.episodes, metrics=cell.metrics)


@compiler.brief
def _explore(cell: _Cell) -> jax.Array:
    return play(cell.environment, cell.actor, cell.seed.key(), cell.episodes, explores=True)[None]
