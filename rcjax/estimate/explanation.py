"""What stands behind a verdict: why a task does not reduce, and whether a reduction is trivial.

A cause is named only if the gap was seen to close without that obstacle.
"""

import dataclasses

from rcjax.core.networks.coordinates import OneHot
from rcjax.core.networks.function_spaces import memory_size
from rcjax.core.networks.maps import Map
from rcjax.core.networks.policies import acts_affinely, unrestricted
from rcjax.engine import progress
from rcjax.estimate import smallest
from rcjax.estimate.audit.adapters import Audit, AuditedPolicy
from rcjax.estimate.audit.hardest import HardestPolicySearch
from rcjax.estimate.candidates.admissibility import Candidate
from rcjax.estimate.findings import Estimate
from rcjax.estimate.prepare import Prepared
from rcjax.estimate.search import bottleneck
from rcjax.estimate.search.channels import Steps, Wire

# The origins of the policies that were made to fail on task 1.
ADVERSARIES = ("game", "search", "gated")


def explained(found: Estimate, search: HardestPolicySearch) -> Estimate:
    """With its `ordinary_gap`, and with whether it is `trivial` or else its `cause`."""
    if found.complexity is None:
        return found
    found = dataclasses.replace(found, ordinary_gap=_ordinary_gap(found), trivial=False)
    if found.verdict.name == "reduces":
        return dataclasses.replace(found, trivial=_is_trivial(search))
    if found.verdict.name == "does-not-reduce":
        return dataclasses.replace(found, cause=_cause(found, search))
    return found


def _ordinary_gap(found: Estimate) -> float | None:
    """None if bounds settled C before any expert was audited."""
    ceiling = found.problem.ceiling
    if ceiling and ceiling.gap == 0:
        return 0.0
    gaps = [gap for each, (gap, _) in found.audited.items() if each.origin == "expert"]
    return min(max(gaps), 1.0) if gaps else None


def _is_trivial(search: HardestPolicySearch) -> bool:
    """An untrained policy gets as thorough an audit as any candidate needed."""
    problem, audit = search.problem, search.audit
    ends = problem.task2.observations, problem.task2.actions
    network = Map.random(problem.second.effort.policy_space, *ends, problem.seed("untrained"))
    [untrained] = audit.bounded([Candidate("untrained", unrestricted(network))])
    untrained.enough = problem.margin
    if not untrained.closed:
        progress.announce("Checking whether an untrained policy can be adapted too")
        audit.temper([untrained])
        audit.try_known([untrained])
    for _ in range(max(1, *(each.depth for each in search.policies))):
        audit.deepen([untrained])
    return untrained.gap < problem.margin


def _cause(found: Estimate, search: HardestPolicySearch) -> str | None:
    problem, leader = search.problem, search.leader
    assert leader
    failing = [each for each in search.policies if each.gap > problem.margin]
    needs_more = not problem.solves_task1(problem.first.constant_return().mean)
    if needs_more and any(each.candidate.origin == "constant" for each in failing):
        return "constant"
    if not problem.solves_task1(problem.first.measure_expert().mean):
        return "memory" if _memory_closes(problem, leader) else None
    # From here on a policy is known to solve task 1, with all of its actions and hidden units.
    if _lacks_actions(search, leader):
        return "actions"
    if _lacks_hidden_units(search.audit, failing):
        return "nonlinearity"
    is_made = any(each.exhaustive and each.candidate.origin in ADVERSARIES for each in failing)
    is_rare = found.ordinary_gap is not None and found.ordinary_gap < problem.margin
    return "detection" if is_made and is_rare else None


def _memory_closes(problem: Prepared, leader: AuditedPolicy) -> bool:
    """Whether an encoder with memory closes the gap. Experts with memory are its teachers."""
    first = problem.first.with_memory()
    has_memory = memory_size(problem.encoder, problem.first.unscaled.observations)
    if first is None or has_memory or leader.policy.memory_size:
        return False
    memory = first.effort.policy_space
    progress.announce(f"Trying an encoder with memory, {memory.name}")
    audit = Audit(dataclasses.replace(problem, first=first, encoder=memory, constant=None))
    [audited] = audit.open([leader.candidate.lent()])
    audited.enough = problem.margin
    audit.try_observer([audited])
    if not audited.closed and problem.is_solved_with_memory():
        audit.exhaust([audited])
    return audited.gap < problem.margin


def _lacks_actions(search: HardestPolicySearch, leader: AuditedPolicy) -> bool:
    """Whether task 1's experts fail too, once they have as few actions as the policy passes on."""
    if count := search.points(leader):
        return search.control.lacks_points(count, search.control.gap_of(leader.mean_return))
    problem, audit = search.problem, search.audit
    [channel] = audit.channels([leader])
    if not audit.is_narrow(leader):
        return False
    is_discrete = isinstance(problem.task1.actions, OneHot)
    if isinstance(channel, Steps) and not is_discrete:
        return False  # the decoder cannot choose the points, so the fault may be its own
    if isinstance(channel, Wire) and (is_discrete or bottleneck.bends(problem.decoder)):
        return False  # a decoder can make many actions of one number
    assert channel
    passed = channel.width if isinstance(channel, Wire) else channel.count
    confined = problem.first.train_restricted(problem.task1).ranked
    sizes = [each.policy.mask.sum() for each in confined]
    size = min((each for each in sizes if each >= passed), default=None)
    alike = [each for each, own in zip(confined, sizes, strict=True) if own == size]
    return bool(alike) and not any(problem.solves_task1(each.mean_return) for each in alike)


def _lacks_hidden_units(audit: Audit, failing: list[AuditedPolicy]) -> bool:
    """Whether an affine policy keeps its gap, where every wrapping of it is affine too."""
    problem = audit.problem
    is_table = isinstance(problem.task1.observations, OneHot)
    if is_table or not problem.encoder == problem.decoder == smallest.AFFINE:
        return False
    affine = [each for each in failing if acts_affinely(each.policy)]
    hardest = sorted(affine, key=lambda each: (-each.depth, -each.gap))[:1]
    # The search around a bare wire as wide as task 1's actions was one for an affine solver.
    if hardest and (bare := audit.bare_wire(hardest[0])) and not audit.is_narrow(hardest[0]):
        return bare.gap > problem.margin
    audit.exhaust(hardest)
    if not any(each.gap > problem.margin for each in hardest):
        return False
    # That gap may be the policy's own, so task 1 must lack an affine solver too.
    seed, tolerance = problem.seed("affine solver"), problem.settings.tolerance
    judge = smallest.Judge(problem.first, problem.task1, seed, tolerance)
    return not problem.solves_task1(smallest.solvers(judge, [smallest.AFFINE])[-1].mean_return)
