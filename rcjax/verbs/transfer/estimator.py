"""One given policy, carried up a ladder of adapters beside a random policy that is its baseline."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from rcjax._errors import InputError, TaskFault
from rcjax.core.environment import Environment
from rcjax.core.networks.maps import Map
from rcjax.core.networks.perceptrons import Perceptron
from rcjax.core.networks.policies import Policy, unrestricted
from rcjax.core.networks.wrapped import Wrapped
from rcjax.engine import progress, rehearsal, runs
from rcjax.estimate import advice, rehearsals, summary
from rcjax.estimate import ladder as ladders
from rcjax.estimate.audit.adapters import Audit, AuditedPolicy
from rcjax.estimate.audit.polish import polish
from rcjax.estimate.candidates.admissibility import Candidate
from rcjax.estimate.experts.evidence import Evidence, Offer, as_they_are
from rcjax.estimate.experts.given import as_policy
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.experts.scales import Return, Scale
from rcjax.estimate.learning import evaluation, plain_loop
from rcjax.estimate.measurement import Measurement, measure, return_interval
from rcjax.estimate.prepare import Prepared, with_ceiling
from rcjax.estimate.problem import Problem
from rcjax.policies import storage
from rcjax.results.wording import amount
from rcjax.verbs.transfer import repair, variant
from rcjax.verbs.transfer.before_after import before_after
from rcjax.verbs.transfer.result import Transfer

# An observer is kept if its gap is below this share of the margin.
OBSERVED = 0.75
# A gap above this is far from the margin.
PLAIN_GAP = 0.1
_ROLES = ("encoder", "decoder")


@dataclasses.dataclass(eq=False)
class _Rung:
    audit: Audit
    own: AuditedPolicy
    baseline: AuditedPolicy
    is_direct: bool

    @property
    def wrapped(self) -> Wrapped | None:
        return Wrapped(self.own.policy, self.own.adapter) if self.own.adapter else None

    @functools.cached_property
    def row(self) -> dict[str, Any]:
        problem, audit = self.audit.problem, self.audit
        row: dict[str, Any] = {"encoder": problem.encoder.name, "decoder": problem.decoder.name}
        for prefix, audited in (("", self.own), ("random_", self.baseline)):
            found = self._measured(audited)
            graded = found if problem.is_graded else None
            row[f"{prefix}gap"] = graded and graded.gap
            row[f"{prefix}interval"] = graded and [*graded.interval]
            row[f"{prefix}return"] = found and found.mean_return
        row["observer"] = audit.observer is not None and self.own.adapter is audit.observer
        return {**row, "runs": {"total": audit.runs, "failed": audit.failed_runs}}

    @property
    def is_final(self) -> bool:
        """Whether a larger function space, which holds this adapter, needs no search of its own."""
        is_observed = self.own.adapter is self.audit.observer and self.own.gap == 0
        return is_observed or _closes(self.audit.problem, self.row)

    def _measured(self, audited: AuditedPolicy) -> Measurement | None:
        if audited.adapter is None:
            return None
        problem, task = self.audit.problem, self.audit.problem.task1
        # The search's own episodes decide how many are played, so the interval still holds.
        episodes = _episodes(problem, task, is_plain=self.is_direct and audited.gap > PLAIN_GAP)
        actors, seed = [Wrapped(audited.policy, audited.adapter)], problem.seed("task 1", "report")
        return measure(task, actors, episodes, seed, problem.margin)


def transferred(rungs: list[tuple[str, Problem]]) -> Transfer:
    question = rungs[0][1]
    target, source, [imported] = question.first, question.second, question.given
    is_variant, seed = variant.is_variant(target, source), question.seed
    # The experts' training takes longest to compile, and a variant seldom needs it.
    with rehearsal.ahead([] if is_variant else rehearsals.experts(target)):
        task = source.survey()
        random = Map.random(
            Perceptron(source.effort.hidden), task.observations, task.actions, seed("random policy")
        )
        policy = as_policy(imported, task, source.effort, seed("guide"))
        frozen = [Candidate("given", policy), Candidate("random", unrestricted(random))]
        episodes = _episodes(question, task, is_plain=is_variant)
        earned, by_chance = _at_home(question, frozen, episodes)
    climb = functools.partial(_climb, frozen=frozen, at_home=Return.of(earned))
    if target.expert:
        target.train_experts()
    # The source is never graded, so no expert is trained for it.
    ungraded = source.stand_in().scale()
    climbed: list[_Rung] = []

    def attempt(evidence: Evidence) -> tuple[Scale, list[Prepared], list[dict[str, Any]]]:
        """An adapter may beat the best return so far, and so raise the threshold."""
        scale = evidence.scale(target)
        scales = _searchable(target, scale), ungraded
        problems = [Prepared.of(problem, scales) for _, problem in rungs]
        climbed[:], rows = climb(problems, climbed, is_direct=False)
        evidence.weigh(
            Offer(target, Wrapped(each.policy, each.adapter), row[f"{prefix}return"])
            for rung, row in zip(climbed, rows, strict=True)
            for prefix, each in (("", rung.own), ("random_", rung.baseline))
            if each.adapter and row[f"{prefix}return"] is not None
        )
        return scale, problems, rows

    shown = variant.shown_scale(target, source, earned, by_chance) if is_variant else None
    if shown:
        scale, alone = shown, variant.without_experts(target, source)
        problems = [
            Prepared.of(dataclasses.replace(problem, first=alone), (scale, ungraded))
            for _, problem in rungs
        ]
        climbed[:], rows = climb(problems, [], is_direct=True)
    else:
        scale, problems, rows = _evidence(target, source, policy, earned).settle(attempt)
    problem = problems[0]
    rows = [{"space": space, **row} for (space, _), row in zip(rungs, rows, strict=True)]
    scored = [rung for rung, row in enumerate(rows) if row["return"] is not None]
    closing = [rung for rung in scored if _closes(problem, rows[rung])]
    kept = closing[0] if closing else max(scored, key=lambda i: rows[i]["return"], default=None)
    wrapped = None if kept is None else climbed[kept].wrapped
    if wrapped:
        plain_loop.hold(target.task, problem.first.survey(), wrapped, seed("plain loop"))
    notes = [
        *advice.on_physics(source),
        *advice.on_task(target, scale, "--expert", is_moot=bool(closing or problem.lacks_memory)),
    ]
    return Transfer(
        policy=imported.name,
        source=source.name,
        target=target.name,
        source_return=float(earned.mean()),
        source_interval=return_interval(source, earned),
        source_threshold=source.task.threshold,
        random_return=summary.known(by_chance.mean()),
        episodes=len(earned),
        adapters=rows,
        smallest=rows[closing[0]]["space"] if closing else None,
        saved=None if kept is None else rows[kept]["space"],
        matrices=_matrices(wrapped) if wrapped else {},
        entries=_entries(problem),
        **before_after(problems[kept or 0], policy, wrapped),
        margin=problem.margin,
        threshold=scale.stated,
        threshold_source=scale.threshold_source,
        floor=scale.floor,
        expert_runs=summary.expert_runs([target]),
        experts=summary.experts([target]),
        notes=notes + ([] if closing else advice.on_memory(problems[-1])),
        budget=summary.budget(problem.settings, [target])
        | {"iterations": problem.effort.imitation_iterations}
        | ({"expert_steps": [0]} if shown else {}),
        preset=problem.settings.preset,
        seed=problem.settings.seed,
        seconds=0.0,
        machine=runs.machine(),
        _policy=storage.store(wrapped) if wrapped else None,
    )


def _episodes(problem: Problem, task: Environment, *, is_plain: bool) -> int:
    """A costly task plays fewer for a figure that needs no narrow interval, unless told."""
    saves = is_plain and task.dynamics.costly and not problem.settings.budget.episodes
    return problem.screening(task) if saves else problem.episodes(task)


def _evidence(
    target: TaskProfile, source: TaskProfile, policy: Policy, at_home: np.ndarray
) -> Evidence:
    if target.task.threshold is None:
        progress.announce(
            f"{target.name} has no threshold, so experts will set it; give --threshold to skip "
            "their training"
        )
    offers = as_they_are(target, [policy, *(each.policy for each in target.known_experts)])
    if (source.base or source) is (target.base or target):
        offers.append(Offer(source, policy, float(at_home.mean())))
    return Evidence().including(offers)


def _searchable(target: TaskProfile, scale: Scale) -> Scale:
    """With no threshold, adapters are still sought, on a scale that holds every return so far."""
    if scale.is_known:
        return scale
    setter = target.base or target
    known = np.array([scale.best, setter.constant_return().mean, setter.play_randomly().mean])
    low, high = np.nanmin(known), np.nanmax(known)
    span = max(high - low, abs(high), 1.0)
    return dataclasses.replace(scale, floor=low - span, threshold=high + span)


def _climb(
    problems: list[Prepared],
    before: list[_Rung],
    *,
    frozen: list[Candidate],
    at_home: Return,
    is_direct: bool,
) -> tuple[list[_Rung], list[dict[str, Any]]]:
    """`before` has the rungs as they were left under a lower threshold.

    It `is_direct` if the target is a variant of the source, whose job the policy shows.
    """
    rows: list[dict[str, Any]] = []

    def at(problem: Prepared, below: _Rung | None) -> _Rung:
        if below and below.is_final:
            spaces = {"encoder": problem.encoder.name, "decoder": problem.decoder.name}
            # A larger adapter may well need no policy, so the random one's figures do not carry.
            unknown = dict.fromkeys(("random_gap", "random_interval", "random_return"))
            rows.append(below.row | spaces | unknown | {"runs": {"total": 0, "failed": 0}})
            return below
        ladders.announce(problem)
        earlier = before[len(rows)] if before else None
        if earlier in before[: len(rows)]:  # it was carried up, and has no search to go on from
            earlier = None
        audit = Audit(with_ceiling(problem), earlier.audit if earlier else None, splices=False)
        if is_direct:
            audit.aligned = []  # the observer undoes what the options do to the sensors
        lower = [*filter(None, (below, earlier))]
        if repair.fits(problem) and lower:  # they have tried the identity
            own, baseline = audit.unexamined(frozen)
        else:
            own, baseline = audit.open(frozen)
        rung = _Rung(audit, own, baseline, is_direct)
        if not own.closed:
            audit.try_observer([own])
        if audit.observer and own.adapter is audit.observer and own.gap < OBSERVED * problem.margin:
            audit.try_observer([baseline])
            rows.append(rung.row)
            return rung
        for other in lower:
            own.offer(other.own.adapter, other.own.mean_return)
            baseline.offer(other.baseline.adapter, other.baseline.mean_return)
        if repair.fits(problem):
            repair.repair(audit, own, baseline, at_home, is_direct=is_direct)
        else:
            own.depth = baseline.depth = earlier.own.depth if earlier else 0
            aligned = [] if own.closed else audit.aligned
            if aligned:
                audit.try_all(aligned, [own, baseline])
            while not own.closed:  # the baseline gets the search that the policy needed
                audit.deepen([own, baseline])
            is_polished = earlier is not None and own.adapter is earlier.own.adapter
            may_be_kept = own.gap < problem.margin or problem is problems[-1]
            # No adapter above the smallest is kept.
            if may_be_kept and not (is_polished or any(_closes(problem, row) for row in rows)):
                polish(audit, own, aligned, at_home)
        rows.append(rung.row)
        return rung

    return ladders.climb(problems, at), rows


def _closes(problem: Problem, row: dict[str, Any]) -> bool:
    return row["gap"] is not None and row["interval"][1] < problem.margin


def _at_home(
    problem: Problem, frozen: list[Candidate], episodes: int
) -> tuple[np.ndarray, np.ndarray]:
    """The returns on the source, announced at once, since they show a policy that is misread."""
    source, seed, [imported] = problem.second, problem.seed("source"), problem.given
    task, actors = source.survey(), [each.policy for each in frozen if each.policy]
    own, random = evaluation.returns(task, actors, episodes, seed)
    plain_loop.hold(source.task, task, actors[0], seed, imported)
    if not np.isfinite(own).all():
        raise TaskFault(
            f"the policy or its source {source.name!r} gives values that are not finite; "
            "run `rcjax check` on the source, and check the policy's statistics"
        )
    progress.announce(f"On {source.name} the policy returns {amount(own.mean())}")
    # A file, unlike a function, may have been trained with something that it does not hold.
    from_a_file = imported.stored.description["kind"] not in ("function", "rcjax")
    solves = source.task.threshold is not None and own.mean() >= source.task.threshold
    if from_a_file and not (solves or Return.of(own).beats(source.play_randomly())):
        raise InputError(
            f"on {source.name} the policy returns {own.mean():,.6g}, no better than the "
            f"{source.play_randomly().mean:,.6g} of random actions; if it did better in training, "
            "give it VecNormalize's statistics (,stats=FILE after a file's name), check any "
            "stacking of frames and an ONNX file's ,actions=, or name the task with the wrappers "
            "that it was trained under. To go on regardless, pass what rcjax.import_policy gives"
        )
    return own, random


def _entries(problem: Problem) -> dict[str, list[str]]:
    """The names of what each map gives, where its task has them."""
    names = problem.second.task.observation_names, problem.first.task.action_names
    return {role: [*each] for role, each in zip(_ROLES, names, strict=True) if each}


def _matrices(wrapped: Wrapped) -> dict[str, dict[str, list]]:
    maps = zip(_ROLES, jax.device_get(wrapped.adapter.confined()), strict=True)
    affine = {role: each.own_units() for role, each in maps if each.trainable}
    return {
        role: {"matrix": found[0].tolist(), "offset": found[1].tolist()}
        for role, found in affine.items()
        if found
    }
