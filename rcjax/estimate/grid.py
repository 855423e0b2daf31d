"""The game over a grid of seeds and alphas."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from rcjax.core.game import Game, GameState, Metrics, drawn
from rcjax.core.learners.policy_gradient import PolicyGradient
from rcjax.core.networks.wrapped import Wrapped
from rcjax.core.rules import RULES, adaptive
from rcjax.core.seeds import Seed
from rcjax.engine import progress, stages
from rcjax.engine.traces import storable
from rcjax.estimate import starts
from rcjax.estimate.game_setup import game_of
from rcjax.estimate.prepare import Prepared
from rcjax.estimate.settings import Settings

CURVE_POINTS = 20


class GameCell(struct.PyTreeNode):
    """A cell that `adapts` moves α as the adaptive rule does, after each step of its own rule.

    That flag is traced, so that cells with and without it share one program.
    """

    game: Game
    alpha: float
    adapts: bool
    seed: Seed


@storable
class Curves(NamedTuple):
    """Metrics at evenly spaced `iterations`. A NaN would fail the cell, hence `known`."""

    iterations: jax.Array
    values: jax.Array
    known: jax.Array


@storable
class GameReport(NamedTuple):
    policy: Any
    adapter: Any
    alpha: jax.Array
    curves: Curves


@dataclasses.dataclass(frozen=True)
class Playing:
    """A cell's `Game` as the engine runs it, with its curves and perhaps an adapting α."""

    def init(self, cell: GameCell) -> tuple[GameState, Curves]:
        blank = jnp.zeros((CURVE_POINTS, len(Metrics._fields)))
        curves = Curves(jnp.zeros(CURVE_POINTS, jnp.int32), blank, blank > 0)
        return cell.game.init(cell.seed.start_key(), cell.alpha), curves

    def step(self, cell: GameCell, carried: Any, index: jax.Array) -> tuple[Any, GameReport]:
        (state, metrics), curves = cell.game.step(cell.seed.step_key(index), carried[0]), carried[1]
        # Until every environment has ended an episode, the returns that are known are the worst.
        returns = [each.episodes.last_return.mean() for each in state.samplers]
        values = jnp.stack([*returns, metrics.policy_loss, metrics.adapter_loss])
        here = jnp.arange(CURVE_POINTS) == index * CURVE_POINTS // cell.game.iterations
        known = jnp.where(here[:, None], jnp.isfinite(values), curves.known)
        values = jnp.where(known, jnp.where(here[:, None], values, curves.values), 0.0)
        curves = Curves(jnp.where(here, index + 1, curves.iterations), values, known)
        alpha = jnp.where(cell.adapts, adaptive.next_alpha(cell.game, state), state.alpha)
        state, now = state.replace(alpha=alpha), cell.game.actor(state)
        return (state, curves), GameReport(
            now.policy.parameters, now.parameters, state.alpha, curves
        )

    def figures(self, report: GameReport) -> dict[str, float]:
        latest = np.where(report.curves.known, report.curves.values, np.nan)
        return dict(zip(Metrics._fields, latest[report.curves.iterations.argmax()], strict=True))


@dataclasses.dataclass(frozen=True)
class GridPoint:
    """A cell's identity. An `alpha` of None adapts; a `warm` cell starts from an expert."""

    seed: int
    alpha: float | None
    warm: bool = False


@dataclasses.dataclass(frozen=True)
class PlayedGame:
    """How one cell went, with `curves` at these `iterations`. If it diverged, no checkpoints."""

    point: GridPoint
    checkpoints: list[Wrapped]
    alphas: list[float]
    iterations: list[int]
    curves: dict[str, np.ndarray]


def size(settings: Settings) -> int:
    """The number of cells."""
    return settings.seeds * (len(settings.alphas) + settings.method.adaptive_cells)


def kept_iterates(settings: Settings) -> int:
    """Of each game. The paper's method scores the last alone."""
    return settings.effort.game_checkpoints if settings.method.audits else 1


def paper_points(problem: Prepared) -> list[GridPoint]:
    settings = problem.settings
    return [GridPoint(seed, alpha) for alpha in settings.alphas for seed in range(settings.seeds)]


