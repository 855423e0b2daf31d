"""The audited estimator. `audited` is the method's seven steps, for one problem or for many."""

import dataclasses
import enum
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from rcjax.core.networks.policies import Actor
from rcjax.engine import progress
from rcjax.estimate import ladder, paper, rehearsals, starts, thresholds, verdict
from rcjax.estimate.audit.control import Control
from rcjax.estimate.audit.hardest import HardestPolicySearch
from rcjax.estimate.candidates import pool as pools
from rcjax.estimate.candidates.admissibility import why_none
from rcjax.estimate.candidates.given import given
from rcjax.estimate.candidates.pool import Pool
from rcjax.estimate.experts.evidence import Evidence
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.explanation import explained
from rcjax.estimate.findings import Estimate
from rcjax.estimate.learning import plain_loop
from rcjax.estimate.measurement import Measurement
from rcjax.estimate.prepare import Prepared, own_evidence, prepare, within
from rcjax.estimate.problem import Problem
from rcjax.estimate.smallest import AFFINE
from rcjax.results.wording import no_threshold, stated


class Relation(enum.Enum):
    """What the problems of one call have in common, besides their settings."""

    NONE = "each has the answer that it would have alone"
    LADDER = "one pair of tasks with growing H and G; every rung audits the candidates of all"
    FAMILY = "all pairs of some tasks; a pair's hardest policy is tried on the others"


def estimates(
    questions: Sequence[Problem], relation: Relation = Relation.NONE, *, shown: bool = False
) -> list[Estimate]:
    """By the method of their settings, which are the same. They play their games together.

    The first is `shown` if the caller is going to play an episode with its best adapter.
    """
    played: dict[Any, Any] = {}
    if not all(each.settings.method.audits for each in questions):
        return on_all_evidence(questions, functools.partial(paper.estimates, played=played))

    def estimate(problems: list[Prepared], evidence: Evidence) -> list[Estimate]:
        # A ladder may end at its first rung.
        due = problems[:1] if relation is Relation.LADDER else problems
        due = [each for each in due if not pools.may_be_settled(each)]
        with rehearsals.of_audits(due, due[:1] if shown else ()):
            return audited(problems, evidence, relation, played)

    return on_all_evidence(questions, estimate)


def on_all_evidence(
    questions: Sequence[Problem], estimate: Callable[[list[Prepared], Evidence], list[Estimate]]
) -> list[Estimate]:
    """Whenever a threshold rises, the estimate starts again."""
    latest = [*questions]  # one whose thresholds stay is not prepared again

    def attempt(evidence: Evidence) -> list[Estimate]:
        # 1. Experts set the thresholds that tasks lack. 2. A constant action gives the ceiling.
        latest[:] = problems = [prepare(each, evidence) for each in latest]
        lacking = [each for each in problems if not each.is_graded]
        evidence.weigh(itertools.chain(*map(thresholds.from_the_other_task, lacking)))
        found = estimate([each for each in problems if each.is_graded], evidence)
        _hold(found)
        known = {each.problem: each for each in found}
        return [known.get(each) or ungraded(each) for each in problems]

    return own_evidence(questions).settle(attempt)


def _hold(found: list[Estimate]) -> None:
    """Each task is held to a plain loop once, under a policy that a result rests on."""
    actors: dict[TaskProfile, Actor] = {}
    for each in found:
        if each.wrapped:
            actors.setdefault(each.problem.second, each.wrapped.policy)
            actors.setdefault(each.problem.first, each.wrapped)
    for profile, actor in actors.items():
        plain_loop.hold(profile.task, profile.survey(), actor, found[0].problem.seed("plain loop"))


def ungraded(problem: Prepared) -> Estimate:
    pairs = zip(
        (problem.first, problem.second), problem.scales, ("--expert1", "--expert2"), strict=True
    )
    lacking = {profile.name: flag for profile, scale, flag in pairs if not scale.is_known}
    reason = no_threshold([*lacking], " and ".join(lacking.values()))
    return Estimate(problem=problem, verdict=verdict.undecided(reason))


