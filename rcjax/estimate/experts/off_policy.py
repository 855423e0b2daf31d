"""The second learner: SAC, for a task on which PPO's experts are stuck."""

import dataclasses

import numpy as np

from rcjax.core.environment import Environment
from rcjax.core.learners.sac import SAC
from rcjax.core.networks.coordinates import Standardised
from rcjax.core.networks.function_spaces import Perceptron, memory_size
from rcjax.core.seeds import Seed
from rcjax.estimate.experts import training
from rcjax.estimate.experts.scales import Return
from rcjax.estimate.experts.training import Experts
from rcjax.estimate.learning import survey
from rcjax.estimate.learning.presets import Effort
from rcjax.estimate.learning.recording import record

RUNS, CHECKPOINTS = 2, 4
# An action is held for up to this many steps, if an episode then still has so many decisions.
MAX_HOLD, MIN_DECISIONS = 4, 200
# At the rate that suits a walking robot, an acrobot returns a third less.
MIN_RATE = 1.2e-3
# The updates grow with the horizon, within these limits on it.
HORIZONS = (30, 1000)
# Runs end far apart if the middle one gains less than this share of what the best one gains.
APART = 0.5
# Reward is sparse if it comes in less than this share of the steps.
SPARSE = 0.1


def are_scattered(
    environment: Environment, experts: Experts, baselines: tuple[Return, ...], seed: Seed
) -> bool:
    """Whether runs that beat the `baselines` end far apart, or differ where reward is sparse."""
    baseline = np.nanmax([each.mean for each in baselines])
    gains = np.array([each.mean_return for each in experts.ranked]) - baseline
    middle = gains[len(gains) // 2]
    if middle < APART * gains[0]:
        return True
    # Sparse returns are so noisy that the best two runs often agree by chance.
    if len(gains) > 1 and middle >= (1 - training.AGREEMENT) * gains[0]:
        return False
    [steps] = record([(environment, experts.ranked[0].policy)], seed, explores=False)
    sizes = np.abs(steps["reward"], dtype=float)
    # This is the share for rewards of one size, and weighs others by their size.
    return bool(sizes.mean() ** 2 <= SPARSE * (sizes**2).mean())


def plan(environment: Environment, effort: Effort) -> tuple[SAC, int]:
    """The learner, and the updates of each run: 0 if the budget would end within its warm-up."""
    horizon = environment.dynamics.horizon
    # A policy with memory must learn at the pace at which it will act.
    remembers = memory_size(effort.policy_space, environment.observations)
    hold = 1 if remembers else int(np.clip(horizon // MIN_DECISIONS, 1, MAX_HOLD))
    updates = effort.expert_sac_updates * int(np.clip(horizon, *HORIZONS))
    if effort.expert_sac_steps:
        updates = min(updates, effort.expert_sac_steps // SAC(hold=hold).steps_per_iteration)
    # Where PPO is stuck, the reward is usually at a narrow goal, and often takes the full force.
    learner = SAC.planned(max(1, updates), hold=hold)
    rate = max(learner.learning_rate, MIN_RATE)
    learner = dataclasses.replace(learner, periodic=True, excess_cost=0.001, learning_rate=rate)
    return learner, updates if updates > learner.warm_up else 0


def improved(
    environments: list[Environment], effort: Effort, seed: Seed, stuck: list[Experts]
) -> list[Experts]:
    """For tasks with one `plan`, the best of SAC's runs and the `stuck` ones.

    All have one architecture, and PPO's critics.
    """
    learner, updates = plan(environments[0], effort)
    own = effort.replace(
        expert_learner=learner,
        expert_runs=RUNS,
        expert_checkpoints=CHECKPOINTS,
        expert_raw_observations=False,
    )
    seen = [_as_seen(each, effort, learner.hold, seed) for each in environments]
    masks = [np.ones(environments[0].actions.size)] * RUNS
    trained, best = training.train_runs(seen, own, masks, updates, seed), []
    for environment, view, found, ppo in zip(environments, seen, trained, stuck, strict=True):
        critic = training.untrained(environment, effort, seed)[1]
        ranked = [dataclasses.replace(each, critic=critic) for each in found.ranked]
        found = dataclasses.replace(found, ranked=ranked, iterations=ppo.iterations, learner="sac")
        found = found if view is environment else training.rebased(found, environment)
        best.append(training.best_of(ppo, found, effort.expert_runs))
    return best


def _as_seen(environment: Environment, effort: Effort, hold: int, seed: Seed) -> Environment:
    """In the units in which SAC learns. Only a perceptron can be brought back from others."""
    scaled = isinstance(environment.observations, Standardised)
    if not (scaled and isinstance(effort.policy_space, Perceptron)):
        return environment
    if effort.expert_raw_observations:
        return training.raw(environment)
    if hold == 1:
        return environment
    policy = training.untrained(environment, effort, seed)[0]
    uniform = policy.replace(network=policy.network.rescaled(0.0))
    return survey.widened(environment, uniform, hold**2, seed.child("survey"))
