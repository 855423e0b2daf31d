"""Every return that a run measures on a task counts toward a threshold that is not given."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeVar

from rcjax.core.networks.coordinates import Coordinates
from rcjax.core.networks.policies import Actor, Policy
from rcjax.core.networks.wrapped import unadapted
from rcjax.core.seeds import Seed
from rcjax.engine import progress
from rcjax.estimate.experts.profile import TaskProfile, measure
from rcjax.estimate.experts.scales import Return, Scale
from rcjax.estimate.learning import evaluation

# A rise by less than this share of the way from the floor is not worth working anything out again.
NEGLIGIBLE = 0.005

T = TypeVar("T")


class Offer(NamedTuple):
    """What an actor earned on a task, perhaps on episodes that chose it."""

    profile: TaskProfile
    actor: Actor
    mean_return: float


@dataclasses.dataclass(frozen=True)
class Evidence:
    """For each task, the best return that the run has measured there, if it beats the experts'."""

    records: Mapping[TaskProfile, Return] = dataclasses.field(default_factory=dict)

    def scale(self, profile: TaskProfile) -> Scale:
        return profile.scale(self.records.get(profile.base or profile))

    def including(self, offers: Iterable[Offer]) -> "Evidence":
        """The best offer for each threshold is measured on new episodes first.

        Variant options make a task no easier, so what is earned on it counts for its base.
        """
        best: dict[TaskProfile, Offer] = {}
        for each in (x for x in offers if x.profile.counts_for_base):
            setter = each.profile.base or each.profile
            if setter.task.threshold is None and self._rises(setter, Return(each.mean_return)):
                best[setter] = max(best.get(setter, each), each, key=lambda x: x.mean_return)
        higher = {}
        for setter, returns in zip(best, measure([x[:2] for x in best.values()]), strict=True):
            if self._rises(setter, earned := Return.of(returns)):
                higher[setter] = earned
                progress.announce(
                    f"A policy returns {earned.mean:,.6g} on {setter.name}, and so sets its "
                    "threshold"
                )
        return Evidence({**self.records, **higher}) if higher else self

    def weigh(self, offers: Iterable[Offer]) -> None:
        """Inside `settle`: if one of these raises a threshold, the work starts again."""
        if (later := self.including(offers)) is not self:
            raise _Rose(later)

    def settle(self, work: Callable[["Evidence"], T]) -> T:
        """The result of `work` under the first evidence that holds to its end."""
        evidence = self
        while True:
            try:
                return work(evidence)
            except _Rose as rose:
                evidence = rose.evidence

    def _rises(self, setter: TaskProfile, earned: Return) -> bool:
        best = self.records.get(setter) or setter.measure_expert()
        if not math.isfinite(best.mean):
            return math.isfinite(earned.mean)
        span = best.mean - min(setter.task.floor, setter.play_randomly().mean, best.mean)
        return earned.beats(best) and earned.mean > best.mean + NEGLIGIBLE * span


class _Rose(Exception):
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence


def as_they_are(profile: TaskProfile, policies: list[Policy]) -> list[Offer]:
    """Of those policies that fit the task as they are, on the task and on its base."""
    found = []
    for each in filter(None, (profile, profile.base)) if profile.task.threshold is None else ():
        task = each.survey()
        actors = [
            unadapted(policy, task.observations, task.actions)
            for policy in policies
            if _shapes(policy.network.source, policy.network.target)
            == _shapes(task.observations, task.actions)
        ]
        means = evaluation.returns(task, actors, 1, Seed.of("offers")).mean(1)
        found += [Offer(each, *pair) for pair in zip(actors, means, strict=True)]
    return found


def _shapes(*spaces: Coordinates) -> list[tuple]:
    return [(type(each), each.size, each.shape) for each in spaces]