def audited(
    problems: list[Prepared], evidence: Evidence, relation: Relation, played: dict
) -> list[Estimate]:
    """`played` keeps the games, which a higher threshold only grades anew."""
    searches = _searches(problems, relation)

    def weigh_returns() -> None:
        found = (
            thresholds.offers(p, pool_of[p].everything, searches[p].policies) for p in problems
        )
        evidence.weigh(itertools.chain(*found))

    # 3. Candidates for the hardest policy: task 2's own, and then those made against task 1.
    pool_of = dict(zip(problems, pools.from_tasks(problems), strict=True))
    weigh_returns()
    unsettled = [problem for problem in problems if not pool_of[problem].settled]
    for problem in (each for each in problems if each not in unsettled):
        searches[problem].examine(pool_of[problem].others)
        _announce(conclude(searches[problem], pool_of[problem]))
    for problem in problems:
        problem.first.train_experts()  # they teach the audit, and stand beside its results
    playing = unsettled if relation is Relation.FAMILY else problems
    pool_of |= pools.with_adversaries({problem: pool_of[problem] for problem in playing}, played)
    weigh_returns()

    # 4. The audit: the best adapter around each admissible candidate, until one leads.
    # 5 and 6. That leader's gap on new episodes, and the verdict.
    if relation is Relation.LADDER:
        found = _climbed(searches, pool_of)
        weigh_returns()
        return found
    if relation is Relation.FAMILY:
        _exchange({problem: searches[problem] for problem in unsettled}, pool_of)
    for problem in problems:
        searches[problem].examine(pool_of[problem].everything)
    weigh_returns()
    found = [explained(conclude(searches[p], pool_of[p]), searches[p]) for p in problems]
    # 7. A trivial reduction says nothing of the tasks, so affine adapters are tried as well.
    return _with_affine(found, pool_of, relation)


def _with_affine(
    found: list[Estimate], pool_of: dict[Prepared, Pool], relation: Relation
) -> list[Estimate]:
    """Those that are trivial with the default H and G get the same candidates audited again."""
    affine = {
        each.problem: within(each.problem, AFFINE)
        for each in found
        if each.trivial and each.problem.has_default_spaces
    }
    searches, answers = _searches([*affine.values()], relation), {}
    for problem, smaller in affine.items():
        progress.announce(f"C({problem.title}) is trivially 0; trying affine adapters")
        search, pool = searches[smaller], pool_of[problem]
        with rehearsals.of_audits([smaller]):
            search.examine(pool.everything)
        answers[problem] = explained(conclude(search, pool), search)
    return [dataclasses.replace(each, affine=answers.get(each.problem)) for each in found]


def conclude(search: HardestPolicySearch, pool: Pool, below: Estimate | None = None) -> Estimate:
    """Steps 5 and 6. `below` is an estimate in smaller function spaces, and caps C."""
    problem, leader = search.problem, search.leader
    found = Estimate(
        problem=problem,
        verdict=verdict.DIVERGED if search.policies else why_none([*search.tried]),
        games=pool.games,
        cells=pool.cells,
        other_candidates=[each for each in search.tried if each not in pool.cells],
        audited=search.findings(),
    )
    control = search.control.first
    if leader and (measured := search.measure(leader)):
        (complexity, wrapped), hardest = measured, leader.candidate
        if below and below.complexity and below.complexity.gap < complexity.gap:
            assert below.wrapped
            assert below.hardest
            complexity, wrapped, hardest = below.complexity, below.wrapped, below.hardest
        # A failed search looks like a hard task, so a gap that a search left needs the control.
        if complexity.interval[0] > problem.margin and not leader.exhaustive:
            control = search.controlled(leader, complexity.gap)
            if search.noise is not None:
                most = problem.ceiling.interval[1] if problem.ceiling else 1.0
                complexity = complexity.widened(search.noise, most)
                found = dataclasses.replace(found, search_noise=search.noise)
        elif not leader.exhaustive:
            # The search behind so small a gap is not checked, so a better adapter may close it.
            complexity = dataclasses.replace(complexity, interval=(0.0, complexity.interval[1]))
        found = dataclasses.replace(
            found,
            complexity=complexity,
            bounds=verdict.bounds(
                search.proven(measured[0]), problem.ceiling, starts.self_gap(problem)
            ),
            exhaustive=leader in search.proofs(),
            hardest=hardest,
            observer=search.observed(),
            wrapped=wrapped,
            verdict=verdict.decide(search.evidence(leader, complexity, control)),
        )
    return dataclasses.replace(
        found,
        control=control.gap,
        audit_runs=search.audit.runs + control.runs,
        failed_audit_runs=search.audit.failed_runs + control.failed_runs,
    )


