"""The solvers of a whole family, trained side by side."""

import collections
import dataclasses
from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from rcjax._errors import TaskFault
from rcjax.engine import blocks, devices, progress, stages
from rcjax.experts import profile as profiles
from rcjax.experts import training
from rcjax.experts.profile import TaskProfile
from rcjax.experts.scales import Scale
from rcjax.learning.environment import Environment
from rcjax.learning.training import Training
from rcjax.networks.maps import Map
from rcjax.networks.policies import Policy, unrestricted
from rcjax.relative.distance.family import Family

CONTROLS = 2
# A run that scored less when it was ranked is not worth playing on every target.
PROMISING = 0.8
# A CPU takes so many cells in one stage, which bounds what is held at once.
CPU_LOT = 128

T = TypeVar("T")


@dataclasses.dataclass(frozen=True, eq=False)
class Member:
    """A task, graded, with its trained `policies`. With a `fault` it has no scale for a gap."""

    profile: TaskProfile
    task: Environment
    scale: Scale | None
    policies: list[Policy]
    untrained: list[Policy]
    fault: str | None = None


def train(family: Family) -> list[Member]:
    for group in _groups(family):
        for lot in lots(group, family.solvers):
            progress.announce(f"Training solvers for {lot[0].name}" + more(len(lot) - 1))
            profiles.train_together(lot)
    return [_member(family, profile) for profile in family.members]


def most_seconds(family: Family) -> float:
    """Of a first try at every task, if no run stops early. It times a few iterations."""
    seconds = 0.0
    for group in _groups(family):
        lot, effort, task = next(lots(group, family.solvers)), group[0].effort, group[0].task
        iterations = effort.expert_iterations * (
            effort.expert_calibration if task.threshold is None else 1
        )
        mask, seed = np.ones(lot[0].unscaled.actions.size), family.seed("forecast")
        trial = stages.trial(
            Training(effort.expert_learner),
            [training.training_cell(s.unscaled, effort, mask, iterations, seed) for s in lot],
            count=len(lot) * family.solvers,
            steps=iterations,
            chunks=effort.expert_checkpoints,
            one_per_device=lot[0].unscaled.dynamics.one_per_device,
        )
        seconds += trial.total(len(group) * family.solvers, iterations)
    return seconds


def lots(items: list[T], cells_each: int) -> Iterator[list[T]]:
    """As even as they can be, so that an accelerator's share a program."""
    room = max(1, (blocks.MAX_WIDTH if devices.accelerated() else CPU_LOT) // cells_each)
    size = -(-len(items) // -(-len(items) // room)) if items else 1
    return (items[first : first + size] for first in range(0, len(items), size))


def more(count: int) -> str:
    return f" and {count:,} more" * bool(count)


def _groups(family: Family) -> list[list[TaskProfile]]:
    """Of those that can train together. Variants need their bases, which set their thresholds."""
    groups = collections.defaultdict(list)
    bases = [profile.base for profile in family.members if profile.base]
    for profile in dict.fromkeys([*family.members, *bases]):
        alone = profile.unscaled.dynamics.one_per_device
        groups[profile.effort, profile.task.threshold is None, alone].append(profile)
    return [*groups.values()]


def _member(family: Family, profile: TaskProfile) -> Member:
    try:
        task = profile.grade()
    except TaskFault as fault:  # it must not cost the rest of the map
        return Member(profile, profile.survey(), None, [], [], str(fault))
    runs, space = profile.train_experts().ranked, profile.effort.policy_space
    policies = [run.policy for run in runs if task.normalised(run.mean_return) >= PROMISING]
    seeds = [family.seed("untrained", index) for index in range(CONTROLS if policies else 0)]
    untrained = [unrestricted(Map.random(space, task.observations, task.actions, s)) for s in seeds]
    return Member(profile, task, profile.scale(), policies, untrained)
