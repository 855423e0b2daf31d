"""The solvers of a whole family, trained side by side."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from rcjax._errors import TaskFault
from rcjax.core import backend
from rcjax.core.environment import Environment
from rcjax.core.networks.maps import Map
from rcjax.core.networks.policies import Policy, unrestricted
from rcjax.core.networks.wrapped import Wrapped, unadapted
from rcjax.engine import blocks, progress, rehearsal
from rcjax.estimate.experts import profile as profiles
from rcjax.estimate.experts import training
from rcjax.estimate.experts.evidence import Evidence, Offer
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.experts.scales import Scale
from rcjax.estimate.experts.training import Expert
from rcjax.results import wording
from rcjax.verbs.distance.family import Family

UNTRAINED = 2
# A run that scored less when it was ranked is not worth playing on every target.
PROMISING = 0.8
# A CPU takes so many cells in one stage, which bounds what is held at once.
CPU_LOT = 128

T = TypeVar("T")


@dataclasses.dataclass(eq=False)
class Member:
    """A task with its promising `runs`, best first. With a `fault` it has no row and no column."""

    profile: TaskProfile
    fault: str | None = None
    runs: list[Expert] = dataclasses.field(default_factory=list)
    untrained: list[Policy] = dataclasses.field(default_factory=list)
    graded: Scale | None = None

    @property
    def scale(self) -> Scale | None:
        return None if self.fault else self.graded

    @property
    def task(self) -> Environment:
        """Its threshold is NaN if it has none."""
        if self.scale:
            return self.scale.on(self.profile.survey())
        return self.profile.unscaled.replace(threshold=np.nan)

    @property
    def policies(self) -> list[Policy]:
        return [*(run.policy for run in self.runs), *self.untrained]

    def playing(self, policy: Policy) -> Wrapped:
        """Any member's policy on this task, with no adapter."""
        task = self.profile.survey()
        return unadapted(policy, task.observations, task.actions)

    def solvers(self, family: Family) -> list[int]:
        """The runs that solve it, by all of their episodes and not the few of a map's entry."""
        earned = [run.mean_return for run in self.runs]
        if earned and self.scale and self.scale.is_measured and not self.profile.base:
            earned[0] = self.profile.measure_expert().mean
        return np.flatnonzero(family.gap(self.task.normalised(np.array(earned))) == 0).tolist()


def train(family: Family) -> tuple[list[Member], Evidence]:
    faults: dict[TaskProfile, str] = {}
    for group in _groups(family):
        for lot in lots(group, family.solvers):
            progress.announce(f"Training policies for {wording.some([x.name for x in lot], 1)}")
            faults |= isolated(profiles.train_together, lot)
    members = [Member(x, faults.get(x) or faults.get(x.base or x)) for x in family.members]
    evidence = Evidence()

    def count_best_runs(variants: list[Member]) -> None:
        """The experts of their base may have failed, and without a threshold no run is kept."""
        nonlocal evidence
        evidence = evidence.including(
            Offer(each.profile, run.policy, run.mean_return)
            for each in variants
            for run in each.profile.train_experts().ranked[:1]
        )

    variants = [each for each in members if each.profile.base and not each.fault]
    for member, fault in isolated(count_best_runs, variants).items():
        member.fault = fault
    grade(members, evidence)
    for member in (each for each in members if not each.fault):
        _choose_runs(family, member)
    return members, evidence


def grade(members: list[Member], evidence: Evidence) -> None:
    """A task whose best return is not above its floor has a fault."""
    for member in (each for each in members if not each.fault):
        try:
            member.graded = evidence.scale(member.profile)
        except TaskFault as fault:
            member.fault = str(fault)


def isolated(work: Callable[[list[T]], object], items: list[T]) -> dict[T, str]:
    """Does the `work` for all the items that it can, and gives the fault of each other one."""
    try:
        if items:
            work(items)
    except TaskFault as fault:
        if len(items) == 1:
            return {items[0]: str(fault)}
        return isolated(work, items[: len(items) // 2]) | isolated(work, items[len(items) // 2 :])
    return {}


def most_seconds(family: Family) -> float:
    """Of a first try at every task, if no run stops early. It times a few iterations."""
    seconds = 0.0
    for group in _groups(family):
        tasks = [each.unscaled for each in next(lots(group, family.solvers))]
        call = functools.partial(training.train_together, tasks, group[0].effort, family.seed())
        seconds += rehearsal.forecast(call).seconds(len(group) * family.solvers)
    return seconds


def lots(items: list[T], cells_each: int) -> Iterator[list[T]]:
    """As even as they can be, so that on an accelerator they share a program."""
    room = max(1, (blocks.MAX_WIDTH if backend.accelerated() else CPU_LOT) // cells_each)
    size = -(-len(items) // -(-len(items) // room)) if items else 1
    return (items[first : first + size] for first in range(0, len(items), size))


def _groups(family: Family) -> list[list[TaskProfile]]:
    """Of those that can train together. Variants need their bases, which set their thresholds."""
    groups = collections.defaultdict(list)
    bases = [profile.base for profile in family.members if profile.base]
    for profile in dict.fromkeys([*family.members, *bases]):
        alone = profile.unscaled.one_per_device
        groups[profile.effort, profile.task.threshold is None, alone].append(profile)
    return [*groups.values()]


def _choose_runs(family: Family, member: Member) -> None:
    task, space = member.task, member.profile.effort.policy_space
    runs = member.profile.train_experts().ranked
    member.runs = [run for run in runs if task.normalised(run.mean_return) >= PROMISING]
    seeds = [family.seed("untrained", index) for index in range(UNTRAINED if member.runs else 0)]
    member.untrained = [
        unrestricted(Map.random(space, task.observations, task.actions, seed)) for seed in seeds
    ]
