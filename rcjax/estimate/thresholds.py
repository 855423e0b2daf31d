"""What a comparison has measured, as evidence for the thresholds of its two tasks."""

from collections.abc import Iterable, Iterator

from rcjax.core.networks.wrapped import Wrapped
from rcjax.estimate import starts
from rcjax.estimate.audit.adapters import AuditedPolicy
from rcjax.estimate.candidates.admissibility import Candidate
from rcjax.estimate.candidates.given import given_policies
from rcjax.estimate.experts import evidence
from rcjax.estimate.experts.evidence import Offer
from rcjax.estimate.prepare import Prepared


def offers(
    problem: Prepared, candidates: Iterable[Candidate], audits: Iterable[AuditedPolicy] = ()
) -> Iterator[Offer]:
    first, second = problem.first, problem.second
    found = [Offer(first, Wrapped(a.policy, a.adapter), a.mean_return) for a in audits if a.adapter]
    for each in candidates:
        if each.policy:
            found.append(Offer(second, each.policy, each.mean_return))
            if each.adapter:
                found.append(Offer(first, Wrapped(each.policy, each.adapter), each.own_return))
    for profile in (first, second):  # a variant's experts count for its base
        experts = profile.known_experts[:1] if profile.base else []
        found += [Offer(profile, each.policy, each.mean_return) for each in experts]
    return (each for each in found if _counts(problem, each))


def from_the_other_task(problem: Prepared) -> Iterator[Offer]:
    """For a task that has no threshold yet: the other's policies, with no training."""
    first, second = problem.first, problem.second
    best1, best2 = ([x.policy for x in each.train_experts().ranked[:1]] for each in (first, second))
    best2 += given_policies(problem)
    written = problem.random_adapter(problem.seed("members")).members(1) or []
    adapters = [*written, *filter(None, [starts.change_of_frame(problem)])]
    wrapped = [Wrapped(policy, adapter) for policy in best2 for adapter in adapters]
    means = problem.returns1(wrapped, 1, "rough").mean(1)
    found = [Offer(first, *pair) for pair in zip(wrapped, means, strict=True)]
    found += evidence.as_they_are(first, best2) + evidence.as_they_are(second, best1)
    return (each for each in found if _counts(problem, each))


def _counts(problem: Prepared, offer: Offer) -> bool:
    on_second = offer.profile in (problem.second, problem.second.base)
    return problem.scales[1].is_measured if on_second else problem.threshold is None
