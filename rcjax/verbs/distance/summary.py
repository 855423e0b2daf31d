"""The curves of single solvers, reduced to a family's matrices."""

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from rcjax.core.environment import Environment
from rcjax.core.networks.coordinates import Coordinates, OneHot, unscaled
from rcjax.core.networks.policies import Policy
from rcjax.core.networks.wrapped import Wrapped, near_identity
from rcjax.core.spaces import Box
from rcjax.engine import runs
from rcjax.estimate import advice, replays, summary
from rcjax.estimate.experts.training import Experts
from rcjax.estimate.learning import intervals
from rcjax.policies import storage
from rcjax.results.recordings import Episode
from rcjax.results.stored_policy import StoredPolicy
from rcjax.results.wording import no_threshold
from rcjax.verbs.distance.estimator import Curves
from rcjax.verbs.distance.family import Family
from rcjax.verbs.distance.result import Distance
from rcjax.verbs.distance.solvers import Member


def summarise(family: Family, members: list[Member], found: Iterable[Curves]) -> Distance:
    count, radii = len(members), np.array(family.radii)
    gaps, random_gaps = np.full((2, count, count, len(radii)), np.nan)
    ends = np.full((count, count, 2), np.nan) if len(radii) > 1 else None
    episodes = np.array([family.episodes(each.profile.unscaled) for each in members])
    kept, searches = [], {"total": 0, "failed": 0}
    for source, curves in enumerate(found):
        own, untrained = np.split(curves.gaps, [curves.solvers])
        kept.append((curves.policies[: curves.solvers], curves.changes[: curves.solvers]))
        searches["total"] += curves.searches
        searches["failed"] += curves.failed
        if curves.solvers:
            gaps[:, source], random_gaps[:, source] = map(interquartile_mean, (own, untrained))
            if ends is not None:
                ends[:, source] = distance_intervals(own, radii, episodes)
                ends[source, source] = 0

    profiles = [each.profile for each in members]
    coordinates = [_actions(each.unscaled) for each in profiles]
    actions = jax.tree.map(lambda *leaves: np.stack(leaves)[None], *coordinates)
    graded = [each.scale for each in members]
    experts = [each.experts or Experts([], 0, 0, 0) for each in profiles]
    return Distance(
        tasks=[profile.name for profile in profiles],
        radii=[*family.radii],
        gaps=gaps,
        random_gaps=random_gaps,
        intervals=ends,
        solvers=[
            {"total": each.runs, "admissible": len(policies), "failed": each.failed}
            for each, (policies, _) in zip(experts, kept, strict=True)
        ],
        searches=searches,
        faults=[
            x.fault or (None if s and s.is_known else no_threshold([x.profile.name]))
            for x, s in zip(members, graded, strict=True)
        ],
        thresholds=[each.stated if each else None for each in graded],
        floors=[each.floor if each else None for each in graded],
        threshold_sources=[each.threshold_source if each else None for each in graded],
        floor_sources=[each.floor_source if each else None for each in graded],
        experts=_experts(members),
        physics_notes=advice.on_physics(*profiles),
        budget=_budget(family),
        tolerance=family.tolerance,
        preset=family.preset,
        seed=family.root,
        machine=runs.machine(),
        _policies=StoredPolicy.of_many(
            {str(at): _stored(*each, actions) for at, each in enumerate(kept) if each[0]}
        ),
        _episodes=_furthest(family, members, gaps[:, :, 0], [each[0] for each in kept]),
    )


def _furthest(
    family: Family, members: list[Member], gaps: np.ndarray, solvers: list[list[Policy]]
) -> list[Episode]:
    """A solver at home and on a target, for the pair with the largest gap without an adapter."""
    apart = np.where(np.eye(len(gaps), dtype=bool), np.nan, gaps)
    if np.isnan(apart).all():
        return []
    target, source = np.unravel_index(np.nanargmax(apart), gaps.shape)
    shown = {"own": members[source], "other": members[target]}
    players = [(role, x.profile, x.playing(solvers[source][0])) for role, x in shown.items()]
    return replays.side_by_side(players, family.seed("episode"), worst_for="other")


def _experts(members: list[Member]) -> list[dict[str, Any]]:
    """One for each member, and then for their bases."""
    blank = {"return": None, "steps": 0, "learner": None, "still_improving": False, "given": None}
    rows = {row["task"]: row for row in summary.experts(x.profile for x in members if not x.fault)}
    own = [rows.pop(each.profile.name, {"task": each.profile.name, **blank}) for each in members]
    return [*own, *rows.values()]


def _actions(task: Environment) -> Coordinates:
    return task.actions if isinstance(task.actions, OneHot) else task.actions.replace(bounded=True)


def _stored(policies: list[Policy], changes: np.ndarray, actions: Coordinates) -> StoredPolicy:
    """Every array has an axis of solvers and one of targets. `actions` has each target's."""
    seen, own = policies[0].network.source, policies[0].network.target
    seen = seen if isinstance(seen, OneHot) else unscaled(Box(np.full(seen.shape, -np.inf), np.inf))
    blank = near_identity(policies[0], seen, own)
    adapter = jax.tree.map(lambda leaf: np.asarray(leaf)[None, None], blank.adapter)
    if changes.size:
        changed = blank.adapter.with_change(np.moveaxis(changes, 2, 0)).parameters[:2]
        weights = jax.tree.map(lambda leaf: np.moveaxis(leaf, (2, 3), (0, 1)), changed)
        adapter = adapter.with_parameters((*weights, adapter.log_std))
    # Targets mostly share their range of actions, which is then kept once.
    actions = jax.tree.map(lambda x: x[:, :1] if (x == x[:, :1]).all() else x, actions)
    adapter = adapter.replace(decoder=adapter.decoder.replace(target=actions))
    solvers = jax.tree.map(lambda *leaves: np.stack(leaves)[:, None], *policies)
    return storage.store(Wrapped(solvers, adapter), like=blank)


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Over the first axis. One NaN makes it NaN, also in a quarter that is left out."""
    ordered, cut = np.sort(values, axis=0), len(values) // 4
    return ordered[cut : len(values) - cut].mean(0) + 0 * ordered[-1]


def distance_intervals(gaps: np.ndarray, radii: np.ndarray, episodes: np.ndarray) -> np.ndarray:
    """For each target, from its number of `episodes` and the `gaps`, `[solvers, targets, radii]`.

    All solvers meet the same episodes, so their spread lacks the noise of those. That noise is
    taken at its largest, as if each episode were a whole success or a whole failure.
    """
    most = radii[-1]
    areas = np.trapezoid(np.sort(gaps, axis=0), radii)
    area = interquartile_mean(areas)
    by_solvers = np.array(intervals.interquartile_mean(areas, most))
    by_episodes = most * np.array(intervals.share(area / most * episodes, episodes))
    down, up = np.hypot(by_solvers - area, by_episodes - area)
    return np.column_stack([area - down, area + up]).clip(0, most)


def _budget(family: Family) -> dict[str, Any]:
    """As it was resolved for the first task, with the most steps of any."""
    first = family.members[0]
    effort, searched = first.effort, bool(family.change_size)
    return {
        "preset": family.preset,
        "solvers": family.solvers,
        "raw_observations": effort.expert_raw_observations,
        "expert_steps": [max(each.expert_steps for each in family.members)],
        "policy_space": effort.policy_space.name,
        "episodes": family.episodes(first.unscaled),
        "iterations": effort.generations if searched else None,
        "population": effort.population if searched else None,
        "restarts": family.restarts if searched else None,
        "expert_learner": [dict(vars(first.effort.expert_learner))],
    }
