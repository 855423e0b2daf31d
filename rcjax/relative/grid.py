"""The game over a grid of seeds and alphas."""

import dataclasses

from rcjax.engine import progress, sweep
from rcjax.learning.critic import new_critic
from rcjax.learning.learners import LEARNERS, Schedule
from rcjax.networks.wrapped import Wrapped
from rcjax.relative import starts
from rcjax.relative.game import Game, GameCell
from rcjax.relative.problem import Problem

CHECKPOINTS = 10
# An adapting α starts at 1, and can move by this factor in its logarithm over a whole game.
ADAPTATION_RANGE = 20.0


@dataclasses.dataclass(frozen=True)
class Point:
    """A cell's identity. An `alpha` of None adapts; a `warm` cell starts from an expert."""

    seed: int
    alpha: float | None
    warm: bool = False


@dataclasses.dataclass(frozen=True)
class Match:
    """How one cell went. It has no checkpoints if it diverged."""

    point: Point
    checkpoints: list[Wrapped]
    alphas: list[float]


def paper_points(problem: Problem) -> list[Point]:
    settings = problem.settings
    return [Point(seed, alpha) for alpha in settings.alphas for seed in range(settings.seeds)]


def audited_points(problem: Problem) -> list[Point]:
    """Warm cells are soon admissible but stay near the experts; cold ones find other policies."""
    can_warm = bool(problem.second.experts.ranked)
    fixed = [
        Point(point.seed, point.alpha, warm=can_warm and point.seed % 2 == 0)
        for point in paper_points(problem)
    ]
    seeds = range(problem.settings.seeds)
    return fixed + [Point(seed, None, warm=can_warm and seed % 2 == 1) for seed in seeds]


def play(problem: Problem, points: list[Point]) -> list[Match]:
    cells = [game_cell(problem, point) for point in points]
    progress.announce(f"Playing the game in {len(cells)} cells")
    game = Game(LEARNERS[problem.settings.learner])
    outcomes = sweep.run(
        game, cells, steps=iterations(problem), chunks=CHECKPOINTS, label="Playing"
    )
    matches = []
    for point, cell, outcome in zip(points, cells, outcomes, strict=True):
        reports = [] if outcome.failed else outcome.reports
        checkpoints = [cell.wrapped(report.policy, report.adapter) for report in reports]
        matches.append(Match(point, checkpoints, [float(report.alpha) for report in reports]))
    return matches


def iterations(problem: Problem) -> int:
    budget = problem.budget
    return budget.paper_iterations if problem.settings.as_printed else budget.game_iterations


def game_cell(problem: Problem, point: Point) -> GameCell:
    as_printed, rate, steps = problem.settings.as_printed, problem.budget.rate, iterations(problem)
    seed = problem.seed("game", point.seed, "adaptive" if point.alpha is None else point.alpha)
    hidden = problem.budget.experts.hidden
    policy = problem.second.new_policy(seed.child("policy"), skip=not as_printed)
    adapter = problem.random_adapter(seed) if as_printed else starts.restart(problem, seed)
    critic2 = new_critic(hidden, problem.task2, seed.child("critic 2"))
    if point.warm:
        experts = problem.second.experts.ranked
        expert = experts[point.seed // 2 % len(experts)]
        policy, critic2 = expert.policy, expert.critic
    return GameCell(
        task1=problem.task1,
        task2=problem.task2,
        policy=policy,
        adapter=adapter,
        critic1=new_critic(hidden, problem.task1, seed.child("critic 1")),
        critic2=critic2,
        alpha=1.0 if point.alpha is None else point.alpha,
        adaptation=ADAPTATION_RANGE / steps if point.alpha is None else 0.0,
        rate=Schedule(rate) if as_printed else Schedule.decaying(rate, steps),
        seed=seed,
    )
