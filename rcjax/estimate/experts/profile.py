"""What is known about one task alone. Its methods do the work, each at most once."""

import collections
import copy
import dataclasses
import functools
import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

import jax
import numpy as np

from rcjax._errors import InputError, TaskFault
from rcjax.core.dynamics import Dynamics
from rcjax.core.environment import Environment
from rcjax.core.fingerprints import digest
from rcjax.core.networks.function_spaces import FunctionSpace, Perceptron, fitted, memory_size
from rcjax.core.networks.memory import History
from rcjax.core.networks.modules import Custom
from rcjax.core.networks.policies import Actor, Policy, new_policy
from rcjax.core.seeds import Seed
from rcjax.core.task import Task
from rcjax.engine import progress
from rcjax.estimate.experts import cache, constants, given, off_policy, one_space, scales, training
from rcjax.estimate.experts.constants import Constant
from rcjax.estimate.experts.one_space import Hints
from rcjax.estimate.experts.scales import Return, Scale
from rcjax.estimate.experts.training import Expert, Experts
from rcjax.estimate.learning import evaluation, survey
from rcjax.estimate.learning.presets import Effort
from rcjax.policies.imported import Imported
from rcjax.results.manifest import UNSEEN

T = TypeVar("T")

MEMORY = History((32, 32), steps=8)
_NOBODY = Experts([], runs=0, failed=0, iterations=0)


def _once(method: Callable[["TaskProfile"], T]) -> Callable[["TaskProfile"], T]:
    @functools.wraps(method)
    def remembered(profile: "TaskProfile") -> T:
        if method.__name__ not in profile._known:
            profile._known[method.__name__] = method(profile)
        return profile._known[method.__name__]

    return remembered


