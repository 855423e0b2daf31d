"""The audited estimator: gather candidates for the hardest π₂, and audit them afresh."""

import dataclasses
import math

from rcjax.engine import progress
from rcjax.networks.wrapped import Wrapped
from rcjax.relative import bounds, candidates, grid, search, verdict
from rcjax.relative.audit import NEGLIGIBLE, Audit, Case
from rcjax.relative.candidates import Candidate
from rcjax.relative.estimate import Estimate, Measurement, measure
from rcjax.relative.problem import Problem

# How many leading cases are deepened together, to fill the devices.
LEADERS = 2


def estimate(problem: Problem) -> Estimate:
    found = candidates.from_task(problem)
    matches = grid.play(problem, grid.audited_points(problem))
    cells = candidates.from_runs(problem, "game", [match.checkpoints for match in matches])
    found += candidates.from_runs(problem, "search", search.search(problem))
    admissible = [candidate for candidate in found + cells if candidate.admissible]

    audit = Audit(problem)
    ceiling = bounds.ceiling(problem)
    outcome = Estimate(
        verdict=candidates.why_none(found + cells),
        matches=matches,
        cells=cells,
        other_candidates=found,
        ceiling=ceiling.gap if ceiling else None,
    )
    if not admissible:
        return outcome

    progress.announce(f"Auditing {len(admissible)} admissible policies")
    cases = audit.open(admissible)
    audit.deepen(cases)
    control = _Control(problem)
    leader = _hardest(audit, cases, control)
    outcome = dataclasses.replace(
        outcome,
        verdict=verdict.DIVERGED,
        audited={case.candidate: case.gap for case in cases},
    )
    if leader is not None:
        outcome = _concluded(problem, outcome, audit, leader, ceiling, control)
    return dataclasses.replace(
        outcome,
        control=control.gap,
        audit_runs=audit.runs + control.runs,
        failed_audit_runs=audit.failed_runs + control.failed_runs,
    )


class _Control:
    """The same audit, from a random start, around task 1's own expert for task 1.

    A failed search looks like a hard task. Here the true gap is 0, so any gap is the audit's.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = dataclasses.replace(problem, second=problem.first)
        self._done = False
        self.gap: float | None = None
        self.runs = self.failed_runs = 0

    def passes(self) -> bool:
        if not self._done:
            self._done = True
            self._run()
        return self.gap is not None and self.gap < self._problem.margin

    def _run(self) -> None:
        experts = self._problem.first.experts.ranked
        if not experts or self._problem.misfit():
            return
        progress.announce("Checking the audit on task 1's own expert")
        audit = Audit(self._problem)
        [case] = audit.open([Candidate("expert", experts[0].policy)], from_scratch=True)
        audit.exhaust([case])
        self.gap = case.gap if math.isfinite(case.gap) else None
        self.runs, self.failed_runs = audit.runs, audit.failed_runs


def _hardest(audit: Audit, cases: list[Case], control: _Control) -> Case | None:
    """A maximum picks out the audit's own failures, so audit whoever leads until a lead holds."""
    while True:
        closed = [case for case in cases if case.closed and math.isfinite(case.gap)]
        # On equal gaps, a proof beats a search.
        leader = max(closed, key=lambda case: (case.gap, case.exhaustive), default=None)
        lead = leader.gap + NEGLIGIBLE if leader else 0.0
        rivals = [case for case in cases if not case.closed and case.gap > lead]
        if not rivals:
            return leader
        margin = audit.problem.margin
        if leader and leader.gap > margin and not (leader.exhaustive or control.passes()):
            return leader  # an audit that fails its control can settle nothing more
        due = sorted(rivals, key=lambda case: -case.gap)[:LEADERS]
        audit.deepen(due)
        audit.share(min(due, key=lambda case: case.gap), rivals)


def _concluded(
    problem: Problem,
    outcome: Estimate,
    audit: Audit,
    leader: Case,
    ceiling: Measurement | None,
    control: _Control,
) -> Estimate:
    assert leader.adapter is not None
    wrapped = Wrapped(leader.policy, leader.adapter)
    complexity = measure(problem, [wrapped])
    if complexity is None:
        return outcome
    if ceiling and audit.constant and ceiling.gap < complexity.gap:
        complexity, wrapped = ceiling, Wrapped(leader.policy, audit.constant)
    if complexity.interval[0] > problem.margin and not leader.exhaustive:
        control.passes()
    lead = leader.gap + NEGLIGIBLE
    evidence = verdict.Evidence(
        interval=complexity.interval,
        ceiling=outcome.ceiling,
        candidates=len(outcome.audited),
        unscored=sum(map(math.isinf, outcome.audited.values())),
        unfinished=sum(gap > max(problem.margin, lead) for gap in outcome.audited.values()),
        margin=problem.margin,
        exhaustive=leader.exhaustive,
        constant=leader.candidate.origin == "constant",
        control=control.gap,
    )
    return dataclasses.replace(
        outcome,
        verdict=verdict.decide(evidence),
        complexity=complexity,
        hardest=leader.candidate,
        wrapped=wrapped,
    )
