"""The audit: the search for an adapter, with its strategies in order of their cost."""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence

from rcjax.core.fingerprints import digest
from rcjax.core.networks.coordinates import OneHot
from rcjax.core.networks.wrapped import Adapter, Wrapped
from rcjax.estimate import starts
from rcjax.estimate.candidates.admissibility import Candidate
from rcjax.estimate.learning import evaluation
from rcjax.estimate.prepare import Prepared
from rcjax.estimate.search import bottleneck, channels, evolution, gradients, observer, wires
from rcjax.estimate.search.attempts import NEGLIGIBLE, Attempt, Proposals, Search
from rcjax.estimate.search.channels import Channel, Steps, Wire

# Depth 0 tries the adapters that are already known, 1 is the cheap pass, and the rest are thorough.
MAX_DEPTH = 3

# Work in the background, which lasts as long as its context.
Meanwhile = Callable[[], contextlib.AbstractContextManager[None]]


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
    def __init__(
        self,
        problem: Prepared,
        earlier: "Audit | None" = None,
        *,
        splices: bool = True,
        while_refining: Meanwhile = contextlib.nullcontext,
    ) -> None:
        """It goes on from an `earlier` audit of the same problem, under another threshold.

        An adapter that uses a policy as a wire leaves it none of the work. Unless the audit
        `splices`, it tries those only for a policy that has fewer actions than task 1.
        """
        super().__init__(self._returns, problem.seed("task 1", "rough"))
        self.problem = problem
        self.observer: Adapter | None = None
        self._observed, self._splices = False, splices
        self._while_refining = while_refining
        self._channels: dict[Candidate, Channel] = {}
        self._bare: dict[int, AuditedPolicy] = {}
        if earlier:
            graded = "problem", "_judge", "_bare", "_of_wires"
            vars(self).update({k: x for k, x in vars(earlier).items() if k not in graded})

    def open(
        self, candidates: Sequence[Candidate], *, from_scratch: bool = False
    ) -> list[AuditedPolicy]:
        """An audit for each candidate, after trying the adapters that need no training."""
        audits = self.unexamined(candidates) if from_scratch else self.bounded(candidates)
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
        self, candidates: Sequence[Candidate], below: Sequence[AuditedPolicy] = ()
    ) -> list[AuditedPolicy]:
        """Audits with the adapters whose gaps are known.

        Those are the constant, a candidate's own, and its best in a smaller function space `below`.
        """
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
        policies = starts.tempered([each.policy for each in audits], self.problem.seed("probes"))
        for audited, policy in zip(audits, policies, strict=True):
            audited.policy = policy

    def try_known(self, audits: Sequence[AuditedPolicy]) -> None:
        """The identity and its like, or every adapter if there are few."""
        problem, due = self.problem, [audited for audited in audits if not audited.closed]
        members = problem.random_adapter(problem.seed("members")).members(problem.effort.enumerated)
        general = starts.identity(problem), starts.change_of_frame(problem)

        def known(candidate: Candidate) -> list[Adapter]:
            unscored = None if self._has_own_gap(candidate) else candidate.adapter
            return [*filter(None, (*general, starts.lifted(problem, unscored)))]

        self.run(lambda due: [members or known(each.candidate) for each in due], due)
        has_rivals = members is not None and len(members) > 1
        for audited in due:
            audited.exhaustive = members is not None
            audited.chosen_on = evaluation.played(problem.task1, 1) if has_rivals else math.inf

    def _has_own_gap(self, candidate: Candidate) -> bool:
        """Whether its own adapter is of this H and G, and so has been scored for this problem."""
        own = candidate.adapter
        return own is not None and self.problem.holds(own)

    def deepen(self, audits: Sequence[AuditedPolicy]) -> None:
        """Take each open audit one depth further."""
        for depth in range(MAX_DEPTH, 0, -1):
            due = [each for each in audits if not each.closed and each.depth == depth - 1]
            if depth == 1:
                self.try_observer(due)
                if self._splices and not self.problem.effort.warm_start:
                    self.try_wires(due)
            if depth == 2:
                self.try_aligned(due)
                self.run(self._evolved, due)
            for restarts in _waves(self.problem.effort.restarts * depth // 2, depth):
                self.run(
                    functools.partial(gradients.imitate, self, self.problem, depth, restarts), due
                )
            self.run(functools.partial(self._coded, depth), due)
            if depth > 1 and not all(each.closed for each in due):
                with self._while_refining():
                    self.run(functools.partial(self._refined, depth), due)
            if depth == 2:
                self.try_wires(due)
            for audited in due:
                audited.depth = depth

    def exhaust(self, audits: Sequence[AuditedPolicy]) -> None:
        while not all(audited.closed for audited in audits):
            self.deepen(audits)

    def repeat(self, audited: AuditedPolicy, times: int) -> list[float]:
        """The gaps that independent searches leave, the first being the one that it has had.

        Where its own search has added nothing to a wire's, the wire's is the one to repeat.
        """
        bare = self.bare_wire(audited)
        if bare and bare.gap < audited.gap + NEGLIGIBLE:
            gaps = self._of_wires.repeat(bare, times)
            self.take_runs(self._of_wires)
            self._splice([audited])
            return gaps
        trials = self.open([audited.candidate] * times)
        for number, trial in enumerate(trials):
            trial.seed = trial.seed.child("repeat", number)
        self.exhaust(trials)
        gaps = [each.gap for each in (audited, *trials)]
        for trial in trials:
            audited.offer(trial.adapter, trial.mean_return)
        return gaps

    def share(self, lender: AuditedPolicy, audits: Sequence[AuditedPolicy]) -> None:
        """Similar policies often take the same adapter, and trying it is cheap."""
        lent = [*filter(None, [lender.adapter])]
        self.try_all(lent, [each for each in audits if each.gap > lender.gap])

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
            self.try_all([self.observer], audits)

    def try_aligned(self, audits: Sequence[AuditedPolicy]) -> None:
        if not all(each.closed for each in audits):  # the alignment is fitted when first asked for
            self.try_all(self.aligned, audits)

    def channels(self, audits: Sequence[AuditedPolicy]) -> list[Channel]:
        """What passes through each policy."""
        new = {x.candidate: x.policy for x in audits if x.candidate not in self._channels}
        found = channels.found([*new.values()], self._needed, self.problem.seed("channels"))
        self._channels.update(zip(new, found, strict=True))
        return [self._channels[each.candidate] for each in audits]

    def is_narrow(self, audited: AuditedPolicy) -> bool:
        """Whether the policy was seen to have fewer actions than task 1."""
        [channel], actions = self.channels([audited]), self.problem.task1.actions
        if isinstance(channel, Steps):
            return not isinstance(actions, OneHot) or channel.count < actions.size
        return channel is not None and channel.width < self._needed

    def bare_wire(self, audited: AuditedPolicy) -> AuditedPolicy | None:
        """The audit of a wire that is as wide as this policy's, if there has been one."""
        channel = self._channels.get(audited.candidate)
        return self._bare.get(channel.width) if isinstance(channel, Wire) else None

    def try_wires(self, audits: Sequence[AuditedPolicy]) -> None:
        """Each width of wire is audited once, and its adapter is spliced around these."""
        if not wires.can_splice(self.problem):
            return
        due = [each for each in audits if not each.closed]
        self.channels(due)
        due = [each for each in due if self._splices or self.is_narrow(each)]
        widths = {each.width for each in self.channels(due) if isinstance(each, Wire)}
        for width in sorted(widths - self._bare.keys()):
            self._bare[width] = self._of_wires.around_wire(width)
            self.take_runs(self._of_wires)
        self._splice(due)

    @property
    def _needed(self) -> int:
        """The width of a wire that hinders task 1 in nothing."""
        actions = self.problem.task1.actions
        return max(1, actions.size - 1) if isinstance(actions, OneHot) else actions.size

    @functools.cached_property
    def _of_wires(self) -> "WireAudit":
        return WireAudit(self.problem, self._while_refining)

    def _splice(self, audits: Sequence[AuditedPolicy]) -> None:
        for volume in wires.VOLUMES:
            self.run(functools.partial(self._spliced, volume), audits)

    def _spliced(self, volume: float, audits: list[AuditedPolicy]) -> Proposals:
        def proposed(audited: AuditedPolicy) -> list[Adapter]:
            bare, wire = self.bare_wire(audited), self._channels[audited.candidate]
            if not (bare and bare.adapter and isinstance(wire, Wire)):
                return []
            is_new = bare.gap < audited.gap - NEGLIGIBLE or bare.gap <= NEGLIGIBLE
            return [wires.spliced(self.problem, bare.adapter, wire, volume)] if is_new else []

        return [*map(proposed, audits)]

    def _coded(self, depth: int, audits: list[AuditedPolicy]) -> Proposals:
        """For stepped policies. The others get their code from a wire."""
        if depth == 1 or not bottleneck.can_code(self.problem):
            return [[] for _ in audits]
        steps = [x if isinstance(x, Steps) and x.count > 1 else None for x in self.channels(audits)]
        return bottleneck.coded(self, self.problem, depth, audits, steps)

    def _evolved(self, audits: list[AuditedPolicy]) -> Proposals:
        problem, (start, radius) = self.problem, starts.affine_ball(self.problem)
        if start is None:
            return [[] for _ in audits]
        algorithm = evolution.Evolution.of(problem.effort, problem.task1)
        players = [(problem.task1, Wrapped(each.policy, start)) for each in audits]
        seeds = [each.seed.child("evolution") for each in audits]
        found = evolution.evolve(self, players, algorithm, radius, 1, seeds)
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


class WireAudit(Audit):
    """The same search, around bare wires in the place of task 2's policies."""

    def __init__(self, problem: Prepared, while_refining: Meanwhile) -> None:
        super().__init__(wires.unbounded(problem), while_refining=while_refining)
        self.aligned, self._observed = [], True

    def around_wire(self, width: int) -> AuditedPolicy:
        policy, wire = wires.bare(self.problem, width)
        candidate = Candidate("wire", policy)
        self._channels[candidate] = wire
        [audited] = self.open([candidate])
        self.exhaust([audited])
        return audited

    def try_known(self, audits: Sequence[AuditedPolicy]) -> None:
        """No adapter is known for a wire."""

    def try_wires(self, audits: Sequence[AuditedPolicy]) -> None:
        """These are wires already."""

    def _coded(self, depth: int, audits: list[AuditedPolicy]) -> Proposals:
        bends = bottleneck.bends(self.problem.decoder)
        narrow = [
            self._channels[x.candidate] if bends and self.is_narrow(x) else None for x in audits
        ]
        return bottleneck.coded(self, self.problem, depth, audits, narrow)


def _waves(restarts: int, depth: int) -> list[range]:
    """Most policies yield to their first restart, so the cheap pass adds more only as needed."""
    edges = sorted({0, 1, 2, max(2, restarts)} if depth == 1 else {0, restarts})
    return [range(*pair) for pair in itertools.pairwise(edges)]
