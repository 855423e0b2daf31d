"""The audit's control. A failed search looks like a hard task, so the search is tested too."""

import dataclasses
import math

from rcjax.engine import progress
from rcjax.relative.audit import Audit
from rcjax.relative.candidates import Candidate
from rcjax.relative.problem import Problem


class Control:
    """The same audit, from a random start, around task 1's own expert for task 1.

    The true gap is 0, so any gap is the audit's. It runs when first asked, and serves every
    problem with this task 1 and these spaces.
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
