"""The first stage, run once: each task's units, threshold and floor, and the ceiling on C."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np

from rcjax.core.environment import Environment
from rcjax.core.networks.function_spaces import FunctionSpace
from rcjax.core.networks.maps import Map
from rcjax.core.networks.policies import INITIAL_LOG_STD, Actor, unrestricted
from rcjax.core.networks.wrapped import Adapter
from rcjax.core.seeds import Seed
from rcjax.estimate.experts.evidence import Evidence, as_they_are
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.experts.scales import Scale
from rcjax.estimate.learning import evaluation
from rcjax.estimate.measurement import Measurement, measure
from rcjax.estimate.problem import Problem


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Prepared(Problem):
    """A problem whose tasks can be played and scored.

    Attributes:
        scales: the threshold and the floor of each task, and where they come from.
        constant: the adapter that ignores the policy and takes task 1's best constant action, if
            G holds the constants.
        ceiling: that adapter's gap. C is at most this.
        disguised: whether a search must do without the identity, although it would fit.
    """

    task1: Environment
    task2: Environment
    scales: tuple[Scale, Scale]
    constant: Adapter | None = None
    ceiling: Measurement | None = None
    disguised: bool = False

    @classmethod
    def of(cls, problem: Problem, scales: tuple[Scale, Scale]) -> Self:
        fields = {each.name: getattr(problem, each.name) for each in dataclasses.fields(Problem)}
        task1, task2 = scales[0].on(problem.first.survey()), scales[1].on(problem.second.survey())
        return cls(**fields, task1=task1, task2=task2, scales=scales)

    @property
    def is_graded(self) -> bool:
        """Whether both tasks have a threshold."""
        return all(scale.is_known for scale in self.scales)

    def solves_task1(self, mean_return: float) -> bool:
        return bool(1 - self.task1.normalised(mean_return) < self.margin)

    def is_solved_with_memory(self) -> bool:
        """Whether new experts with memory solve task 1.

        A costly task's experts take minutes, so there something must point to memory.
        """
        first = self.first.with_memory()
        if first is None or (self.task1.dynamics.costly and not self.lacks_memory):
            return False
        return self.solves_task1(first.measure_expert().mean)

    def random_adapter(self, seed: Seed) -> Adapter:
        task1, task2 = self.task1, self.task2
        return Adapter(
            Map.random(self.encoder, task1.observations, task2.observations, seed.child("encoder")),
            Map.random(self.decoder, task2.actions, task1.actions, seed.child("decoder")),
            log_std=np.full((task1.actions.size, 1), INITIAL_LOG_STD, np.float32),
        )

    def holds(self, adapter: Adapter) -> bool:
        """Whether the adapter is of this very H and G."""
        return (adapter.encoder.space, adapter.decoder.space) == (self.encoder, self.decoder)

    def returns1(self, actors: Sequence[Actor], episodes: int, purpose: str) -> np.ndarray:
        """R₁ of each actor in each of the episodes that are set aside for `purpose`."""
        return evaluation.returns(self.task1, actors, episodes, self.seed("task 1", purpose))

    def rough_gaps(self, actors: Sequence[Actor]) -> np.ndarray:
        """1 - R₁(g∘π₂∘h)/R₁* of each, on few episodes."""
        return 1 - self.task1.score(self.returns1(actors, 1, "rough"))

    def rough_scores(self, policies: Sequence[Actor]) -> np.ndarray:
        """R₂(π₂)/R₂* of each, on few episodes."""
        return evaluation.scores(self.task2, policies, 1, self.seed("task 2", "rough"))

    def measure(self, actors: Sequence[Actor]) -> Measurement | None:
        """Their mean gap on task 1, as it is reported."""
        episodes, seed = self.episodes(self.task1), self.seed("task 1", "report")
        return measure(self.task1, actors, episodes, seed, self.margin)


def prepare(problem: Problem, evidence: Evidence | None = None) -> Prepared:
    """Trains experts only for a task whose threshold they must set.

    Raises:
        TaskFault: if a task proves faulty once it runs.
    """
    scales = _scales(problem, evidence or own_evidence([problem]))
    if isinstance(problem, Prepared) and str(problem.scales) == str(scales):  # NaN too
        return problem
    prepared = Prepared.of(problem, scales)
    return with_ceiling(prepared) if prepared.is_graded else prepared


def own_evidence(problems: Sequence[Problem]) -> Evidence:
    """The user's own policies count toward the thresholds from the start."""
    evidence = Evidence()
    for problem in problems:
        offers = []
        for profile, others in ((problem.second, problem.given), (problem.first, ())):
            if profile.task.threshold is None and _sets_its_own(problem, profile):
                ends = profile.survey().observations, profile.survey().actions
                own = [unrestricted(Map(x, {}, *ends)) for x in (*others, profile.expert) if x]
                offers += as_they_are(profile, own)
        evidence = evidence.including(offers)
    return evidence


def scaled(problem: Problem) -> Prepared:
    """Without the ceiling."""
    return Prepared.of(problem, _scales(problem, own_evidence([problem])))


def _sets_its_own(problem: Problem, profile: TaskProfile) -> bool:
    return problem.threshold is None or (problem.threshold == "task2" and profile is problem.second)


def with_ceiling(prepared: Prepared) -> Prepared:
    adapter, profile = prepared.random_adapter(prepared.seed("constant")), prepared.first
    if not (adapter.decoder.holds_constants and profile.find_constants()):
        return prepared
    best = profile.find_constants()[0]
    constant = adapter.replace(decoder=adapter.decoder.constant(best.action))
    return dataclasses.replace(prepared, constant=constant, ceiling=prepared.measure([best.policy]))


def within(prepared: Prepared, space: FunctionSpace) -> Prepared:
    """The same tasks and thresholds, with this function space for both H and G."""
    return with_ceiling(
        dataclasses.replace(prepared, encoder=space, decoder=space, constant=None, ceiling=None)
    )


def stand_in(problem: Problem) -> Prepared:
    """It has learned nothing, and so gives shapes and timings at no cost."""
    first, second = problem.first.stand_in(), problem.second.stand_in()
    blank = dataclasses.replace(problem, first=first, second=second)
    return Prepared.of(blank, (first.scale(), second.scale()))


def _scales(problem: Problem, evidence: Evidence) -> tuple[Scale, Scale]:
    first, second, shared = problem.first, problem.second, problem.threshold
    if shared is None:
        scale2 = evidence.scale(second)
        return evidence.scale(first), scale2
    if isinstance(shared, str):
        own = evidence.scale(second)
        return first.scale_at(own.threshold) if own.is_known else own, own
    return first.scale_at(shared), second.scale_at(shared)
