"""The audit's control. A failed search looks like a hard task, so the search is tested too."""

import dataclasses
import functools
import itertools
import math

import numpy as np

from rcjax.engine import progress
from rcjax.estimate import starts
from rcjax.estimate.audit.adapters import Audit, AuditedPolicy
from rcjax.estimate.candidates.admissibility import Candidate
from rcjax.estimate.experts.scales import THRESHOLD_SHARE
from rcjax.estimate.prepare import Prepared


@dataclasses.dataclass(frozen=True)
class Finding:
    """The gap that the control left, if it could be scored, and its training runs.

    `bottleneck` says that it was left behind the hardest policy's bottleneck.
    """

    gap: float | None = None
    runs: int = 0
    failed_runs: int = 0
    bottleneck: bool = False


class Control:
    """The same audit, from a random start, around task 1's own expert for task 1.

    The true gap is 0, so any gap is the audit's. Its first trial runs when first asked, and
    serves every problem with this task 1 and these spaces, and whose tasks have the identity
    between them if these do.
    """

    def __init__(self, problem: Prepared) -> None:
        self._original = problem
        self._done = False
        self.first = Finding()

    @functools.cached_property
    def _problem(self) -> Prepared:
        """If the threshold is beyond task 1's expert, but not beyond all, that gets its own."""
        original = self._original
        profile, scale = original.first, original.scales[0]
        earned = profile.measure_expert().mean
        own = scale.floor + THRESHOLD_SHARE * (earned - scale.floor)
        if scale.floor < own < scale.threshold:
            is_earned = scale.threshold_source in ("shared", "policy")
            falls_short = 1 - original.task1.normalised(earned) > original.margin
            if is_earned or (falls_short and original.is_solved_with_memory()):
                scale = dataclasses.replace(scale, threshold=own)
        itself = Prepared.of(dataclasses.replace(original, second=profile), (scale, scale))
        # The identity is the answer here, so it may help only where it helps the real audit too.
        return dataclasses.replace(itself, disguised=starts.identity(original) is None)

    def passes(self) -> bool:
        if not self._done:
            self._done, self.first = True, self._first_trial()
        return self.first.gap is not None and self.first.gap < self._problem.margin

    def gap_of(self, mean_return: float) -> float:
        """On the control's own scale."""
        return float(1 - self._problem.task1.score(np.array([mean_return])))

    def against(self, gap: float, policies: int) -> Finding:
        """The finding on a `gap` that is the largest of so many `policies`.

        An audit that fails now and then may pass one trial, yet fail on one of many policies. So
        it gets as many trials, and fails with any that leaves half of the gap.
        """
        if not self.passes() or policies == 1:
            return self.first
        progress.announce(f"Repeating that check: {policies - 1}")
        audit, enough = self._audit, max(self._problem.margin, gap / 2)
        audit.runs, audit.failed_runs = self.first.runs, self.first.failed_runs
        experts = itertools.islice(itertools.cycle(self._experts()), 1, policies)
        trials = [
            dataclasses.replace(each, seed=each.seed.child("trial", trial), enough=enough)
            for trial, each in enumerate(audit.open([*experts], from_scratch=True))
        ]
        audit.exhaust(trials)
        worst = max(trials, key=lambda each: each.gap)
        left = _scored(worst) if worst.gap > enough else self.first.gap
        return Finding(left, audit.runs, audit.failed_runs)

    def _first_trial(self) -> Finding:
        if not self._problem.first.train_experts().ranked or self._problem.misfit():
            return Finding()
        progress.announce("Checking the audit on task 1's own expert")
        audit = self._audit
        [trial] = audit.open(self._experts()[:1], from_scratch=True)
        audit.exhaust([trial])
        return Finding(_scored(trial), audit.runs, audit.failed_runs)

    @functools.cached_property
    def _audit(self) -> Audit:
        """It uses no wire where it can help it, since the hardest policy may have none."""
        return Audit(self._problem, splices=False)

    def _experts(self) -> list[Candidate]:
        """The best, and the others that solve task 1."""
        profile, passing = self._problem.first, self._problem.passing_score
        best, *others = profile.train_experts().ranked
        solving = [e for e in others if self._problem.task1.normalised(e.mean_return) >= passing]
        return [Candidate("expert", expert.policy) for expert in (best, *solving)]


def _scored(trial: AuditedPolicy) -> float | None:
    return trial.gap if math.isfinite(trial.gap) else None
