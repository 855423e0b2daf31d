"""What is known about one task alone. Its methods do the work, each at most once."""

import copy
import dataclasses
import functools
import hashlib
import math
from collections.abc import Callable
from typing import Any, Self, TypeVar

import jax
import numpy as np

from rcjax._errors import TaskFault
from rcjax.engine import progress
from rcjax.engine.digests import digest
from rcjax.engine.seeds import Seed
from rcjax.experts import cache, constants, given, marks, training
from rcjax.experts.constants import Constant
from rcjax.experts.marks import Marks
from rcjax.experts.recipes import COSTLY_RECIPES, RECIPES, Recipe
from rcjax.experts.training import Experts
from rcjax.learning import evaluation, survey
from rcjax.learning.environment import Environment
from rcjax.networks.function_spaces import Perceptron
from rcjax.networks.policies import Policy, new_policy
from rcjax.policy_io.imported import Imported
from rcjax.results.manifest import UNSEEN
from rcjax.tasks.dynamics import Dynamics
from rcjax.tasks.task import Task

T = TypeVar("T")


def _once(method: Callable[["TaskStudy"], T]) -> Callable[["TaskStudy"], T]:
    @functools.wraps(method)
    def remembered(study: "TaskStudy") -> T:
        if method.__name__ not in study._known:
            study._known[method.__name__] = method(study)
        return study._known[method.__name__]

    return remembered


