"""The game of a problem, and the test of the parts that the user has brought to it."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np

from rcjax._errors import InputError, summarise
from rcjax.core import backend
from rcjax.core.game import Game, GameState, Metrics, drawn
from rcjax.core.learners.train_state import Schedule
from rcjax.core.networks import function_spaces
from rcjax.core.networks.wrapped import Wrapped
from rcjax.core.rules import RULES
from rcjax.core.seeds import Seed
from rcjax.estimate.prepare import Prepared, stand_in
from rcjax.estimate.problem import Problem


def game_of(problem: Prepared) -> Game:
    settings, seed, learner = problem.settings, Seed.of(), problem.settings.game_learner
    space = problem.second.effort.policy_space
    if not settings.method.skip:
        space = function_spaces.without_skip(space)
    # The paper scores the last iterate. At a steady rate, SAC's is too noisy to be admissible.
    rate, steady = learner.learning_rate, settings.method.steady_rate and not learner.off_policy
    game = Game(
        task1=problem.task1,
        task2=problem.task2,
        networks=Wrapped(problem.second.new_policy(seed, space), problem.random_adapter(seed)),
        critics=(None, None),
        learning_rate=Schedule(rate) if steady else Schedule.decaying(rate, settings.iterations),
        iterations=settings.iterations,
        learner=learner,
        rule=settings.game_rule,
        optimizers=settings.optimizers,
        hidden=(problem.first.effort.hidden, problem.second.effort.hidden),
    )
    networks, critics = drawn(game, seed)
    return dataclasses.replace(game, networks=networks, critics=critics)


def check(problems: Iterable[Problem]) -> None:
    """Traces each game that has parts of the user's, and compiles nothing.

    Raises:
        InputError: naming the part that does not fit.
    """
    for problem in problems:
        if problem.settings.own_parts and _misfit(problem):
            part, reason = next(_failures(problem))
            raise InputError(f"the {part} does not fit this game ({reason}); change it")


def traced(problem: Problem) -> jax.stages.Traced:
    """The start of the problem's game, and one iteration."""
    with backend.numerics():
        return _first_iteration.trace(game_of(stand_in(problem)), Seed.of())


@jax.jit
def _first_iteration(game: Game, seed: Seed) -> tuple[GameState, GameState, Metrics]:
    state = game.init(seed.key(), 1.0)
    return state, *game.step(seed.key(), state)


def _misfit(problem: Problem) -> str | None:
    try:
        before, after, metrics = traced(problem).out_info
    except Exception as error:
        return summarise(error)
    if any(getattr(each, "shape", None) != () for each in metrics):
        return "each of its two costs must be one number"
    for name, start in vars(before).items():
        if _types(getattr(after, name)) != _types(start):
            return f"a step changes the structure, a shape or a dtype of state.{name}"
    return None


def _types(tree: Any) -> tuple:
    leaves, structure = jax.tree.flatten(tree)
    return structure, [(np.shape(leaf), leaf.dtype) for leaf in leaves]


def _failures(problem: Problem) -> Iterator[tuple[str, str]]:
    """The user's parts join the game one at a time. It yields those with which the game fails."""
    settings, plain_rule = problem.settings, RULES["alternating"]
    left_out: dict[str, dict[str, Any]] = {
        "learner": {"game_rule": plain_rule, "optimizers": (None, None)},
        "optimizer": {"game_rule": plain_rule, "optimizers": (settings.optimizers[0], None)},
        "adapter_optimizer": {"game_rule": plain_rule},
        "rule": {},
    }
    for part, name in settings.own_parts.items():
        partial = dataclasses.replace(settings, **left_out[part])
        if reason := _misfit(dataclasses.replace(problem, settings=partial)):
            yield f"{part} {name}", reason
