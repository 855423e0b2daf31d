"""From a family to its curves: solvers, their zero-shot gaps, and adapters of growing radius."""

import collections
import dataclasses
import functools

import numpy as np

from rcjax.core.environment import Environment
from rcjax.core.networks.policies import Policy
from rcjax.core.networks.wrapped import Adapter, Wrapped, near_identity
from rcjax.engine import blocks, progress, rehearsal
from rcjax.estimate.experts.evidence import Evidence, Offer
from rcjax.estimate.learning import evaluation, plain_loop
from rcjax.estimate.search import evolution
from rcjax.estimate.search.attempts import Attempt, Proposals, Search
from rcjax.estimate.search.evolution import Evolution
from rcjax.results import wording
from rcjax.verbs.distance import solvers
from rcjax.verbs.distance.family import Family
from rcjax.verbs.distance.solvers import UNTRAINED, Member
from rcjax.verbs.distance.zero_shot import Targets

# So many tasks of a family are held to a plain loop, since a family may have thousands.
HELD = 4


@dataclasses.dataclass
class Curves:
    """Of one source. Its `solvers` come first in `policies`, and untrained ones follow.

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


def curves(family: Family) -> tuple[list[Member], list[Curves]]:
    """For each source. Whatever a solver earns on a target counts toward that one's threshold."""
    if progress.is_shown():
        count, seconds = len(family.members) * family.solvers, solvers.most_seconds(family)
        progress.announce(
            f"Training {count:,} policies takes up to {progress.clock(seconds)}, and longer for "
            "tasks that need a second try or SAC."
        )
    members, evidence = solvers.train(family)
    _hold(family, members)
    earned = _zero_shot(family, members)
    policies = [policy for each in members for policy in each.policies]
    best = np.nan_to_num(np.vstack(earned), nan=-np.inf)
    evidence = evidence.including(
        Offer(member.profile, member.playing(policies[column.argmax()]), column.max())
        for member, column in zip(members, best.T, strict=True)
        if policies and not member.fault
    )
    return members, evidence.settle(functools.partial(_adapted, family, members, earned))


def _adapted(
    family: Family, members: list[Member], earned: list[np.ndarray], evidence: Evidence
) -> list[Curves]:
    """The curves after every search. If a task proves faulty, it starts again without that."""
    solvers.grade(members, evidence)
    tasks, faults = [each.task for each in members], [each.fault for each in members]
    found = [_flat(family, *pair, tasks) for pair in zip(members, earned, strict=True)]
    offers: dict[Member, Offer] = {}
    for lot in solvers.lots(found, family.solvers + UNTRAINED):
        for rung in range(1, len(family.radii) if family.change_size else 0):
            work = functools.partial(_widen, family, lot, rung, offers)
            for (_, member), fault in solvers.isolated(work, [*enumerate(members)]).items():
                member.fault = fault
    evidence.weigh(offer for member, offer in offers.items() if not member.fault)
    if faults == [each.fault for each in members]:
        return found
    return _adapted(family, members, earned, evidence)


def _hold(family: Family, members: list[Member]) -> None:
    """Tasks from one end of the family to the other are played again, each by its best policy."""
    solved = [member for member in members if member.runs and not member.fault]
    for place in np.linspace(0, len(solved) - 1, min(HELD, len(solved)), dtype=int):
        profile, actor = solved[place].profile, solved[place].playing(solved[place].policies[0])
        plain_loop.hold(profile.task, profile.survey(), actor, family.seed("plain loop"))


def _zero_shot(family: Family, members: list[Member]) -> list[np.ndarray]:
    """For each source, the mean returns `[policies, targets]`; NaN on a faulty target."""
    width = family.solvers + UNTRAINED
    found = [np.full((len(each.policies), len(members)), np.nan) for each in members]
    lots = [*solvers.lots([*range(len(members))], width)]

    def play(places: list[int]) -> None:
        tasks = [members[at].profile.survey() for at in places]
        targets = Targets(family, tasks, width * len(lots[0]))
        if progress.is_shown() and places == sound:
            _forecast(family, members, targets)
        for lot in lots:
            names = [members[at].profile.name for at in lot]
            progress.announce(f"Playing the solvers of {wording.some(names, 1)}")
            # Untrained policies come last, in blocks of their own, whose episodes often end early.
            rows = [(at, row) for at in lot for row in range(len(found[at]))]
            rows.sort(key=lambda each: each[1] >= len(members[each[0]].runs))
            earned = targets.returns([members[at].policies[row] for at, row in rows])
            for (at, row), returns in zip(rows, earned, strict=True):
                found[at][row, places] = returns

    sound = [at for at, each in enumerate(members) if not each.fault]
    for at, fault in solvers.isolated(play, sound).items():
        members[at].fault = fault
    return found


