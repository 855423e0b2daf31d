"""The programs that a comparison is going to need, compiled while it does what comes before."""

import contextlib
import functools
from collections.abc import Iterator, Sequence

from rcjax.core.environment import Environment
from rcjax.core.networks.policies import Actor
from rcjax.core.seeds import Seed
from rcjax.engine import rehearsal
from rcjax.estimate import grid
from rcjax.estimate.experts import training
from rcjax.estimate.game_setup import game_of
from rcjax.estimate.learning import evaluation
from rcjax.estimate.prepare import Prepared, stand_in
from rcjax.estimate.problem import Problem


def of(problems: Sequence[Problem]) -> contextlib.AbstractContextManager[None]:
    """For problems that have the same settings, and play their games together."""
    return rehearsal.ahead(_up_to_the_game([*map(stand_in, problems)]) if problems else ())


def games(problems: list[Prepared]) -> rehearsal.Call:
    """The call that plays them, with one point standing for each of their grids' own."""
    point = grid.GridPoint(seed=0, alpha=1.0)
    return functools.partial(grid.play, problems, lambda each: [point] * grid.size(each.settings))


def _up_to_the_game(problems: list[Prepared]) -> Iterator[rehearsal.Call]:
    problem, settings = problems[0], problems[0].settings
    first, second, seed = problem.first, problem.second, problem.seed("rehearsal")
    yield functools.partial(_score, problem.task1, first.explorer(seed), 1)
    yield functools.partial(_score, problem.task2, second.explorer(seed), 1)
    yield games(problems)
    for profile in (second, first):
        if not profile.expert and (settings.method.audits or profile.task.threshold is None):
            yield functools.partial(training.train_experts, profile.unscaled, profile.effort, seed)

    played = game_of(problem).networks
    parts = -(-problem.screening(problem.task1) // evaluation.EPISODES_PER_CELL)
    cells = grid.size(settings) * (
        grid.kept_iterates(settings) if settings.method.audits else parts
    )
    yield functools.partial(_score, problem.task1, played, cells)
    yield functools.partial(_score, problem.task2, played.policy, cells)


def _score(environment: Environment, actor: Actor, cells: int) -> None:
    evaluation.returns(environment, [actor] * cells, 1, Seed.of())
