"""The smallest policy that solves a task, and the fewest actions with which one does.

A solver that is found is a certificate. That there is no smaller one rests on the search.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from rcjax.core.environment import Environment
from rcjax.core.networks.coordinates import OneHot
from rcjax.core.networks.function_spaces import FunctionSpace, Perceptron, fitted
from rcjax.core.networks.maps import Map
from rcjax.core.networks.policies import Policy, unrestricted
from rcjax.core.seeds import Seed
from rcjax.engine import progress
from rcjax.estimate import measurement
from rcjax.estimate.experts import restrictions
from rcjax.estimate.experts.evidence import Evidence, Offer
from rcjax.estimate.experts.one_space import Hints
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.experts.training import Experts, masked
from rcjax.estimate.learning import evaluation, padding
from rcjax.estimate.learning.intervals import Interval
from rcjax.estimate.problem import ROUNDING

CONSTANT = "constant"
AFFINE = Perceptron(())
# Their searches all share the same three programs.
NARROW = (CONSTANT, AFFINE, Perceptron((1,)), Perceptron((2,)), Perceptron((padding.WIDTH,)))

# `CONSTANT`, or a function space of policies.
Space = str | FunctionSpace


@dataclasses.dataclass(frozen=True, eq=False)
class Rung:
    """The best policy found in one function space, and its score on episodes that chose nothing.

    Attributes:
        policy: None if every start diverged. A constant one is affine, with a matrix of zeros.
        score: NaN if the policy diverged, or if the task has no threshold.
        starts: of the search, of which so many `failed` by diverging.
        actions: the most that the policy uses: directions of a Box, or members of a Discrete.
    """

    name: str
    policy: Policy | None
    actions: int
    starts: int
    failed: int
    mean_return: float = math.nan
    score: float = math.nan
    interval: Interval | None = None
    episodes: int = 0
    solves: bool = False

    def embedded(self, space: FunctionSpace) -> Policy | None:
        """The same function as a member of `space`, or as it is where `space` does not hold it."""
        return self.policy and (padding.inside(self.policy, space) or self.policy)

    def with_policy_of(self, below: "Rung", space: FunctionSpace) -> "Rung":
        searched = {key: getattr(self, key) for key in ("name", "actions", "starts", "failed")}
        return dataclasses.replace(below, policy=below.embedded(space), **searched)


@dataclasses.dataclass(frozen=True)
class Judge:
    """`task` is the profile's, graded. A policy solves it with a score within `tolerance` of 1.

    Inside `Evidence.settle`, each return that the judge measures is weighed by the `evidence`.
    A policy with fewer actions may raise the threshold, and then be its only solver. So those are
    kept in `confined`, which the next attempt's judge is to take over.
    """

    profile: TaskProfile
    task: Environment
    seed: Seed
    tolerance: float = 0.01
    episodes: int | None = None
    evidence: Evidence | None = None
    confined: list[Policy] = dataclasses.field(default_factory=list)

    @property
    def passing_return(self) -> float:
        return self.task.threshold - self.tolerance * (self.task.threshold - self.task.floor)

    def rung(self, name: str, policy: Policy | None, actions: int, runs: int, failed: int) -> Rung:
        rung = Rung(name, policy, actions, runs, failed)
        if policy is None:
            return rung
        actors, episodes = [padding.padded(policy)], self.episodes or self.profile.effort.episodes
        if math.isnan(self.task.threshold):
            [earned] = evaluation.returns(self.task, actors, episodes, self.seed)
            return dataclasses.replace(rung, mean_return=float(earned.mean()), episodes=len(earned))
        found = measurement.measure(self.task, actors, episodes, self.seed, self.tolerance)
        if found is None:
            return rung
        return dataclasses.replace(
            rung,
            mean_return=found.mean_return,
            score=1 - found.gap,
            interval=(1 - found.interval[1], 1 - found.interval[0]),
            episodes=found.episodes,
            solves=found.gap <= self.tolerance + ROUNDING,
        )

    def best_of(self, name: str, found: Experts, actions: int) -> Rung:
        policy = found.ranked[0].policy if found.ranked else None
        rung = self.rung(name, policy, actions, found.runs, found.failed)
        if self.evidence and policy:
            self.evidence.weigh([Offer(self.profile, padding.padded(policy), rung.mean_return)])
        return rung


def solvers(judge: Judge, spaces: Sequence[Space] = NARROW, *, whole: bool = False) -> list[Rung]:
    """A rung for each function space, from the first up to the first that solves the task.

    The `whole` ladder is climbed on request. Its searches then go on past a threshold that was not
    given, which they may raise.
    """
    profile, task = judge.profile, judge.task
    goal = math.inf if whole and profile.task.threshold is None else judge.passing_return
    rungs: list[Rung] = []
    confined = [judge.rung("", each, task.actions.size, 0, 0) for each in judge.confined]
    for space in spaces:
        if isinstance(space, str):
            rungs.append(_constant(judge))
        else:
            space = fitted(space, task.observations, task.actions)
            progress.announce(
                f"Searching the {space.name} policies for one that solves {profile.name}"
            )
            below = _best_inside(space, rungs)
            hints = Hints(_teachers(profile), below.policy if below else None)
            found = profile.search(space, goal, hints)
            rung = judge.best_of(space.name, found, task.actions.size)
            known = _best_inside(space, rungs + confined)
            if known and not rung.mean_return >= known.mean_return:
                rung = rung.with_policy_of(known, space)
            rungs.append(rung)
        if rungs[-1].solves and not whole:
            break
    return rungs


def fewest_actions(judge: Judge, solver: Rung) -> list[Rung]:
    """The `solver`, and a rung for each number of actions that a bisection tries, fewest first.

    Fewer actions may take a larger policy, so a narrow solver is widened for the search.
    """
    assert solver.policy is not None
    profile, task, start = judge.profile, judge.task, padding.padded(solver.policy)
    space, tried = start.network.space, [solver]
    too_few, enough = _constant_actions(task), solver.actions
    while enough - too_few > 1:
        count = (too_few + enough) // 2
        progress.announce(f"Searching for a solver of {profile.name} with {count} of its actions")
        hints = Hints(_teachers(profile), start, _masks(judge, start, count))
        found = profile.search(space, judge.passing_return, hints)
        judge.confined.extend(each.policy for each in found.ranked[:1])
        tried.append(judge.best_of(space.name, found, count))
        if tried[-1].solves:
            enough = count
        else:
            too_few = count
    return sorted(tried, key=lambda each: each.actions)


def _best_inside(space: FunctionSpace, rungs: list[Rung]) -> Rung | None:
    held = [each for each in rungs if each.policy and padding.inside(each.policy, space)]
    ranking = evaluation.ranking([each.mean_return for each in held])
    return held[ranking[0]] if ranking else None


def _constant(judge: Judge) -> Rung:
    task, found = judge.task, judge.profile.find_constants()
    network = Map.random(AFFINE, task.observations, task.actions, judge.seed)
    policy = unrestricted(network.constant(found[0].action)) if found else None
    return judge.rung(CONSTANT, policy, _constant_actions(task), 1, int(not found))


def _constant_actions(task: Environment) -> int:
    """One member of a Discrete, or no direction of a Box."""
    return int(isinstance(task.actions, OneHot))


def _teachers(profile: TaskProfile) -> list[Policy]:
    """The better half of the experts, which may solve the task in different ways."""
    ranked = profile.train_experts().ranked
    return [each.policy for each in ranked[: -(-len(ranked) // 2)]]


def _masks(judge: Judge, solver: Policy, count: int) -> tuple[np.ndarray, ...]:
    """Those with which the solver does best as it is."""
    most, seed = judge.profile.effort.expert_runs, Seed.of("masks", count)
    masks = restrictions.masks_of_size(
        judge.task.actions, count, restrictions.SCREENED * most, seed.generator()
    )
    if len(masks) > most:
        returns = evaluation.returns(judge.task, [masked(solver, x) for x in masks], 1, seed)
        masks = [masks[at] for at in evaluation.ranking(returns.mean(1))[:most]] or masks[:most]
    return tuple(masks)