class TaskProfile:
    """Its seeds do not depend on the task's role, so one profile serves any comparison.

    Attributes:
        expert: the user's own, which takes the place of trained ones.
        base: the profile of the task before its variant options, if that is to set the threshold.
        counts_for_base: whether returns on this task can raise that threshold.
    """

    def __init__(
        self,
        task: Task,
        default_name: str,
        effort: Callable[[bool], Effort],
        seed: Seed,
        expert: Imported | None = None,
        traced: dict[Any, Dynamics] | None = None,
    ) -> None:
        """Checks the task, and compiles nothing. Profiles can share what has been `traced`.

        `effort` gives the work to spend, from whether the task is costly.
        """
        self.task, self.name, self.expert = task, task.name or default_name, expert
        self.unscaled = Environment.of(dataclasses.replace(task, name=self.name), traced)
        self.effort = effort(self.unscaled.dynamics.costly)
        ends = self.unscaled.observations, self.unscaled.actions
        if space := self.effort.expert_space:
            self.effort = self.effort.replace(expert_space=fitted(space, *ends))
        if isinstance(space, Custom) and (reason := space.misfit(*ends)):
            raise InputError(f"for {self.name}, the policy {reason}")
        self.base: TaskProfile | None = None
        if task._base and task.threshold is None:
            name = f"{self.name}, unvaried"
            self.base = TaskProfile(task._base, name, effort, seed, traced=traced)
        self.counts_for_base = True
        self._seed = seed
        self._known: dict[str, Any] = {}

    @property
    def experts(self) -> Experts | None:
        """Those that `train_experts` has given, if it was needed."""
        return self._known.get("train_experts")

    @property
    def known_experts(self) -> list[Expert]:
        """Best first. It trains none, so there are none before `train_experts` was needed."""
        return self.experts.ranked if self.experts else []

    @property
    def trained(self) -> list[Experts]:
        kinds = "train_experts", "restricted"
        return [experts for key, experts in self._known.items() if key.startswith(kinds)]

    @property
    def expert_steps(self) -> int:
        """The most that one run may take, of the learners used here or on its base."""
        steps = self.effort.expert_steps(self.task.threshold)
        steps = max(steps, self.base.expert_steps) if self.base else steps
        if not self._known.get("needs SAC"):
            return steps
        learner, updates = off_policy.plan(self.unscaled, self.effort)
        return max(steps, updates * learner.steps_per_iteration)

    @functools.cached_property
    def fingerprint(self) -> str | None:
        """Of the task's code and values. None if it calls code that cannot be seen."""
        if self.unscaled.dynamics.opaque:
            return None
        text = f"{jax.tree.structure(self.unscaled)}{digest(self.unscaled)}"
        hashed = hashlib.sha256(text.encode()).hexdigest()[:32]
        return UNSEEN + hashed if self.task._unseen else hashed

    @_once
    def survey(self) -> Environment:
        """The task in standardised units. Its threshold may still be missing."""
        return _survey([self])[0]

    def scale(self, record: Return | None = None) -> Scale:
        """By its experts, or by the better `record` that a run's `Evidence` has."""
        if self.task.threshold is not None:
            return scales.fixed(
                self.name, self.task, self.task.threshold, "given", self._random_mean
            )
        if self.base:
            return self.base.scale(record)
        best = record or self.measure_expert()
        if not math.isfinite(best.mean):
            raise TaskFault(
                f"task {self.name!r} has no threshold, and its experts diverged; make step and "
                "reset return finite values"
            )
        source = "policy" if record else "expert"
        baselines = self.constant_return(), self.play_randomly()
        return scales.measured(self.name, self.task, best, source, *baselines)

    def constant_return(self) -> Return:
        found = self.find_constants()
        return Return(found[0].mean_return, found[0].error) if found else Return(math.nan)

    def apart(self) -> Self:
        """It shares what has been learnt, but evidence counts for it alone."""
        other = copy.copy(self)
        other.base = self.base and self.base.apart()
        return other

    @_once
    def with_memory(self) -> Self | None:
        """The same task, with a few experts that remember. None if that would change nothing."""
        ends = self.unscaled.observations, self.unscaled.actions
        if self.task.horizon == 1 or memory_size(self.effort.policy_space, ends[0]):
            return None
        other, space = copy.copy(self), fitted(MEMORY, *ends)
        other.effort = self.effort.replace(expert_space=space, expert_runs=2, expert_sac_updates=0)
        other.expert = None
        other._known = {"survey": self.survey(), "find_constants": self.find_constants()}
        return other

    def scale_at(self, threshold: float) -> Scale:
        """With a threshold that is shared with another task."""
        return scales.fixed(self.name, self.task, threshold, "shared", self._random_mean)

    def grade(self) -> Environment:
        """The surveyed task, on the scale that it has before any other evidence."""
        return self.scale().on(self.survey())

    @_once
    def train_experts(self) -> Experts:
        if self.expert:
            task, seed = self._to_train_on(), self._seed.child("given")
            return given.as_experts(self.expert, task, self.effort, seed)
        if not self._needs_sac(experts := self.train_ppo()):
            return experts
        progress.announce(f"PPO is stuck on {self.name}; training experts with SAC")

        def train(task: Environment, effort: Effort, seed: Seed) -> Experts:
            return off_policy.improved([task], effort, seed, [experts])[0]

        return self._obtain("off-policy", train, self._to_train_on())

    @_once
    def train_ppo(self) -> Experts:
        """Unlike those of SAC, these experts have trained critics."""
        progress.announce(f"Training experts for {self.name}")
        if pace := self.task._step_seconds:
            steps = self.effort.expert_runs * self.expert_steps
            progress.announce(
                f"  Training may take up to {steps:,} steps of {1e6 * pace:,.0f} µs, or "
                f"{progress.clock(steps * pace)} on one core. The whole command takes several "
                "times as long."
            )
        return self._obtain("experts", training.train_experts, self._to_train_on())

    def _needs_sac(self, experts: Experts) -> bool:
        """Whether PPO's `experts` are stuck, and the budget has room for SAC."""
        threshold, seed = self._to_train_on().threshold, self._seed.child("rewards")
        short = bool(experts.ranked) and not experts.ranked[0].mean_return >= threshold
        if not (short and off_policy.plan(self.unscaled, self.effort)[1]):
            return False
        best = Return.of(measure([(self, experts.ranked[0].policy)])[0])
        baselines = self.constant_return(), self.play_randomly()
        if math.isnan(threshold) and not self.base:
            stuck = not scales.shows_success(self.task, best, *baselines) or (
                off_policy.are_scattered(self.survey(), experts, baselines, seed)
            )
        else:  # they set no threshold, so they are helped only if they have learnt nothing
            stuck = not all(map(best.beats, baselines))
        if not stuck and self.task.threshold is None:
            self._known["measure_expert"] = best
        self._known["needs SAC"] = stuck
        return stuck

    def train_restricted(self, task: Environment) -> Experts:
        """They stop at the threshold of `task`, which is this one as a problem grades it."""
        if (key := f"restricted to {task.threshold}") not in self._known:
            train = functools.partial(training.train_restricted, experts=self.train_networks())
            progress.announce(
                f"Training policies that use only part of the action space of {self.name}"
            )
            self._known[key] = self._obtain("restricted", train, task)
        return self._known[key]

    def search(self, space: FunctionSpace, goal: float, hints: Hints) -> Experts:
        """The best policy in `space` that a search finds. It stops once one returns `goal`.

        What was found serves a later goal too, unless the search had stopped short of that goal.
        """
        if space == self.effort.policy_space and not (hints.masks or one_space.is_small(space)):
            return self.train_networks()
        task, effort = self.survey(), self.effort.replace(expert_space=space)
        seed, key = self._seed.child("search", space.name), f"{space!r} from {digest(hints)}"
        known = self._known.get(key)
        if known is None or (known.still_improving and known.ranked[0].mean_return < goal):
            task = task.replace(threshold=goal)
            identity = seed.child(key, repr(effort.of_solvers()))
            search = functools.partial(one_space.search, task, effort, seed, hints)
            self._known[key] = self._cached(task, effort, identity, search)
        return self._known[key]

    @_once
    def train_networks(self) -> Experts:
        """Experts that can be trained further. A network learns to imitate the user's own."""
        experts = self.train_experts()
        if not self.expert:
            return experts
        return given.cloned(experts, self.survey(), self.effort, self._seed.child("clone"))

    @_once
    def measure_expert(self) -> Return:
        """The best expert's, NaN if all diverged. One that sets R* gets new episodes."""
        best = self.train_experts().ranked[:1]
        if not best or self.task.threshold is not None:
            return Return(float(best[0].mean_return) if best else math.nan)
        return Return.of(measure([(self, best[0].policy)])[0])

    @_once
    def play_randomly(self) -> Return:
        """That of actions which are drawn uniformly."""
        episodes, seed = self.effort.expert_episodes, self._seed.child("random actions")
        return Return.of(evaluation.random_returns(self.survey(), episodes, seed))

    def _random_mean(self) -> float:
        return self.play_randomly().mean

    @_once
    def find_constants(self) -> list[Constant]:
        """Best first."""
        seed = self._seed.child("constants")
        return constants.best_constants(self.survey(), self.explorer(seed), self.effort, seed)

    @_once
    def is_blind(self) -> bool:
        """Whether every policy is constant, since what it observes never changes."""
        return survey.is_blind(self.unscaled, self._random_policy(), self._seed.child("blind"))

    def stand_in(self) -> Self:
        """It has learned nothing, and so gives shapes and timings at no cost."""
        profile = copy.copy(self)
        profile.task = dataclasses.replace(self.task, threshold=1.0, floor=0.0)
        profile._known = {
            "survey": self.unscaled,
            "train_experts": _NOBODY,
            "train_networks": _NOBODY,
        }
        return profile

    def without_experts(self, like: "TaskProfile | None") -> Self:
        """It trains none. If it observes `like` another task, it takes that task's units."""
        profile = copy.copy(self)
        profile._known = self._known | {"train_experts": _NOBODY}
        if like:
            profile._known["survey"] = self.unscaled.replace(
                observations=like.survey().observations, reward_scale=like.survey().reward_scale
            )
        return profile

    def new_policy(self, seed: Seed, space: FunctionSpace | None = None) -> Policy:
        """An untrained policy, by default of the experts' architecture."""
        space, environment = space or self.effort.policy_space, self.survey()
        return new_policy(space, environment.observations, environment.actions, seed)

    def explorer(self, seed: Seed) -> Policy:
        """It acts nearly at random, whatever the experts' architecture."""
        return self.new_policy(seed, Perceptron(self.effort.hidden))

    def _to_train_on(self) -> Environment:
        return self.survey() if self.task.threshold is None else self.grade()

    def _random_policy(self) -> Policy:
        """It acts at random, yet has the experts' shape, and so shares a program with them."""
        ends = self.unscaled.observations, self.unscaled.actions
        policy = new_policy(Perceptron(self.effort.hidden), *ends, self._seed)
        return policy.replace(network=policy.network.rescaled(0.0))

    def _obtain(
        self, kind: str, train: Callable[[Environment, Effort, Seed], Experts], task: Environment
    ) -> Experts:
        arguments = task, self.effort, self._seed.child(kind)
        return self._cached(*arguments, lambda: train(*arguments))

    def _cached(
        self, task: Environment, effort: Effort, seed: Seed, train: Callable[[], Experts]
    ) -> Experts:
        if self.expert:  # the cache's key knows nothing of it
            return train()
        return cache.recall_or_train(task, effort, seed, train, not self.task._unseen)


