"""The outer supremum: which of the admissible candidates keeps the largest gap."""

import dataclasses
import math
from collections.abc import Hashable, Sequence

import jax
import jax.numpy as jnp

from rcjax.core.networks.coordinates import OneHot
from rcjax.core.networks.perceptrons import Perceptron
from rcjax.core.networks.policies import DiscretePolicy, Policy, acts_affinely
from rcjax.core.networks.wrapped import Wrapped
from rcjax.engine import blocks, progress, stages
from rcjax.estimate import rehearsals, verdict
from rcjax.estimate.audit.adapters import Audit, AuditedPolicy
from rcjax.estimate.audit.control import Control, Finding
from rcjax.estimate.candidates.admissibility import Candidate
from rcjax.estimate.measurement import Measurement
from rcjax.estimate.prepare import Prepared
from rcjax.estimate.search import bottleneck
from rcjax.estimate.search.attempts import NEGLIGIBLE
from rcjax.estimate.search.channels import Steps, Wire

# How many leading policies are deepened together, to fill the devices.
LEADERS = 2
# How many more times the search for the hardest policy's adapter is run, to show its noise.
REPEATS = 3


class HardestPolicySearch:
    """Finds the hardest of the candidates that it is given, which may come in several lots."""

    def __init__(self, problem: Prepared, control: Control) -> None:
        self.problem, self.control = problem, control
        # A gap that imitation has left is likely to stay, and then needs the control experiment.
        self.audit = Audit(problem, while_refining=lambda: rehearsals.of_control(problem))
        self.tried: dict[Candidate, None] = {}
        self.policies: list[AuditedPolicy] = []
        self.leader: AuditedPolicy | None = None
        # How far apart the gaps lie that repeated searches left, and the least of them.
        self.noise: float | None = None
        self._repeated = -math.inf
        # Of policies that act alike on every observation, the first is audited for them all.
        self._behaviours: dict[Hashable, Candidate] = {}
        self._twins: dict[Candidate, Candidate] = {}

    def examine(self, found: Sequence[Candidate], *, below: Sequence[AuditedPolicy] = ()) -> None:
        """`below` has the audits of smaller function spaces, whose adapters are kept."""
        admissible = [c for c in dict.fromkeys(found) if c.admissible and c not in self.tried]
        self.tried |= dict.fromkeys(found)
        for candidate, behaviour in zip(admissible, self._behaviours_of(admissible), strict=True):
            self._twins[candidate] = self._behaviours.setdefault(behaviour, candidate)
        new = [candidate for candidate in admissible if self._twins[candidate] is candidate]
        opened = self.audit.bounded(new, below)
        self.policies += opened
        # An adapter only lowers a gap, so a policy that is below a proven one can never lead.
        proven = max((each.gap for each in self._exhausted()), default=0.0)
        if due := [each for each in opened if not each.closed and each.gap > proven]:
            progress.announce(f"Searching for adapters around {len(due)} solvers of task 2")
            self.audit.try_known(due)
            self.audit.temper([each for each in due if not each.closed])
            self.audit.deepen(due)
        if new:
            self.leader = self._hardest()

    @property
    def hardest_adversary(self) -> Candidate | None:
        """Of the candidates that were trained against this task 1, the one with the largest gap."""
        trained = [each for each in self.policies if each.candidate.adapter is not None]
        hardest = max(trained, key=lambda each: (each.gap, each.candidate.own_gap), default=None)
        return hardest.candidate if hardest else None

    def findings(self) -> dict[Candidate, tuple[float, float]]:
        """The gap and the return of each admissible candidate, with its best adapter."""
        found = {each.candidate: (each.gap, each.mean_return) for each in self.policies}
        return {candidate: found[twin] for candidate, twin in self._twins.items()}

    def measure(self, audited: AuditedPolicy) -> tuple[Measurement, Wrapped] | None:
        """On new episodes, with its best adapter, or with the constant if that does better."""
        assert audited.adapter is not None
        problem, wrapped = self.problem, Wrapped(audited.policy, audited.adapter)
        ceiling = problem.ceiling
        found = ceiling if audited.adapter is problem.constant else problem.measure([wrapped])
        if found and ceiling and problem.constant and ceiling.gap < found.gap:
            return ceiling, Wrapped(audited.policy, problem.constant)
        return (found, wrapped) if found else None

    def proofs(self) -> list[AuditedPolicy]:
        """The policies that are surely admissible, and whose adapters were all tried."""
        sure = {twin for candidate, twin in self._twins.items() if candidate.certain}
        return [each for each in self._exhausted() if each.candidate in sure]

    def proven(self, leaders: Measurement) -> verdict.Proof | None:
        """The gap of the hardest of the `proofs`. `leaders` is the leader's measurement."""
        best = max(self.proofs(), key=lambda each: (each.gap, each is self.leader), default=None)
        if best is None or best.gap <= NEGLIGIBLE:
            return None
        found = (leaders,) if best is self.leader else self.measure(best)
        return verdict.Proof(found[0], best.chosen_on) if found else None

    def evidence(
        self, leader: AuditedPolicy, complexity: Measurement, control: Finding
    ) -> verdict.Evidence:
        problem, gaps = self.problem, [each.gap for each in self.policies]
        experts, scale = problem.first.experts, problem.scales[0]
        short = bool(experts) and problem.first.measure_expert().mean < scale.threshold
        return verdict.Evidence(
            interval=complexity.interval,
            ceiling=problem.ceiling.gap if problem.ceiling else None,
            candidates=len(gaps),
            unscored=sum(map(math.isinf, gaps)),
            unfinished=sum(gap > max(problem.margin, leader.gap + NEGLIGIBLE) for gap in gaps),
            margin=problem.margin,
            exhaustive=leader.exhaustive,
            constant=leader.candidate.origin == "constant",
            blind=problem.is_blind,
            control=control.gap,
            expert_falls_short=short,
            expert_improving=bool(experts and experts.still_improving),
            lacks_memory=bool(problem.lacks_memory),
            noise=self.noise or 0.0,
            bottleneck=control.bottleneck,
            few_points=control.few_points,
        )

    def controlled(self, leader: AuditedPolicy, gap: float) -> Finding:
        """The control's finding on the leader's `gap`, through the leader's bottleneck if need be.

        Hidden units on both sides can pass many actions through few. So there the bottleneck
        itself must be passed: by the adapter around a bare wire of its width.
        """
        found, problem = self.control.against(gap, self._searches(gap)), self.problem
        if found.gap is not None and found.gap < problem.margin and (count := self.points(leader)):
            return self.control.with_points(count, self.control.gap_of(leader.mean_return), found)
        bends = bottleneck.bends(problem.encoder) and bottleneck.bends(problem.decoder)
        if found.gap is None or not bends or not isinstance(self.audit.channels([leader])[0], Wire):
            return found
        if not self.audit.is_narrow(leader):
            return found
        through = self.control.gap_of((self.audit.bare_wire(leader) or leader).mean_return)
        if through < max(found.gap, problem.margin):
            return found
        return dataclasses.replace(found, gap=through, bottleneck=True)

    def points(self, audited: AuditedPolicy) -> int | None:
        """How many points of task 1's Box a decoder can choose for it, if they are few."""
        decoder, policy = self.problem.decoder, audited.policy
        chooses = isinstance(decoder, Perceptron) or bottleneck.bends(decoder)
        if isinstance(self.problem.task1.actions, OneHot) or not chooses:
            return None
        if isinstance(channel := self.audit.channels([audited])[0], Steps):
            return channel.count
        return int(policy.mask.sum()) if isinstance(policy, DiscretePolicy) else None

    def observed(self) -> dict[str, int] | None:
        """Of how many admissible policies one observer closes the gap, if one was fitted."""
        if (observer := self.audit.observer) is None:
            return None
        problem, wrapped = self.problem, [Wrapped(each.policy, observer) for each in self.policies]
        scores = problem.task1.score(
            problem.returns1(wrapped, problem.screening(problem.task1), "report")
        )
        return {"served": int((1 - scores < problem.margin).sum()), "policies": len(wrapped)}

    def _searches(self, gap: float) -> int:
        """How many searches could each have left this `gap` by failing.

        An affine policy is itself a wire. If it keeps the gap, and so does the bare wire, the
        verdict rests on that one search, whatever happened around the other policies.
        """
        for each in self.policies:
            bare = self.audit.bare_wire(each)
            if bare and acts_affinely(each.policy) and min(each.gap, bare.gap) > gap / 2:
                return 1
        return len(self.policies)

    def _exhausted(self) -> list[AuditedPolicy]:
        return [each for each in self.policies if each.exhaustive and math.isfinite(each.gap)]

    def _hardest(self) -> AuditedPolicy | None:
        """A maximum picks out the audit's own failures, so audit the leaders until a lead holds."""
        while True:
            closed = [each for each in self.policies if each.closed and math.isfinite(each.gap)]
            # On equal gaps, a proof beats a search.
            leader = max(closed, key=lambda each: (each.gap, each.exhaustive), default=None)
            lead = leader.gap + NEGLIGIBLE if leader else 0.0
            rivals = [each for each in self.policies if not each.closed and each.gap > lead]
            doubted = leader and leader.gap > self.problem.margin and not leader.exhaustive
            if doubted and not self.control.passes():
                return leader  # an audit that fails its control can settle nothing more
            if leader and doubted and not rivals and self._repeats(leader):
                continue
            if not rivals:
                return leader
            due = sorted(rivals, key=lambda each: -each.gap)[:LEADERS]
            self.audit.deepen(due)
            self.audit.share(min(due, key=lambda each: each.gap), rivals)

    def _repeats(self, leader: AuditedPolicy) -> bool:
        """Search for its adapter anew, unless it is within the noise of one that had that."""
        if abs(leader.gap - self._repeated) <= (self.noise or 0.0) + NEGLIGIBLE:
            return False
        progress.announce("Repeating the search around the hardest policy")
        gaps = [*filter(math.isfinite, self.audit.repeat(leader, REPEATS))]
        self.noise, self._repeated = max(gaps) - min(gaps), leader.gap
        self.audit.try_wires(self.policies)
        return True

    def _behaviours_of(self, found: list[Candidate]) -> Sequence[Hashable]:
        """Equal for candidates that are the same table from discrete observations to actions."""
        task = self.problem.task2
        finite = isinstance(task.observations, OneHot) and isinstance(task.actions, OneHot)
        if not finite or any(each.policy and each.policy.memory_size for each in found):
            return found
        policies = [candidate.policy for candidate in found]
        tables = stages.apply(_table, policies, label="Tabulating", block=blocks.recurring(1))
        return [table.tobytes() for table in tables]


def _table(policy: Policy) -> jax.Array:
    return policy.act(jnp.eye(policy.network.source.size)).argmax(0)