def _searches(problems: list[Prepared], relation: Relation) -> dict[Prepared, HardestPolicySearch]:
    """In a family, the pairs with one task 1 have the same H and G, and so share a control."""
    controls: dict[Any, Control] = {}

    def control(problem: Prepared) -> Control:
        alike = problem.first, starts.identity(problem) is None
        return controls.setdefault(
            alike if relation is Relation.FAMILY else problem, Control(problem)
        )

    return {problem: HardestPolicySearch(problem, control(problem)) for problem in problems}


def _climbed(
    searches: dict[Prepared, HardestPolicySearch], pool_of: dict[Prepared, Pool]
) -> list[Estimate]:
    """All rungs audit the same candidates, so C can only fall on the way up."""
    pooled = [each for pool in pool_of.values() for each in pool.everything]

    def at(problem: Prepared, below: Estimate | None) -> Estimate:
        ladder.announce(problem)
        searches[problem].examine(pooled, below=searches[below.problem].policies if below else ())
        # An audit that was cut short has not found its hardest policy, and so caps nothing.
        cap = below if below and below.verdict.name != "undecided" else None
        return explained(conclude(searches[problem], pool_of[problem], cap), searches[problem])

    return ladder.climb([*searches], at)


def _exchange(searches: dict[Prepared, HardestPolicySearch], pool_of: dict[Prepared, Pool]) -> None:
    """Audit each pair's own candidates, and then the hardest of each pair with its task 2."""
    for count, (problem, search) in enumerate(searches.items(), 1):
        progress.announce(f"Comparing pair {count} of {len(searches)}: {problem.title}")
        search.examine(pool_of[problem].everything)
    progress.announce("Trying each pair's hardest policy on the others")
    hardest = {problem: search.hardest_adversary for problem, search in searches.items()}
    for problem, search in searches.items():
        search.examine(
            [
                candidate.lent()
                for lender, candidate in hardest.items()
                if candidate and lender.second is problem.second and lender is not problem
            ]
        )


def of_given(question: Problem) -> Estimate:
    """Steps 4 to 6 for the user's own policies alone."""

    def estimate(problem: Prepared, evidence: Evidence) -> Estimate:
        search, pool = HardestPolicySearch(problem, Control(problem)), Pool(given(problem, "{}"))
        search.examine(pool.everything)
        evidence.weigh(thresholds.offers(problem, pool.everything, search.policies))
        return conclude(search, pool)

    [found] = on_all_evidence([question], lambda graded, now: [estimate(x, now) for x in graded])
    return found


def reflexive(problem: Prepared) -> Estimate | None:
    """The answer for a task against itself, if H and G hold the identity."""
    if problem.first is not problem.second or starts.identity(problem) is None:
        return None
    if not problem.is_graded:
        return ungraded(problem)
    # An admissible policy may itself lose the tolerance, which the identity does not make up for.
    bounds = verdict.bounds(None, problem.ceiling, starts.self_gap(problem))
    return Estimate(
        problem=problem,
        verdict=verdict.REFLEXIVE,
        complexity=Measurement(0.0, bounds, bounds, episodes=0),
        bounds=bounds,
        ordinary_gap=0.0,
    )


def _announce(found: Estimate) -> None:
    if found.complexity:
        value = stated(found.complexity.gap, found.complexity.interval)
        problem = found.problem
        progress.announce(
            f"Bounds settle C({problem.title}) {value}: {found.verdict.name}, with encoder "
            f"{problem.encoder.name} and decoder {problem.decoder.name}"
        )