def _flat(family: Family, member: Member, earned: np.ndarray, tasks: list[Environment]) -> Curves:
    """The gaps with no adapter at every radius. A solver has no gap on its own task."""
    admissible = member.solvers(family)
    rows = [*admissible, *range(len(member.runs), len(earned))] if admissible else []
    floors, thresholds = np.array([(each.floor, each.threshold) for each in tasks]).T
    gaps = family.gap((earned[rows] - floors) / (thresholds - floors))
    gaps[: len(admissible), family.members.index(member.profile)] *= 0
    changes = np.zeros((len(rows), len(tasks), family.change_size), np.float32)
    policies = [member.policies[row] for row in rows]
    return Curves(policies, len(admissible), gaps[..., None].repeat(len(family.radii), 2), changes)


def _widen(
    family: Family,
    found: list[Curves],
    rung: int,
    offers: dict[Member, Offer],
    targets: list[tuple[int, Member]],
) -> None:
    """Search at one more radius. No gap rises, since only a better adapter replaces the last."""
    members, radius = {at: each for at, each in targets if not each.fault}, family.radii[rung]
    tasks, seed = {at: each.task for at, each in members.items()}, family.seed("search", radius)
    due = [
        (each, policy, target)
        for each in found
        for policy, target in np.argwhere(each.gaps[:, :, rung] > 0)
        if target in members
    ]
    # Searches from similar gaps last about as long, so few cells wait for others in their block.
    due.sort(key=lambda entry: entry[0].gaps[entry[1], entry[2], rung])

    def judge(pairs: list[tuple[Attempt, Adapter]]) -> list[float]:
        """On the reported episodes, which no search meets."""
        report = family.seed("report")
        cells = [(a.task, Wrapped(a.policy, x), report, family.episodes(a.task)) for a, x in pairs]
        return [returns.mean() for returns in evaluation.returns_of_cells(cells)]

    def evolved(attempts: list[Attempt]) -> Proposals:
        starts = [(each.task, Wrapped(each.policy, each.adapter)) for each in attempts]  # type: ignore[arg-type]
        algorithm = Evolution.of(family.effort(attempts[0].task), attempts[0].task)
        seeds = [seed] * len(starts)
        return evolution.evolve(search, starts, algorithm, radius, family.restarts, seeds)

    search, kinds, attempts = Search(judge, seed), collections.defaultdict(list), []
    for each, policy, target in due:
        task, own = tasks[target], each.policies[policy]
        start = near_identity(own, task.observations, task.actions).adapter
        attempts.append(Attempt(task, own, seed, start.with_change(each.changes[policy, target])))
        kinds[task.dynamics.costly, task.dynamics.horizon].append(attempts[-1])
    for alike in kinds.values():
        search.run(evolved, alike)
    for (each, policy, target), attempt in zip(due, attempts, strict=True):
        gap = family.gap(attempt.task.normalised(np.float64(attempt.mean_return)))
        each.searches += 1
        each.failed += int(np.isnan(gap))
        if attempt.adapter and gap < each.gaps[policy, target, rung]:
            each.gaps[policy, target, rung:] = gap
            each.changes[policy, target] = attempt.adapter.change()
            member, wrapped = members[target], Wrapped(attempt.policy, attempt.adapter)
            offer = Offer(member.profile, wrapped, attempt.mean_return)
            offers[member] = max(offers.get(member, offer), offer, key=lambda x: x.mean_return)


def _forecast(family: Family, members: list[Member], targets: Targets) -> None:
    trained = [each for each in members if each.policies and not each.fault]
    if not trained:
        return
    count = sum(len(each.policies) for each in trained)
    seconds = targets.seconds([each.policies[0] for each in trained], count)
    text = f"Playing the solvers on {len(members):,} targets takes about {progress.clock(seconds)}"
    if family.change_size:
        task, pairs = trained[0].task, count * len(members)
        start = near_identity(trained[0].policies[0], task.observations, task.actions)
        starts, seed = [(task, start)] * min(pairs, blocks.widest()), family.seed("forecast")
        algorithm = Evolution.of(family.effort(task), task)
        search: Search[Attempt] = Search(lambda _: [], seed)
        forecast = rehearsal.forecast(
            lambda: evolution.evolve(
                search, starts, algorithm, 0.0, family.restarts, [seed] * len(starts)
            )
        )
        seconds = (len(family.radii) - 1) * forecast.seconds(pairs * family.restarts)
        text += (
            f", and searching for adapters up to {progress.clock(seconds)} if none is found early"
        )
    progress.announce(f"{text}.")