class TaskStudy:
    """Its seeds do not depend on the task's role, so one study serves any comparison.

    Attributes:
        expert: the user's own, which takes the place of trained ones.
        base: the study of the task before its dotted options, if that is to set the threshold.
    """

    def __init__(
        self,
        task: Task,
        default_name: str,
        preset: str,
        seed: Seed,
        adjust: Callable[[Recipe], Recipe] = lambda recipe: recipe,
        expert: Imported | None = None,
        traced: dict[Any, Dynamics] | None = None,
    ) -> None:
        """Checks the task, and compiles nothing. Studies can share what has been `traced`."""
        self.task, self.name, self.expert = task, task.name or default_name, expert
        self.unscaled = Environment.of(dataclasses.replace(task, name=self.name), traced)
        self.recipe = adjust((COSTLY_RECIPES if self.unscaled.dynamics.costly else RECIPES)[preset])
        self.base: TaskStudy | None = None
        if task._base and task.threshold is None:
            name = f"{self.name}, unvaried"
            self.base = TaskStudy(task._base, name, preset, seed, adjust, traced=traced)
        self._seed = seed
        self._known: dict[str, Any] = {}

    @property
    def experts(self) -> Experts | None:
        """Those that `train_experts` has given, if it was needed."""
        return self._known.get("train_experts")

    @property
    def trained(self) -> list[Experts]:
        return [
            self._known[key] for key in ("train_experts", "train_restricted") if key in self._known
        ]

    @functools.cached_property
    def fingerprint(self) -> str | None:
        """Of the task's code and values. None if it calls code that cannot be seen."""
        if self.unscaled.dynamics.opaque:
            return None
        text = f"{jax.tree.structure(self.unscaled)}{digest(self.unscaled)}"
        return UNSEEN * self.task._unseen + hashlib.sha256(text.encode()).hexdigest()[:32]

    @_once
    def survey(self) -> Environment:
        """The task in standardised units. Its threshold may still be missing."""
        return _survey([self])[0]

    @_once
    def set_marks(self) -> Marks:
        if self.task.threshold is not None:
            return marks.fixed(
                self.name, self.task, self.task.threshold, "given", self.play_randomly
            )
        if self.base:
            return self.base.set_marks()
        return marks.by_expert(self.name, self.task, self._finite_expert(), self.play_randomly)

    def marks_at(self, threshold: float) -> Marks:
        """With a threshold that is shared with another task."""
        return marks.fixed(self.name, self.task, threshold, "shared", self.play_randomly)

    def grade(self) -> Environment:
        """The surveyed task, by its own marks."""
        return self.set_marks().on(self.survey())

    @_once
    def train_experts(self) -> Experts:
        task = self._to_train_on()
        if self.expert:
            return given.as_experts(self.expert, task, self.recipe, self._seed.child("given"))
        progress.announce(f"Training experts for {self.name}")
        if pace := self.task._step_seconds:
            steps = self.recipe.seeds * self.recipe.most_steps(self.task.threshold)
            progress.announce(
                f"  Forecast: up to {steps:,} steps of {1e6 * pace:,.0f} µs, or "
                f"{progress.clock(steps * pace)} on one core. A whole run takes several times that."
            )
        return self._obtain("experts", training.train_experts, task)

    def train_restricted(self, task: Environment) -> Experts:
        """They stop at the threshold of `task`, which is this one as a problem grades it."""
        if "train_restricted" not in self._known:
            train = functools.partial(training.train_restricted, experts=self.train_networks())
            progress.announce(f"Training experts with few actions for {self.name}")
            self._known["train_restricted"] = self._obtain("restricted", train, task)
        return self._known["train_restricted"]

    @_once
    def train_networks(self) -> Experts:
        """Experts that can be trained further. A network learns to imitate the user's own."""
        experts = self.train_experts()
        if not self.expert:
            return experts
        return given.cloned(experts, self.survey(), self.recipe, self._seed.child("clone"))

    @_once
    def measure_expert(self) -> float:
        """The best expert's return, NaN if all diverged. One that sets R* gets new episodes."""
        best = self.train_experts().ranked[:1]
        if not best or self.task.threshold is not None:
            return float(best[0].mean_return) if best else math.nan
        episodes, seed = 4 * self.recipe.episodes, self._seed.child("threshold")
        return float(evaluation.returns(self.survey(), [best[0].policy], episodes, seed).mean())

    @_once
    def play_randomly(self) -> float:
        """The mean return of actions that are drawn uniformly."""
        episodes, seed = self.recipe.episodes, self._seed.child("random actions")
        return float(evaluation.random_returns(self.survey(), episodes, seed).mean())

    @_once
    def find_constants(self) -> list[Constant]:
        """Best first."""
        seed = self._seed.child("constants")
        return constants.best_constants(self.survey(), self.new_policy(seed), self.recipe, seed)

    @_once
    def is_blind(self) -> bool:
        """Whether every policy is constant, since what it observes never changes."""
        return survey.is_blind(self.unscaled, self._wanderer(), self._seed.child("blind"))

    def stand_in(self) -> Self:
        """It has learned nothing, and so gives shapes and timings at no cost."""
        study, nobody = copy.copy(self), Experts([], runs=0, failed=0, iterations=0)
        study._known = {
            "survey": self.unscaled,
            "set_marks": Marks(1.0, 0.0, "given", "given"),
            **dict.fromkeys(("train_experts", "train_restricted", "train_networks"), nobody),
        }
        return study

    def new_policy(self, seed: Seed, *, skip: bool = True) -> Policy:
        """An untrained policy, by default of the experts' architecture."""
        space, environment = Perceptron(self.recipe.hidden, skip), self.survey()
        return new_policy(space, environment.observations, environment.actions, seed)

    def _to_train_on(self) -> Environment:
        return self.survey() if self.task.threshold is None else self.grade()

    def _wanderer(self) -> Policy:
        """It acts at random, yet has the experts' shape, and so shares a program with them."""
        ends = self.unscaled.observations, self.unscaled.actions
        policy = new_policy(Perceptron(self.recipe.hidden), *ends, self._seed)
        return policy.replace(network=policy.network.rescaled(0.0))

    def _finite_expert(self) -> float:
        if not np.isfinite(self.measure_expert()):
            raise TaskFault(
                f"task {self.name!r} has no threshold, and its experts diverged; make step and "
                "reset return finite values"
            )
        return self.measure_expert()

    def _obtain(
        self, kind: str, train: Callable[[Environment, Recipe, Seed], Experts], task: Environment
    ) -> Experts:
        arguments = task, self.recipe, self._seed.child(kind)
        if self.expert:  # the cache's key knows nothing of it
            return train(*arguments)
        return cache.recall_or_train(*arguments, lambda: train(*arguments), not self.task._unseen)


def train_together(studies: list[TaskStudy]) -> None:
    """Survey them and train their experts, all in the same stages.

    They have one seed and one recipe, and all have a threshold or all lack one.
    """
    for study, surveyed in zip(studies, _survey(studies), strict=True):
        study._known["survey"] = surveyed
    tasks, first = [study._to_train_on() for study in studies], studies[0]
    trained = training.train_together(tasks, first.recipe, first._seed.child("experts"))
    for study, experts in zip(studies, trained, strict=True):
        study._known["train_experts"] = experts


def _survey(studies: list[TaskStudy]) -> list[Environment]:
    players = [(study.unscaled, study._wanderer()) for study in studies]
    return survey.survey([each.name for each in studies], players, studies[0]._seed.child("survey"))
