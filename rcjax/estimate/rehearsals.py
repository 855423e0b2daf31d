"""The programs that a comparison is going to need, compiled while it does what comes before."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence

from rcjax.core.environment import Environment
from rcjax.core.networks.policies import Actor
from rcjax.core.networks.wrapped import Wrapped
from rcjax.core.seeds import Seed
from rcjax.engine import rehearsal
from rcjax.estimate import grid, replays
from rcjax.estimate.experts import training
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.game_setup import game_of
from rcjax.estimate.learning import evaluation
from rcjax.estimate.prepare import Prepared, stand_in
from rcjax.estimate.problem import Problem
from rcjax.estimate.search import gradients
from rcjax.estimate.search.attempts import Search


def of(problems: Sequence[Problem]) -> contextlib.AbstractContextManager[None]:
    """For problems that have the same settings, and play their games together."""
    return rehearsal.ahead(_up_to_the_game(problems) if problems else ())


def of_audits(
    problems: Sequence[Prepared], shown: Sequence[Prepared] = ()
) -> contextlib.AbstractContextManager[None]:
    """For problems that bounds have not settled. Those that are `shown` have an episode played."""
    calls = [call for each in problems for call in _audit(each, each.second)]
    replayed = [functools.partial(_replay, each) for each in shown]
    return rehearsal.ahead(calls + replayed)


def of_control(problem: Prepared) -> contextlib.AbstractContextManager[None]:
    """It may not be needed, and a costly task's programs take too long to wait for in vain."""
    return rehearsal.ahead([] if problem.task1.dynamics.costly else _audit(problem, problem.first))


def experts(profile: TaskProfile, *, always: bool = False) -> list[rehearsal.Call]:
    """The call that trains them, if they will set the task's threshold or are `always` needed."""
    if profile.expert or not (always or profile.task.threshold is None):
        return []
    return [functools.partial(training.train_experts, profile.unscaled, profile.effort, Seed.of())]


def games(problems: list[Prepared]) -> rehearsal.Call:
    """The call that plays them, with one point standing for each of their grids' own."""
    point = grid.GridPoint(seed=0, alpha=1.0)
    return functools.partial(grid.play, problems, lambda each: [point] * grid.size(each.settings))


def _up_to_the_game(questions: Sequence[Problem]) -> Iterator[rehearsal.Call]:
    problems, tasks = [*map(stand_in, questions)], (questions[0].second, questions[0].first)
    problem, settings = problems[0], problems[0].settings
    first, second, seed = problem.first, problem.second, problem.seed("rehearsal")
    yield functools.partial(_score, problem.task1, first.explorer(seed), 1)
    yield functools.partial(_score, problem.task2, second.explorer(seed), 1)
    yield games(problems)
    for profile in tasks:
        yield from experts(profile, always=settings.method.audits)
    for profile in tasks:
        if profile.task.threshold is None:
            yield functools.partial(evaluation.random_returns, profile.unscaled, 1, seed)

    played = game_of(problem).networks
    parts = -(-problem.screening(problem.task1) // evaluation.EPISODES_PER_CELL)
    per_game = grid.kept_iterates(settings) if settings.method.audits else parts
    cells = grid.size(settings) * per_game
    yield functools.partial(_score, problem.task1, played, cells)
    yield functools.partial(_score, problem.task2, played.policy, cells)


def _audit(problem: Prepared, owner: TaskProfile) -> list[rehearsal.Call]:
    """Around the policies of their `owner`, one of the two tasks.

    Adapters that cannot be listed are trained sooner or later, if only around an untrained policy.
    """

    def score() -> None:
        _score(problem.task1, _wrapped(problem, owner), 1)

    def imitate() -> None:
        student, seed = _wrapped(problem, owner), Seed.of()
        if student.adapter.trainable and not student.adapter.members(problem.effort.enumerated):
            lesson = student, problem.first.new_policy(seed), seed
            gradients.taught(Search(lambda _: [], seed), problem, 1, [lesson])

    # The user's own expert has a shape of its own.
    return [] if problem.first.expert else [score, imitate]


def _replay(problem: Prepared) -> None:
    replays.watched(problem.first, _wrapped(problem, problem.second), Seed.of(), 1)


def _wrapped(problem: Prepared, owner: TaskProfile) -> Wrapped:
    adapter = dataclasses.replace(problem, task2=owner.survey()).random_adapter(Seed.of())
    return Wrapped(owner.new_policy(Seed.of()), adapter)


def _score(environment: Environment, actor: Actor, cells: int) -> None:
    evaluation.returns(environment, [actor] * cells, 1, Seed.of())