def train_together(profiles: list[TaskProfile]) -> None:
    """Survey them and train their experts, all in the same stages.

    They have one seed and one effort, and all have a threshold or all lack one.
    """
    for profile, surveyed in zip(profiles, _survey(profiles), strict=True):
        profile._known["survey"] = surveyed
    tasks, first = [profile._to_train_on() for profile in profiles], profiles[0]
    trained = training.train_together(tasks, first.effort, first._seed.child("experts"))
    found, stuck = dict(zip(profiles, trained, strict=True)), collections.defaultdict(list)
    for profile, experts in found.items():
        if profile._needs_sac(experts):
            stuck[off_policy.plan(profile.unscaled, first.effort)].append(profile)
    for group in stuck.values():
        progress.announce(f"PPO is stuck on {len(group):,} of the tasks; training those with SAC")
        tasks, seed = [each._to_train_on() for each in group], first._seed.child("off-policy")
        better = off_policy.improved(tasks, first.effort, seed, [found[each] for each in group])
        found.update(zip(group, better, strict=True))
    for profile, experts in found.items():
        profile._known["train_experts"] = experts


def measure(players: Sequence[tuple[TaskProfile, Actor]]) -> list[np.ndarray]:
    """The returns that may set a threshold, on episodes that serve nothing else."""
    if not players:
        return []
    first, _ = players[0]
    episodes, seed = 4 * first.effort.expert_episodes, first._seed.child("threshold")
    return evaluation.returns_in_each([(p.survey(), actor) for p, actor in players], episodes, seed)


def _survey(profiles: list[TaskProfile]) -> list[Environment]:
    players = [(profile.unscaled, profile._random_policy()) for profile in profiles]
    return survey.survey(
        [each.name for each in profiles], players, profiles[0]._seed.child("survey")
    )
