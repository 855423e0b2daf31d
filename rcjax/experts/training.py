"""Experts: policies trained on one task alone, with all of its actions or with few."""

import dataclasses
import itertools
import math

import numpy as np

from rcjax._errors import InputError
from rcjax.engine import sweep
from rcjax.engine.seeds import Seed
from rcjax.learning import evaluation
from rcjax.learning.critic import new_critic
from rcjax.learning.environment import Environment
from rcjax.learning.learners import PPO, Schedule
from rcjax.learning.training import Training, TrainingCell
from rcjax.networks.coordinates import Coordinates, OneHot
from rcjax.networks.function_spaces import Perceptron
from rcjax.networks.maps import Map
from rcjax.networks.policies import Policy, new_policy

# R*, where a task leaves it out, is this share of the way from the floor to an expert's return.
THRESHOLD_SHARE = 0.95
CHECKPOINTS = 6
# Experts that do not reach a given threshold are trained again, for this many times as long.
SECOND_TRY = 4
MAX_RESTRICTIONS = 24
MAX_BOTTLENECK = 3


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How experts are trained. It does not depend on the game's number of seeds."""

    seeds: int = 8
    iterations: int = 100
    hidden: tuple[int, ...] = (32, 32)
    rate: float = 3e-3
    learner: PPO = dataclasses.field(default_factory=PPO)
    episodes: int = 1024


@dataclasses.dataclass(frozen=True)
class Expert:
    """The best checkpoint of one run."""

    policy: Policy
    critic: Map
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
    environment: Environment, recipe: Recipe, iterations: int, seed: Seed
) -> Experts:
    """Experts that use few actions: they offer an adapter the least to work with."""
    masks = restrictions(environment.actions, seed.generator())
    repeats = max(1, recipe.seeds // max(1, len(masks)))
    return _train(environment, recipe, masks * repeats, iterations, seed)


def restrictions(actions: Coordinates, generator: np.random.Generator) -> list[np.ndarray]:
    """Masks between a constant and the whole space, smallest first; sampled if there are many."""
    count = actions.size
    if not isinstance(actions, OneHot):
        return [1.0 * (np.arange(count) < k) for k in range(1, min(count, MAX_BOTTLENECK + 1))]

    subsets: list[tuple[int, ...]] = []
    for size in range(2, count):
        room = MAX_RESTRICTIONS - len(subsets)
        if math.comb(count, size) <= room:
            subsets += itertools.combinations(range(count), size)
        else:
            subsets += (tuple(generator.permutation(count)[:size]) for _ in range(-(-room // 3)))
    return [1.0 * np.isin(np.arange(count), subset) for subset in subsets]


def calibrate(
    name: str, environment: Environment, experts: Experts, episodes: int, seed: Seed
) -> Environment:
    """`environment` with R* set by its best expert, on episodes that did not choose it."""
    best = [expert.policy for expert in experts.ranked[:1]]
    returns = evaluation.returns(environment, best, episodes, seed)
    if not (best and np.isfinite(returns).all()):
        raise InputError(
            f"task {name!r} has no threshold, and its experts diverged; make step and reset "
            "return finite values"
        )
    margin = returns.mean() - environment.floor
    if margin <= 0:
        raise InputError(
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
        Training(recipe.learner), cells, steps=iterations, chunks=CHECKPOINTS, label="Training"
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


def _cell(
    environment: Environment, recipe: Recipe, mask: np.ndarray, iterations: int, seed: Seed
) -> TrainingCell[Policy]:
    space = Perceptron(recipe.hidden)
    policy = new_policy(space, environment.observations, environment.actions, seed.child("policy"))
    return TrainingCell(
        environment=environment,
        actor=policy.replace(mask=mask[:, None].astype(np.float32)),
        critic=new_critic(recipe.hidden, environment, seed.child("critic")),
        rate=Schedule.decaying(recipe.rate, iterations),
        seed=seed,
    )
