"""Experts: policies trained on one task alone, with all of its actions or with few."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from rcjax.core.environment import Environment
from rcjax.core.learners.policy_gradient import PolicyGradient
from rcjax.core.learners.train_state import Schedule
from rcjax.core.networks.coordinates import Standardised
from rcjax.core.networks.policies import Policy, new_policy
from rcjax.core.seeds import Seed
from rcjax.engine import stages
from rcjax.estimate.experts.restrictions import restrictions
from rcjax.estimate.learning import convergence, evaluation
from rcjax.estimate.learning.presets import Effort
from rcjax.estimate.learning.training import Training, TrainingCell, TrainingReport, is_solved

# A run was still improving if its last third made more than this share of its whole gain,
LATE_GAIN = 0.015
# and that rise is more than this many standard errors.
RISE_MARGIN = 2.0
# Runs agree if their returns differ by less than this share of the best one's gain.
AGREEMENT = 0.01


@dataclasses.dataclass(frozen=True)
class Expert:
    """The best checkpoint of one run."""

    policy: Policy
    critic: Any
    mean_return: float


@dataclasses.dataclass(frozen=True)
class Experts:
    """The best runs, best first, with how many were started and how many diverged.

    Attributes:
        iterations: the most that a run could take.
        steps: the environment steps that the best run took.
        curve: the steps and the mean return of each of its checkpoints, from the untrained policy.
        still_improving: whether a longer run is likely to return more. False if it stopped early.
    """

    ranked: list[Expert]
    runs: int
    failed: int
    iterations: int
    steps: int = 0
    curve: list[tuple[int, float]] = dataclasses.field(default_factory=list)
    still_improving: bool = False
    learner: str = "ppo"


def train_experts(environment: Environment, effort: Effort, seed: Seed) -> Experts:
    return train_together([environment], effort, seed)[0]


def train_together(environments: list[Environment], effort: Effort, seed: Seed) -> list[Experts]:
    """For tasks with actions of one size, which all have a threshold or all lack one."""
    masks = [np.ones(environments[0].actions.size)] * effort.expert_runs
    if np.isnan(environments[0].threshold):
        return _calibrate(environments, effort, masks, seed.child("calibration"))
    iterations = effort.expert_iterations
    found = train_runs(environments, _first_try(effort), masks, iterations, seed.child("first"))
    missed = [
        place
        for place, (task, experts) in enumerate(zip(environments, found, strict=True))
        if sum(each.mean_return >= task.threshold for each in experts.ranked)
        < effort.expert_successes
    ]
    if missed and effort.expert_second_try:
        again, longer = [environments[at] for at in missed], effort.expert_second_try * iterations
        seconds = train_runs(again, effort, masks, longer, seed.child("second"))
        for place, second in zip(missed, seconds, strict=True):
            found[place] = best_of(found[place], second, effort.expert_runs)
    return found


def _calibrate(
    environments: list[Environment], effort: Effort, masks: list[np.ndarray], seed: Seed
) -> list[Experts]:
    """A run may stop early, but sets a threshold then only if another has come to the same."""
    checkpoints = convergence.checkpoints(environments[0].dynamics, effort.expert_checkpoints)
    effort = effort.replace(expert_checkpoints=checkpoints)
    iterations = effort.most_expert_iterations(None)
    found = train_runs(environments, effort, masks, iterations, seed)
    whole = effort.expert_steps(None)
    alone = [at for at, each in enumerate(found) if 0 < each.steps < whole and not _agree(each)]
    if alone:
        again = [environments[at] for at in alone]
        seconds = train_runs(again, effort, masks, iterations, seed, may_stop=False)
        for place, second in zip(alone, seconds, strict=True):
            found[place] = best_of(found[place], second, effort.expert_runs)
    return found


def _agree(experts: Experts) -> bool:
    best, *others = (each.mean_return for each in experts.ranked)
    return any(best - other <= AGREEMENT * (best - experts.curve[0][1]) for other in others)


def _first_try(effort: Effort) -> Effort:
    if not (effort.expert_plain_first and effort.expert_second_try):
        return effort
    plain = {"normalise": False, "stagger": False, "entropy_cost": 0.0}
    return effort.replace(expert_learner=dataclasses.replace(effort.expert_learner, **plain))  # type: ignore[type-var]


def best_of(first: Experts, second: Experts, count: int) -> Experts:
    ranked = sorted(first.ranked + second.ranked, key=lambda expert: -expert.mean_return)
    return dataclasses.replace(
        first if first.ranked and ranked[0] is first.ranked[0] else second,
        ranked=ranked[:count],
        runs=first.runs + second.runs,
        failed=first.failed + second.failed,
        iterations=second.iterations,
    )


def train_restricted(
    environment: Environment, effort: Effort, seed: Seed, experts: Experts
) -> Experts:
    """Experts that use few actions, trained for at most as long as `experts` or a second try."""

    def promise(masks: list[np.ndarray]) -> np.ndarray:
        """How the best expert does when it is masked, and not trained again."""
        if not experts.ranked:
            return np.zeros(len(masks))
        confined = [masked(experts.ranked[0].policy, mask) for mask in masks]
        return evaluation.returns(environment, confined, 1, seed.child("promise")).mean(1)

    masks = restrictions(environment.actions, effort.expert_restrictions, promise, seed.generator())
    repeats = max(1, effort.expert_runs // max(1, len(masks)))
    iterations = min(experts.iterations, effort.most_expert_iterations(environment.threshold))
    sufficed = _first_try(effort) if iterations == effort.expert_iterations else effort
    return train_runs([environment], sufficed, masks * repeats, iterations, seed)[0]


def train_runs(
    environments: list[Environment],
    effort: Effort,
    masks: list[np.ndarray],
    iterations: int,
    seed: Seed,
    may_stop: bool = True,
) -> list[Experts]:
    if effort.expert_raw_observations and isinstance(environments[0].observations, Standardised):
        unwhitened = [*map(raw, environments)]
        plain = effort.replace(expert_raw_observations=False)
        found = train_runs(unwhitened, plain, masks, iterations, seed, may_stop)
        return [*map(rebased, found, environments)]
    cells = [
        _cell(environment, effort, mask, iterations, seed.child(index))
        for environment in environments
        for index, mask in enumerate(masks)
    ]
    run: Any = functools.partial(stages.run, until=is_solved)
    # An iteration of SAC is one step, too short to judge by.
    on_policy = isinstance(effort.expert_learner, PolicyGradient)
    if cells and may_stop and on_policy and environments[0].dynamics.costly:
        run = functools.partial(convergence.run, must_learn=True)
    outcomes = run(
        Training(effort.expert_learner),
        cells,
        steps=iterations,
        chunks=effort.expert_checkpoints,
        label="Training",
        block=effort.expert_runs * len(environments),
    )
    runs = [
        _Run(place // len(masks), cell, outcome.reports)
        for place, (cell, outcome) in enumerate(zip(cells, outcomes, strict=True))
        if not outcome.failed
    ]
    by_task: list[list[_Checkpoint]] = [[] for _ in environments]
    for checkpoint in _best_checkpoints(runs, effort, seed):
        by_task[checkpoint.run.task].append(checkpoint)
    return [_ranked(each, len(masks), effort, iterations) for each in by_task]


def raw(environment: Environment) -> Environment:
    assert isinstance(environment.observations, Standardised)
    return environment.replace(observations=environment.observations.raw())


def rebased(experts: Experts, environment: Environment) -> Experts:
    """Whatever they learnt from, experts act in the coordinates of their task."""
    units: Any = environment.observations
    ranked = [
        Expert(
            each.policy.replace(network=each.policy.network.rebased(units)),
            each.critic.rebased(units),
            each.mean_return,
        )
        for each in experts.ranked
    ]
    return dataclasses.replace(experts, ranked=ranked)


def _best_checkpoints(runs: list["_Run"], effort: Effort, seed: Seed) -> list["_Checkpoint"]:
    every = [(run.cell.environment, policy) for run in runs for policy in run.policies]
    played = iter(evaluation.returns_in_each(every, 1, seed.child("checkpoints")))
    histories = [np.array([next(played) for _ in range(len(run.reports) + 1)]) for run in runs]
    chosen = [
        _Checkpoint(run, history, index, history[index].mean())
        for run, history in zip(runs, histories, strict=True)
        for index in run.best_checkpoint(history)
    ]
    best = [(each.run.cell.environment, each.run.policies[each.place]) for each in chosen]
    ranking = evaluation.returns_in_each(best, effort.expert_episodes, seed.child("ranking"))
    pairs = zip(chosen, ranking, strict=True)
    return [each._replace(mean_return=returns.mean()) for each, returns in pairs]


def _ranked(chosen: list["_Checkpoint"], runs: int, effort: Effort, iterations: int) -> Experts:
    order = [chosen[place] for place in evaluation.ranking([each.mean_return for each in chosen])]
    ranked = [each.run.expert(each.place, each.mean_return) for each in order]
    experts = Experts(ranked, runs, runs - len(ranked), iterations)
    if not ranked:
        return experts

    best, history = order[0].run, order[0].history
    ends = np.unique(np.linspace(0, iterations, effort.expert_checkpoints + 1).astype(int))
    steps = (ends[: len(history)] * effort.expert_learner.steps_per_iteration).tolist()
    others = [each.history for each in order[1:]]
    can_gain = not (best.solved or is_at_the_top(history, others))
    return dataclasses.replace(
        experts,
        steps=steps[-1],
        curve=list(zip(steps, history.mean(1).tolist(), strict=True)),
        still_improving=can_gain and len(history) == len(ends) and is_rising(history),
    )


def is_at_the_top(returns: np.ndarray, others: list[np.ndarray]) -> bool:
    """Whether a run has reached a cap on returns. `others` has the checkpoints of other runs.

    At its best checkpoint every episode earns the highest return of any. That is no cap where
    episodes never differ, unless another checkpoint has met exactly that return too.
    """
    every = np.vstack([returns, *others])
    at_the_top = every == np.nanmax(every)
    if not at_the_top[: len(returns)].all(1).any():
        return False
    return bool(at_the_top.any(1).sum() > 1 or (np.ptp(every, axis=1) > 0).any())


def is_rising(returns: np.ndarray) -> bool:
    """Of a run's checkpoints from its start, `[checkpoints, episodes]`, on the same episodes.

    The learning rate falls to 0, which flattens the end of every curve, so the best of the last
    third is set against the best before it.
    """
    means, cut = returns.mean(1), len(returns) - max(1, len(returns) // 3)
    early, late = means[:cut].argmax(), cut + means[cut:].argmax()
    rise = returns[late] - returns[early]
    noise = RISE_MARGIN * rise.std() / len(rise) ** 0.5
    return bool(rise.mean() > max(noise, LATE_GAIN * (means[late] - means[0])))


class _Run(NamedTuple):
    task: int
    cell: TrainingCell
    reports: list[TrainingReport]

    @property
    def solved(self) -> bool:
        return is_solved(self.reports[-1])

    @property
    def policies(self) -> list[Policy]:
        """The untrained one, and then each checkpoint."""
        actor = self.cell.actor
        return [actor, *(actor.with_parameters(report.parameters) for report in self.reports)]

    def best_checkpoint(self, returns: np.ndarray) -> list[int]:
        """Its index, or nothing if all diverge. Of equals, the longest trained is most robust."""
        ages = [0] if self.solved else evaluation.ranking(returns.mean(1)[:0:-1])
        return [len(self.reports) - age for age in ages[:1]]

    def expert(self, index: int, mean_return: float) -> Expert:
        critic = self.cell.critic.replace(weights=self.reports[index - 1].critic_weights)
        # Copies, so that the run's other checkpoints can be let go.
        policy, critic = jax.tree.map(np.array, (self.policies[index], critic))
        return Expert(policy, critic, mean_return)


class _Checkpoint(NamedTuple):
    """The best of a run: its `place` in the `history` of returns, `[checkpoints, episodes]`."""

    run: _Run
    history: np.ndarray
    place: int
    mean_return: float


def untrained(environment: Environment, effort: Effort, seed: Seed) -> tuple[Policy, Any]:
    """A policy and a critic of the experts' architecture."""
    ends = environment.observations, environment.actions
    policy = new_policy(effort.policy_space, *ends, seed.child("policy"))
    return policy, effort.expert_learner.new_critic(
        effort.hidden, environment, seed.child("critic"), policy.memory_size
    )


def masked(policy: Policy, mask: np.ndarray) -> Policy:
    return policy.replace(mask=mask[:, None].astype(np.float32))


def _cell(
    environment: Environment, effort: Effort, mask: np.ndarray, iterations: int, seed: Seed
) -> TrainingCell[Policy]:
    policy, critic = untrained(environment, effort, seed)
    return TrainingCell(
        environment=environment,
        actor=masked(policy, mask),
        critic=critic,
        learning_rate=Schedule.decaying(effort.expert_learner.learning_rate, iterations),
        seed=seed,
    )
