"""The best constant actions of a task."""

from typing import NamedTuple

import numpy as np

from rcjax.core.environment import Environment
from rcjax.core.networks.coordinates import OneHot, Standardised
from rcjax.core.networks.policies import Policy
from rcjax.core.seeds import Seed
from rcjax.estimate.learning import evaluation
from rcjax.estimate.learning.presets import Effort

SHORTLIST = 8
SEARCH_ROUNDS = 6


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

    def ranked(actions: list[np.ndarray], episodes: int) -> list[Constant]:
        policies = [policy.constant(action) for action in actions]
        found = evaluation.returns(environment, policies, episodes, seed.child(episodes))
        means, errors = found.mean(1), found.std(1) / found.shape[1] ** 0.5
        return [
            Constant(actions[i], policies[i], means[i], errors[i])
            for i in evaluation.ranking(means)
        ]

    def best_of(actions: list[np.ndarray], episodes: int, count: int) -> list[np.ndarray]:
        return [each.action for each in ranked(actions, episodes)[:count]]

    space, few = environment.actions, evaluation.EPISODES_PER_CELL
    if isinstance(space, OneHot):
        every_action = list(np.eye(space.size)[:, :, None])
        shortlist = (
            best_of(every_action, few, SHORTLIST) if space.size > SHORTLIST else every_action
        )
        return ranked(shortlist, effort.expert_episodes)

    generator = seed.generator()
    elite = [np.zeros((space.size, 1))]
    for round_ in range(SEARCH_ROUNDS):
        noise = generator.normal(0.0, 0.5**round_, (effort.constants - len(elite), space.size, 1))
        nearby = [_inside(space, elite[i % len(elite)] + step) for i, step in enumerate(noise)]
        elite = best_of(elite + nearby, few, SHORTLIST // 2) or elite
    return ranked(elite, effort.expert_episodes)[:1]


def _inside(space: Standardised, features: np.ndarray) -> np.ndarray:
    element = np.clip(space.colouring @ features + space.centre, space.low, space.high)
    return space.whitening @ (element - space.centre)
