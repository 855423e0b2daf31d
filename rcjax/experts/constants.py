"""The best constant actions of a task."""

import numpy as np

from rcjax.engine.seeds import Seed
from rcjax.experts.recipes import Recipe
from rcjax.learning import evaluation
from rcjax.learning.environment import Environment
from rcjax.networks.coordinates import OneHot, Standardised
from rcjax.networks.policies import Policy

SHORTLIST = 8
SEARCH_ROUNDS = 6


def best_constants(
    environment: Environment, policy: Policy, recipe: Recipe, seed: Seed
) -> list[np.ndarray]:
    """The features of up to `SHORTLIST` actions, best first. `policy` is any policy of the task.

    Every discrete action is tried. A Box is searched, and gives only its best point.
    """

    def best_of(actions: list[np.ndarray], episodes: int, count: int) -> list[np.ndarray]:
        constants = [policy.constant(action) for action in actions]
        returns = evaluation.returns(environment, constants, episodes, seed.child(episodes))
        return [actions[index] for index in evaluation.ranking(returns.mean(1))[:count]]

    space, glance = environment.actions, evaluation.EPISODES_PER_CELL
    if isinstance(space, OneHot):
        every_action = list(np.eye(space.size)[:, :, None])
        return best_of(best_of(every_action, glance, SHORTLIST), recipe.episodes, SHORTLIST)

    generator = seed.generator()
    elite = [np.zeros((space.size, 1))]
    for round_ in range(SEARCH_ROUNDS):
        noise = generator.normal(0.0, 0.5**round_, (recipe.constants - len(elite), space.size, 1))
        nearby = [_inside(space, elite[i % len(elite)] + step) for i, step in enumerate(noise)]
        elite = best_of(elite + nearby, glance, SHORTLIST // 2) or elite
    return best_of(elite, recipe.episodes, 1)


def _inside(space: Standardised, features: np.ndarray) -> np.ndarray:
    element = np.clip(space.colouring @ features + space.centre, space.low, space.high)
    return space.whitening @ (element - space.centre)
