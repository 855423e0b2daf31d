"""The best constant actions of a task."""

from typing import NamedTuple

import numpy as np

from rcjax.core.environment import Environment
from rcjax.core.networks.coordinates import OneHot, Standardised
from rcjax.core.networks.policies import Policy
from rcjax.core.seeds import Seed
from rcjax.estimate.learning import evaluation
from rcjax.estimate.learning.evolution import Population
from rcjax.estimate.learning.presets import Effort

SHORTLIST = 8
GENERATIONS = 6


class Constant(NamedTuple):
    """The features of an action, and the policy that always takes it."""

    action: np.ndarray
    policy: Policy
    mean_return: float
    error: float


def best_constants(
    environment: Environment, policy: Policy, effort: Effort, seed: Seed
) -> list[Constant]:
    """Up to `SHORTLIST` actions, best first. `policy` is any policy of the task.

    Every discrete action is tried. A Box is searched, and gives only its best point.
    """

    def scored(actions: list[np.ndarray], episodes: int) -> list[Constant]:
        policies = [policy.constant(action) for action in actions]
        found = evaluation.returns(environment, policies, episodes, seed.child(episodes))
        errors = found.std(1) / found.shape[1] ** 0.5
        return [*map(Constant, actions, policies, found.mean(1), errors)]

    space, few = environment.actions, evaluation.EPISODES_PER_CELL
    if isinstance(space, OneHot):
        shortlist = list(np.eye(space.size)[:, :, None])
        if space.size > SHORTLIST:
            shortlist = [each.action for each in _ranked(scored(shortlist, few))[:SHORTLIST]]
        return _ranked(scored(shortlist, effort.expert_episodes))

    generator, best = seed.generator(), np.zeros(space.size)
    population = Population(best, np.zeros((space.size, 0)))
    tried: list[Constant] = []
    for generation in range(GENERATIONS):
        noise = generator.normal(size=(population.draws, effort.constants // 2 - 1))
        drawn = population.members(noise, 0.5**generation)
        # The mean may leave the Box, which is how the search reaches a corner.
        members = np.column_stack([best, population.mean, drawn])
        found = scored([_inside(space, each[:, None]) for each in members.T], few)
        population = population.after(members, np.array([each.mean_return for each in found]))
        tried = _ranked(tried + found[1:])
        best = tried[0].action if tried else best
    finalists = [each.action for each in tried[: SHORTLIST // 2]]
    return _ranked(scored(finalists, effort.expert_episodes))[:1]


def _ranked(constants: list[Constant]) -> list[Constant]:
    """Best first, without those that diverged."""
    return [constants[i] for i in evaluation.ranking([each.mean_return for each in constants])]


def _inside(space: Standardised, features: np.ndarray) -> np.ndarray:
    element = np.clip(space.colouring @ features + space.centre, space.low, space.high)
    return space.whitening @ (element - space.centre)
