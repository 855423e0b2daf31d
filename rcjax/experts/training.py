"""Experts: policies trained on one task alone, with all of its actions or with few."""

import dataclasses
from typing import Any

import numpy as np

from rcjax._errors import TaskFault
from rcjax.engine import sweep
from rcjax.engine.seeds import Seed
from rcjax.experts.recipes import Recipe
from rcjax.experts.restrictions import restrictions
from rcjax.learning import evaluation
from rcjax.learning.descent import Schedule
from rcjax.learning.environment import Environment
from rcjax.learning.training import Training, TrainingCell
from rcjax.networks.function_spaces import Perceptron
from rcjax.networks.policies import Policy, new_policy

# R*, where a task leaves it out, is this share of the way from the floor to an expert's return.
THRESHOLD_SHARE = 0.95
# Experts that do not reach a given threshold are trained again, for this many times as long.
SECOND_TRY = 4


@dataclasses.dataclass(frozen=True)
class Expert:
    """The best checkpoint of one run."""

    policy: Policy
    critic: Any
    mean_return: float


@dataclasses.dataclass(frozen=True)
class Experts:
    """The best runs, best first, with how many were started and how many diverged."""

    ranked: list[Expert]
    runs: int
    failed: int
    iterations: int


def train_experts(environment: Environment, recipe: Recipe, seed: Seed) -> Experts:
    masks = [np.ones(environment.actions.size)] * recipe.seeds
    if np.isnan(environment.threshold):
        iterations = recipe.calibration * recipe.iterations
        return _train(environment, recipe, masks, iterations, seed.child("calibration"))
    first = _train(environment, recipe, masks, recipe.iterations, seed.child("first"))
    if first.ranked and environment.progress(first.ranked[0].mean_return) >= 1:
        return first
    second = _train(
        environment, recipe, masks, SECOND_TRY * recipe.iterations, seed.child("second")
    )
    ranked = sorted(first.ranked + second.ranked, key=lambda expert: -expert.mean_return)
    failed = first.failed + second.failed
    return Experts(ranked[: recipe.seeds], 2 * recipe.seeds, failed, second.iterations)


def train_restricted(
    environment: Environment, recipe: Recipe, seed: Seed, experts: Experts
) -> Experts:
    """Experts that use few actions, trained for as long as the unrestricted `experts` were."""

    def promise(masks: list[np.ndarray]) -> np.ndarray:
        """How the best expert does when it is masked, and not trained again."""
        if not experts.ranked:
            return np.zeros(len(masks))
        masked = [_masked(experts.ranked[0].policy, mask) for mask in masks]
        return evaluation.returns(environment, masked, 1, seed.child("promise")).mean(1)

    masks = restrictions(environment.actions, recipe.restrictions, promise, seed.generator())
    repeats = max(1, recipe.seeds // max(1, len(masks)))
    return _train(environment, recipe, masks * repeats, experts.iterations, seed)


def calibrate(
    name: str, environment: Environment, experts: Experts, episodes: int, seed: Seed
) -> Environment:
    """`environment` with R* set by its best expert, on episodes that did not choose it."""
    best = [expert.policy for expert in experts.ranked[:1]]
    returns = evaluation.returns(environment, best, episodes, seed)
    if not (best and np.isfinite(returns).all()):
        raise TaskFault(
            f"task {name!r} has no threshold, and its experts diverged; make step and reset "
            "return finite values"
        )
    margin = returns.mean() - environment.floor
    if margin <= 0:
        raise TaskFault(
            f"task {name!r}: the best expert returns {returns.mean():.4g}, which is not above "
            f"floor {environment.floor:g}; set floor to the return that counts as total failure, "
            "or give a threshold above it"
        )
    return environment.replace(threshold=float(environment.floor + THRESHOLD_SHARE * margin))


def _train(
    environment: Environment, recipe: Recipe, masks: list[np.ndarray], iterations: int, seed: Seed
) -> Experts:
    cells = [
        _cell(environment, recipe, mask, iterations, seed.child(index))
        for index, mask in enumerate(masks)
    ]
    outcomes = sweep.run(
        Training(recipe.learner),
        cells,
        steps=iterations,
        chunks=recipe.checkpoints,
        label="Training",
        solitary=environment.dynamics.solitary,
    )

    def mean_returns(policies: list[Policy], episodes: int, purpose: str) -> np.ndarray:
        return evaluation.returns(environment, policies, episodes, seed.child(purpose)).mean(1)

    chosen = []
    for cell, outcome in zip(cells, outcomes, strict=True):
        # Latest first: among equal returns, the longest trained is the most robust.
        reports = [] if outcome.failed else outcome.reports[::-1]
        policies = [cell.actor.with_parameters(report.parameters) for report in reports]
        for best in evaluation.ranking(mean_returns(policies, 1, "checkpoints"))[:1]:
            chosen.append(
                (policies[best], cell.critic.replace(weights=reports[best].critic_weights))
            )

    returns = mean_returns([policy for policy, _ in chosen], recipe.episodes, "ranking")
    ranked = [Expert(*chosen[index], returns[index]) for index in evaluation.ranking(returns)]
    return Experts(ranked, len(cells), len(cells) - len(ranked), iterations)


def untrained(environment: Environment, recipe: Recipe, seed: Seed) -> tuple[Policy, Any]:
    """A policy and a critic of the experts' architecture."""
    space = Perceptron(recipe.hidden)
    policy = new_policy(space, environment.observations, environment.actions, seed.child("policy"))
    return policy, recipe.learner.new_critic(recipe.hidden, environment, seed.child("critic"))


def _masked(policy: Policy, mask: np.ndarray) -> Policy:
    return policy.replace(mask=mask[:, None].astype(np.float32))


def _cell(
    environment: Environment, recipe: Recipe, mask: np.ndarray, iterations: int, seed: Seed
) -> TrainingCell[Policy]:
    policy, critic = untrained(environment, recipe, seed)
    return TrainingCell(
        environment=environment,
        actor=_masked(policy, mask),
        critic=critic,
        rate=Schedule.decaying(recipe.learner.rate, iterations),
        seed=seed,
    )
