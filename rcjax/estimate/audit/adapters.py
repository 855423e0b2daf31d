"""The audit: the search for an adapter, with its strategies in order of their cost."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence

from rcjax.core.fingerprints import digest
from rcjax.core.networks.coordinates import OneHot
from rcjax.core.networks.wrapped import Adapter, Wrapped
from rcjax.estimate import starts
from rcjax.estimate.candidates.admissibility import Candidate
from rcjax.estimate.learning import evaluation
from rcjax.estimate.prepare import Prepared
from rcjax.estimate.search import evolution, gradients, observer
from rcjax.estimate.search.attempts import Attempt, Proposals, Search

# Depth 0 tries the adapters that are already known, 1 is the cheap pass, and the rest are thorough.
MAX_DEPTH = 3


@dataclasses.dataclass(eq=False, kw_only=True)
class AuditedPolicy(Attempt):
    """It is `exhaustive` if every adapter was tried, on `chosen_on` episodes if several."""

    candidate: Candidate
    depth: int = 0
    exhaustive: bool = False
    chosen_on: float = math.inf

    @property
    def closed(self) -> bool:
        return self.exhaustive or super().closed or self.depth == MAX_DEPTH


class Audit(Search[AuditedPolicy]):
    def __init__(self, problem: Prepared, earlier: "Audit | None" = None) -> None:
        """It goes on from an `earlier` audit of the same problem, under another threshold."""
        super().__init__(self._returns, problem.seed("task 1", "rough"))
        self.problem = problem
        self.observer: Adapter | None = None
        self._observed = False
        if earlier:
            vars(self).update(
                {k: x for k, x in vars(earlier).items() if k not in ("problem", "_judge")}
            )

    def open(
        self,
        candidates: Sequence[Candidate],
        *,
        below: Sequence[AuditedPolicy] = (),
        from_scratch: bool = False,
    ) -> list[AuditedPolicy]:
        """An audit for each candidate, after trying the adapters that need no training.

        `below` has the audits of smaller spaces, whose adapters are kept.
        """
        audits = self.unexamined(candidates) if from_scratch else self.bounded(candidates, below)
        self.temper(audits)
        if not from_scratch:
            self.try_known(audits)
        return audits

    def unexamined(self, candidates: Sequence[Candidate]) -> list[AuditedPolicy]:
        # A seed follows from the policy, so other cells in the grid do not change it.
        task, seed = self.problem.task1, self.problem.seed
        return [
            AuditedPolicy(task, each.policy, seed("audit", digest(each.policy)), candidate=each)
            for each in candidates
            if each.policy is not None
        ]

    def bounded(
        self, candidates: Sequence[Candidate], below: Sequence[AuditedPolicy]
    ) -> list[AuditedPolicy]:
        """Audits with the adapters whose gaps are known: the constant, their own, those below."""
        problem, audits = self.problem, self.unexamined(candidates)
        earlier = {audited.candidate: audited for audited in below}
        for audited in audits:
            candidate = audited.candidate
            if problem.constant is not None:
                audited.offer(problem.constant, problem.first.find_constants()[0].mean_return)
                audited.chosen_on = evaluation.played(
                    problem.task1, problem.first.effort.expert_episodes
                )
                # Around a constant policy, or on one observation, every adapter gives a constant.
                constant = candidate.origin == "constant" or problem.is_blind
                audited.exhaustive = isinstance(problem.task1.actions, OneHot) and constant
            if kept := earlier.get(candidate):
                audited.offer(kept.adapter, kept.mean_return)
            if not audited.exhaustive and self._has_own_gap(candidate):
                audited.offer(candidate.adapter, candidate.own_return)
        return audits

    def temper(self, audits: Sequence[AuditedPolicy]) -> None:
        """Before any training, so that gradients pass their policies."""
        policies = starts.tempered(
            [audited.policy for audited in audits], self.problem.seed("probes")
        )
        for audited, policy in zip(audits, policies, strict=True):
            audited.policy = policy

    def try_known(self, audits: Sequence[AuditedPolicy]) -> None:
        """The identity and its like, or every adapter if there are few."""
        problem, due = self.problem, [audited for audited in audits if not audited.closed]
        members = problem.random_adapter(problem.seed("members")).members(problem.effort.enumerated)
        general = starts.identity(problem), starts.change_of_frame(problem)

        def known(candidate: Candidate) -> list[Adapter]:
            own = (
                None if self._has_own_gap(candidate) else starts.lifted(problem, candidate.adapter)
            )
            return [*filter(None, (*general, own))]

        self.run(lambda due: [members or known(each.candidate) for each in due], due)
        for audited in due:
            audited.exhaustive = members is not None
            has_rivals = members is not None and len(members) > 1
            audited.chosen_on = evaluation.played(problem.task1, 1) if has_rivals else math.inf

    def _has_own_gap(self, candidate: Candidate) -> bool:
        """Whether its own adapter is of these spaces, and so has been scored for this problem."""
        own = candidate.adapter
        return own is not None and self.problem.holds(own)

    def deepen(self, audits: Sequence[AuditedPolicy]) -> None:
        """Take each open audit one depth further."""
        for depth in range(MAX_DEPTH, 0, -1):
            due = [each for each in audits if not each.closed and each.depth == depth - 1]
            if depth == 1:
                self.try_observer(due)
            if depth == 2:
                self.try_aligned(due)
                self.run(self._evolved, due)
            for restarts in _waves(self.problem.effort.restarts * depth // 2, depth):
                self.run(
                    functools.partial(gradients.imitate, self, self.problem, depth, restarts), due
                )
            if depth > 1:
                self.run(functools.partial(self._refined, depth), due)
            for audited in due:
                audited.depth = depth

    def exhaust(self, audits: Sequence[AuditedPolicy]) -> None:
        while not all(audited.closed for audited in audits):
            self.deepen(audits)

    def share(self, lender: AuditedPolicy, audits: Sequence[AuditedPolicy]) -> None:
        """Similar policies often take the same adapter, and trying it is cheap."""
        lent = [*filter(None, [lender.adapter])]
        self.run(lambda due: [lent] * len(due), [each for each in audits if each.gap > lender.gap])

    @functools.cached_property
    def aligned(self) -> list[Adapter]:
        """The adapters that undo a change of sensors or motors, for any policy."""
        return starts.aligned(self.problem)

    def try_observer(self, audits: Sequence[AuditedPolicy]) -> None:
        """It is fitted once, on the states that the first of these policies visit."""
        if audits and not self._observed:
            self._observed = True
            self.observer = observer.fitted(self.problem, [each.policy for each in audits])
        if self.observer:
            self.run(lambda due: [[self.observer] for _ in due], audits)  # type: ignore[list-item]

    def try_aligned(self, audits: Sequence[AuditedPolicy]) -> None:
        self.run(lambda due: [self.aligned] * len(due), audits)

    def _evolved(self, audits: list[AuditedPolicy]) -> Proposals:
        problem, (start, radius) = self.problem, starts.affine_ball(self.problem)
        if start is None:
            return [[] for _ in audits]
        algorithm = evolution.Evolution.of(problem.effort, problem.task1)
        players = [(problem.task1, Wrapped(each.policy, start)) for each in audits]
        found = evolution.evolve(self, players, algorithm, radius, 1, problem.seed("evolution"))
        return [[*filter(None, (starts.lifted(problem, x) for x in some))] for some in found]

    def _refined(self, depth: int, audits: list[AuditedPolicy]) -> Proposals:
        warm = [
            (each, [each.adapter, self.observer, each.candidate.adapter, *each.rivals])
            for each in audits
        ]
        return gradients.refine(self, self.problem, warm, depth)

    def _returns(self, finalists: list[tuple[AuditedPolicy, Adapter]]) -> list[float]:
        """An adapter is dropped as soon as it is clearly worse than its policy's best."""
        found = evaluation.returns_against(
            self.problem.task1,
            [Wrapped(audited.policy, adapter) for audited, adapter in finalists],
            [1 - audited.gap for audited, _ in finalists],
            self.problem.screening(self.problem.task1),
            self.problem.seed("task 1", "selection"),
            stop_above=False,
        )
        return [returns.mean() for returns in found]


def _waves(restarts: int, depth: int) -> list[range]:
    """Most policies yield to their first restart, so the cheap pass adds more only as needed."""
    edges = sorted({0, 1, 2, max(2, restarts)} if depth == 1 else {0, restarts})
    return [range(*pair) for pair in itertools.pairwise(edges)]
