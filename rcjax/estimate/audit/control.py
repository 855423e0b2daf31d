"""The control experiment. A failed search looks like a hard task, so the search is tested too."""

import dataclasses
import functools
import itertools
import math

import numpy as np

from rcjax.core.networks.function_spaces import memory_size
from rcjax.core.networks.perceptrons import Perceptron
from rcjax.core.networks.policies import unrestricted
from rcjax.engine import progress
from rcjax.estimate import starts
from rcjax.estimate.audit.adapters import Audit, AuditedPolicy
from rcjax.estimate.audit.few_points import FewPoints
from rcjax.estimate.candidates.admissibility import Candidate
from rcjax.estimate.experts.scales import THRESHOLD_SHARE
from rcjax.estimate.prepare import Prepared
from rcjax.estimate.search import bottleneck
from rcjax.estimate.smallest import AFFINE


@dataclasses.dataclass(frozen=True)
class Finding:
    """The gap that the control left, if it could be scored, and its training runs.

    `bottleneck` says that it was left behind the hardest policy's narrow wire, and `few_points`
    that it was left with as few distinct actions as that policy has.
    """

    gap: float | None = None
    runs: int = 0
    failed_runs: int = 0
    bottleneck: bool = False
    few_points: bool = False


class Control:
    """The same audit, from a random start, around task 1's own expert for task 1.

    The true gap is 0, so any gap is the audit's. Its first trial runs when first asked, and
    serves every problem with this task 1 and this H and G, and whose tasks have the identity
    between them if these do.
    """

    def __init__(self, problem: Prepared) -> None:
        self._original = problem
        self._done = False
        self.first = Finding()
        self._confined: dict[int, tuple[Audit, AuditedPolicy | None]] = {}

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
        progress.announce(f"Repeating that check, for {policies} trials in all")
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

    def lacks_points(self, count: int, gap: float) -> bool:
        """Whether experts that take only `count` points of task 1's Box keep half of this `gap`."""
        if count == 1:
            least = self.gap_of(self._problem.first.constant_return().mean)
        elif memory_size(self._problem.encoder, self._problem.task1.observations):
            return False  # it could alternate between the points, and those experts cannot
        elif expert := self._confined_to(count)[1]:
            least = expert.gap
        else:
            return False
        return least > max(self._problem.margin, gap / 2)

    def with_points(self, count: int, gap: float, ordinary: Finding) -> Finding:
        """The finding on the `gap` of a policy that takes `count` distinct actions.

        If so few can do much better, the audit must wrap an expert that has as few. That shows too
        little where an encoder has hidden units, since it could be that expert itself.
        """
        allowed = max(self._problem.margin, gap / 2)
        if count == 1 or gap <= allowed:
            return ordinary
        search, expert = self._confined_to(count)
        audits, left = [search], 0.0 if self.lacks_points(count, gap) else gap
        if left and expert and expert.adapter and not bottleneck.bends(self._problem.encoder):
            policy, problem = unrestricted(expert.adapter.encoder), self._problem
            # An expert's memory holds its points, where a policy's would hold its choices.
            if not policy.memory_size:
                task2 = problem.task1.replace(actions=policy.network.target)
                decoder = problem.decoder if isinstance(problem.decoder, Perceptron) else AFFINE
                audits.append(Audit(dataclasses.replace(problem, task2=task2, decoder=decoder)))
                [trial] = audits[-1].open([Candidate("expert", policy)], from_scratch=True)
                trial.enough = expert.gap + allowed
                audits[-1].exhaust([trial])
                left = 0.0 if trial.gap <= trial.enough else min(trial.gap, 1.0)
        return Finding(
            left or ordinary.gap,
            ordinary.runs + sum(each.runs for each in audits),
            ordinary.failed_runs + sum(each.failed_runs for each in audits),
            few_points=bool(left),
        )

    def _confined_to(self, count: int) -> tuple[Audit, AuditedPolicy | None]:
        if count not in self._confined:
            search = FewPoints(self._problem, count)
            self._confined[count] = search, search.expert(self._problem.margin)
        return self._confined[count]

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
