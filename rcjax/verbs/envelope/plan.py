"""The policies and the points that they are to play, and the work to spend."""

import dataclasses
import hashlib
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from rcjax._errors import InputError, checked_seed, whole_number
from rcjax.core.environment import Environment
from rcjax.core.fingerprints import digest
from rcjax.core.networks.maps import Map
from rcjax.core.networks.policies import Policy, unrestricted
from rcjax.core.seeds import Seed
from rcjax.core.task import Task
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.learning import evaluation, presets
from rcjax.estimate.learning.budget import Budget
from rcjax.estimate.learning.plain_loop import PlainLoop
from rcjax.estimate.problem import checked_threshold, profile
from rcjax.policies import names
from rcjax.tasks.variation import Point, Variation
from rcjax.verbs.envelope import requirements, shares
from rcjax.verbs.envelope.judge import Judge, Outcome
from rcjax.verbs.envelope.requirements import Requirement

MAX_POLICIES, MAX_POINTS = 64, 100_000


class Player(NamedTuple):
    """`text` names it on the command line, if anything does."""

    name: str
    text: str | None
    fingerprint: str
    actor: Policy
    loop: PlainLoop


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """`own` is the nominal task, with the user's `threshold` if one was given."""

    variation: Variation
    own: TaskProfile
    threshold: float | None
    requirements: tuple[Requirement, ...]
    players: list[Player]
    points: list[Point]
    is_grid: bool
    episodes: int
    preset: str
    root: int

    @classmethod
    def checked(cls, task: str | Task, options: Mapping[str, Any]) -> Self:
        """Builds every point's task, and compiles nothing."""
        budget, root = Budget._of(options), checked_seed(options["seed"])
        if key := min(budget._asked().keys() - {"episodes"}, default=None):
            raise InputError(f"envelope trains nothing, so it has no use for {key}; leave it out")
        if isinstance(threshold := checked_threshold(options["threshold"]), str):
            raise InputError("an envelope has one task, so threshold must be a number")
        if (count := options["points"]) is not None:
            count = whole_number("points", count, low=2, high=MAX_POINTS)
        policies = _listed(options["policies"])

        variation = Variation(task, options["vary"])
        level = variation.task.threshold if threshold is None else threshold
        named = dataclasses.replace(variation.task, threshold=level, _base=None)
        is_spared = options["preset"] == "standard" and _is_heavy(named)
        changes: dict[str, Any] = presets.HEAVY_ENVELOPE if is_spared else {}
        own, axes = profile(named, variation.text, options, **changes), variation.axes
        required = requirements.read(options["require"], evaluation.metric_names(own.unscaled))
        most = MAX_POINTS if all(axis.listed for axis in axes) else own.effort.envelope_points
        is_grid = 0 < math.prod(len(axis.levels) for axis in axes) <= (count or most)
        count, seed = count or own.effort.envelope_points, Seed.of(root, "points")
        points = shares.grid(axes) if is_grid else shares.sample(axes, count, seed)
        players = _players(policies, own)
        usual = evaluation.episode_count(own.unscaled, own.effort.map_episodes)
        settings = is_grid, budget.episodes or usual, options["preset"], root
        plan = cls(variation, own, threshold, required, players, points, *settings)
        for point in (variation.named, *points):
            plan.environment(point)
        return plan

    def fingerprint(self) -> str | None:
        """Of the nominal task, and at every point."""
        built = [*map(self.variation.at, self.points)]
        code = [dynamics.fingerprint for dynamics, _ in built]
        text = f"{code}{digest([params for _, params in built])}"
        return (
            self.own.fingerprint
            and self.own.fingerprint + hashlib.sha256(text.encode()).hexdigest()[:32]
        )

    def environment(self, point: Point) -> Environment:
        dynamics, params = self.variation.at(point)
        if dynamics.metrics != self.own.unscaled.dynamics.metrics:
            raise InputError(
                f"{self.variation.name(point)} has other metrics than the nominal task; give the "
                "task the same metrics at every point"
            )
        return self.own.unscaled.replace(dynamics=dynamics, params=params, strict=True)

    def hold(self, player: Player, outcomes: Sequence[Outcome]) -> None:
        """The first batch of each, to a plain loop."""
        for each in outcomes:
            task, name = self.variation.task_at(each.point), self.variation.name(each.point)
            first = each.returns[: self.episodes]
            player.loop.hold(dataclasses.replace(task, name=name), each.seed.child(0), first)

    def judge(self, player: Player, threshold: float = math.nan, floor: float = math.inf) -> Judge:
        def play(pairs: Sequence[tuple[Point, Seed]]) -> np.ndarray:
            cells = [(self.environment(x), player.actor, seed, self.episodes) for x, seed in pairs]
            return np.array(evaluation.measures_of_cells(cells), float)

        seed, batches = Seed.of(self.root, "envelope"), self.own.effort.envelope_batches
        # An episode may end early or not, also where none has been seen to.
        unknown = [math.inf] * len(self.own.unscaled.dynamics.metrics)
        lowest, highest = np.array([floor, 0, *unknown]), -np.array([math.inf, -1, *unknown])
        ends: dict[str, Any] = {"lowest": lowest, "highest": highest}
        return Judge(play, seed, batches, threshold, requirements=self.requirements, **ends)


def _is_heavy(task: Task) -> bool:
    rig = task._rig
    return rig is not None and task.horizon * rig.substeps * rig.model.nv > presets.HEAVY


def _listed(given: Any) -> list[tuple[str | None, Any]]:
    """Each policy, with the name that the user chose for it."""
    if isinstance(given, Mapping):
        found = [(str(name), policy) for name, policy in given.items()]
    else:
        several = isinstance(given, Iterable) and not isinstance(given, str)
        found = [(None, each) for each in (given if several else [given])]  # type: ignore[misc]
    if not 1 <= len(found) <= MAX_POLICIES:
        raise InputError(
            f"an envelope takes 1 to {MAX_POLICIES} policies, not {len(found)}; give each as in "
            "--policy ppo.zip"
        )
    return [*found]


def _players(policies: list[tuple[str | None, Any]], own: TaskProfile) -> list[Player]:
    found: list[Player] = []
    ends = own.unscaled.observations, own.unscaled.actions
    for chosen, given in policies:
        imported = names.read(given, own.task)
        name, fingerprint = chosen or imported.name, imported.fingerprint(ends[0])
        text = imported.name if isinstance(given, str | os.PathLike) else None
        if name in (each.name for each in found):
            if text:
                raise InputError(f"the policy {name} is given twice; keep one")
            name = f"{name} ({len(found) + 1})"
        # The journal knows a policy by its name, and a user's name may pass to another policy.
        known = dataclasses.replace(imported, name=fingerprint, strict=True)
        actor, loop = unrestricted(Map(known, {}, *ends)), PlainLoop.of(name, imported)
        found.append(Player(name, text, fingerprint, actor, loop))
    return found