def audited_points(problem: Prepared) -> list[GridPoint]:
    """Warm cells are soon admissible but stay near the experts; cold ones find other policies."""
    can_warm, seeds = bool(problem.second.train_networks().ranked), range(problem.settings.seeds)

    def point(seed: int, alpha: float | None, parity: int) -> GridPoint:
        return GridPoint(
            seed, alpha, can_warm and (problem.effort.warm_start or seed % 2 == parity)
        )

    fixed = [point(each.seed, each.alpha, 0) for each in paper_points(problem)]
    return fixed + [point(seed, None, 1) for seed in seeds]


def play(
    problems: list[Prepared],
    points_of: Callable[[Prepared], list[GridPoint]],
    played: dict[Any, Any] | None = None,
) -> list[list[PlayedGame]]:
    """The games of problems with the same settings, in one stage, unless they were `played`."""
    played = {} if played is None else played
    due = [each for each in problems if each.question not in played]
    played.update(zip((each.question for each in due), _played(due, points_of), strict=True))
    return [played[each.question] for each in problems]


def _played(
    problems: list[Prepared], points_of: Callable[[Prepared], list[GridPoint]]
) -> list[list[PlayedGame]]:
    if not problems:
        return []
    points = [*map(points_of, problems)]
    places = [(index, point) for index, own in enumerate(points) for point in own]
    cells = [cell for own in map(game_cells, problems, points) for cell in own]
    settings = problems[0].settings
    progress.announce(
        f"Playing the game {len(cells)} times, to find policies that are hard to reuse"
    )
    outcomes = stages.run(
        Playing(),
        cells,
        steps=settings.iterations,
        chunks=kept_iterates(settings),
        label="Playing",
        names=[[*problems[index].names.values(), at.seed, at.alpha] for index, at in places],
    )
    games: list[list[PlayedGame]] = [[] for _ in problems]
    for (index, point), cell, outcome in zip(places, cells, outcomes, strict=True):
        reports = [] if outcome.failed else outcome.reports
        blank, curves = cell.game.networks, outcome.reports[-1].curves
        checkpoints = [
            Wrapped(
                blank.policy.with_parameters(each.policy),
                blank.adapter.with_parameters(each.adapter),
            )
            for each in reports
        ]
        alphas, noted = [float(report.alpha) for report in reports], curves.iterations > 0
        columns = np.where(curves.known, curves.values, np.nan)[noted].T
        named = dict(zip(Metrics._fields, columns, strict=True))
        games[index].append(
            PlayedGame(point, checkpoints, alphas, curves.iterations[noted].tolist(), named)
        )
    return games


def game_cells(problem: Prepared, points: list[GridPoint]) -> list[GameCell]:
    game, settings = game_of(problem), problem.settings

    @functools.cache
    def cell(point: GridPoint) -> GameCell:
        seed = problem.seed("game", point.seed, "adaptive" if point.alpha is None else point.alpha)
        own = _started(problem, game, point, seed) if settings.method.varies_starts else game
        if point.alpha is None:
            return GameCell(own, 1.0, game.rule != RULES["adaptive"], seed)
        return GameCell(own, point.alpha, False, seed)

    return [*map(cell, points)]


def _started(problem: Prepared, game: Game, point: GridPoint, seed: Seed) -> Game:
    """The audited method's games start from varied adapters, and some from experts."""
    networks, critics = drawn(game, seed)
    policy, adapter = networks.policy, starts.restart(problem, seed)
    if point.warm:
        experts = problem.second.train_networks().ranked
        expert = experts[point.seed // 2 % len(experts)]
        policy = expert.policy
        if isinstance(game.learner, PolicyGradient):  # an expert's critic is of that kind
            critics = critics[0], expert.critic
        if problem.effort.warm_start and (identity := starts.identity(problem)):
            adapter = starts.as_steady_as(policy, identity)
    networks = Wrapped(policy, adapter)
    return dataclasses.replace(game, networks=networks, critics=critics, keeps_weights=True)
