"""From a family to its curves: solvers, their zero-shot gaps, and adapters of growing radius."""

import collections
import dataclasses
from collections.abc import Iterator

import numpy as np

from rcjax.engine import blocks, progress, stages
from rcjax.learning import evaluation
from rcjax.networks.policies import Policy
from rcjax.networks.wrapped import Adapter, Wrapped, near_identity
from rcjax.relative.distance import solvers
from rcjax.relative.distance.family import Family
from rcjax.relative.distance.solvers import CONTROLS, Member
from rcjax.relative.distance.zero_shot import Targets
from rcjax.relative.search import evolution
from rcjax.relative.search.attempts import Attempt, Proposals, Search
from rcjax.relative.search.evolution import Evolution


@dataclasses.dataclass
class Curves:
    """Of one source. Its admissible `solvers` come first in `policies`, and untrained ones follow.

    Attributes:
        gaps: `[policies, targets, radii]`; NaN where a policy diverged as it was.
        changes: `[policies, targets, numbers]`, of the least adapter that solves, or else the best.
        searches: how many were run, and `failed` how many ended with an adapter that diverges.
    """

    policies: list[Policy]
    solvers: int
    gaps: np.ndarray
    changes: np.ndarray
    searches: int = 0
    failed: int = 0


def train(family: Family) -> list[Member]:
    if progress.is_shown():
        count, seconds = len(family.members) * family.solvers, solvers.most_seconds(family)
        progress.announce(
            f"Forecast: training {count:,} solvers takes up to {progress.clock(seconds)}, and "
            "longer for tasks that need a second try."
        )
    return solvers.train(family)


def curves(family: Family, members: list[Member]) -> Iterator[Curves]:
    """For each source in turn. A lot of them is worked on at once, and then let go."""
    width = family.solvers + CONTROLS
    lots = [*solvers.lots([*range(len(members))], width)]
    targets = Targets(family, [each.task for each in members], width * len(lots[0]))
    if progress.is_shown():
        _forecast(family, members, targets)
    for lot in lots:
        progress.announce(
            f"Playing the solvers of {members[lot[0]].profile.name}{solvers.more(len(lot) - 1)}"
        )
        found = _zero_shot(family, members, targets, lot)
        for rung in range(1, len(family.radii) if family.change_size else 0):
            _widen(family, members, found, rung)
        yield from found


def _zero_shot(
    family: Family, members: list[Member], targets: Targets, lot: list[int]
) -> list[Curves]:
    """Each curve is flat so far. A solver is admissible if it has no gap on its own task."""
    scales = np.array([(each.task.floor, each.task.threshold) for each in members]).T
    scales[:, [each.scale is None for each in members]] = np.nan
    # Untrained policies come last, in blocks of their own, whose episodes often end early.
    groups = [members[at].policies for at in lot] + [members[at].untrained for at in lot]
    earned = targets.returns([policy for group in groups for policy in group])
    gaps = family.gap((earned - scales[0]) / (scales[1] - scales[0]))
    parts, found = np.split(gaps, np.cumsum([*map(len, groups)])[:-1]), []
    for source, own, control in zip(lot, parts, parts[len(lot) :], strict=False):
        member, admissible = members[source], np.flatnonzero(own[:, source] == 0)
        policies = [member.policies[at] for at in admissible]
        policies += member.untrained if policies else []
        flat = np.concatenate([own[admissible], control])[: len(policies), :, None]
        changes = np.zeros((len(policies), len(members), family.change_size), np.float32)
        found.append(Curves(policies, len(admissible), flat.repeat(len(family.radii), 2), changes))
    return found


def _widen(family: Family, members: list[Member], found: list[Curves], rung: int) -> None:
    """A gap never rises, since the adapter from below stays unless the new one does better."""
    due = [
        (each, policy, target)
        for each in found
        for policy, target in np.argwhere(each.gaps[:, :, rung] > 0)
    ]
    # Like lasts about as long as like, so few cells wait for the others of their block.
    due.sort(key=lambda entry: entry[0].gaps[entry[1], entry[2], rung])
    radius, seed, report = (
        family.radii[rung],
        family.seed("search", family.radii[rung]),
        family.seed("report"),
    )

    def judge(pairs: list[tuple[Attempt, Adapter]]) -> list[float]:
        """On the reported episodes, which no search meets."""
        cells = [(a.task, Wrapped(a.policy, x), report, family.episodes(a.task)) for a, x in pairs]
        return [returns.mean() for returns in evaluation.returns_of_cells(cells)]

    def evolved(attempts: list[Attempt]) -> Proposals:
        starts = [(each.task, Wrapped(each.policy, each.adapter)) for each in attempts]  # type: ignore[arg-type]
        algorithm = Evolution.of(family.effort(attempts[0].task), attempts[0].task)
        return evolution.evolve(search, starts, algorithm, radius, family.restarts, seed)

    search, kinds, attempts = Search(judge, seed), collections.defaultdict(list), []
    for each, policy, target in due:
        task, own = members[target].task, each.policies[policy]
        start = near_identity(own, task.observations, task.actions).adapter
        attempts.append(Attempt(task, own, seed, start.with_change(each.changes[policy, target])))
        kinds[task.dynamics.costly, task.dynamics.horizon].append(attempts[-1])
    for alike in kinds.values():
        search.run(evolved, alike)
    for (each, policy, target), attempt in zip(due, attempts, strict=True):
        gap = family.gap(attempt.task.normalised(np.float64(attempt.mean_return)))
        each.searches, each.failed = each.searches + 1, each.failed + int(np.isnan(gap))
        if attempt.adapter and gap < each.gaps[policy, target, rung]:
            each.gaps[policy, target, rung:] = gap
            each.changes[policy, target] = attempt.adapter.change()


def _forecast(family: Family, members: list[Member], targets: Targets) -> None:
    trained = [each for each in members if each.policies]
    if not trained:
        return
    count = sum(len(each.policies + each.untrained) for each in trained)
    seconds = targets.seconds([each.policies[0] for each in trained], count)
    text = (
        f"Forecast: playing them on {len(members):,} targets takes about {progress.clock(seconds)}"
    )
    if family.change_size:
        task, cells = trained[0].task, count * len(members) * family.restarts
        algorithm = Evolution.of(family.effort(task), task)
        start = near_identity(trained[0].policies[0], task.observations, task.actions)
        trial = stages.trial(
            algorithm,
            [evolution.cell(task, start, 0.0, family.seed("forecast"), 0)],
            count=blocks.recurring(cells),
            steps=algorithm.generations,
            chunks=1,
            one_per_device=task.dynamics.one_per_device,
        )
        seconds = (len(family.radii) - 1) * trial.total(cells, algorithm.generations)
        text += f", and the search up to {progress.clock(seconds)}, if no gap closes"
    progress.announce(f"{text}.")
