"""From an adapter that is good enough to one that a user would deploy."""

import dataclasses
import itertools

import jax
import numpy as np

from rcjax.core.networks.maps import Map
from rcjax.core.networks.wrapped import Adapter, Wrapped
from rcjax.engine import progress
from rcjax.estimate import starts
from rcjax.estimate.audit.adapters import MAX_DEPTH, Audit, AuditedPolicy
from rcjax.estimate.experts.scales import Return
from rcjax.estimate.prepare import Prepared

# Returns are equal if they differ by less than this share of the way from the floor.
EQUAL = 0.002
# The shares of its way from the identity that each map may keep in a round.
KEPT, ROUNDS = (0.0, 0.5, 0.8, 1.0), 3


def polish(audit: Audit, audited: AuditedPolicy, others: list[Adapter], at_home: Return) -> None:
    """The highest return, whatever the threshold; and among equals, the nearest to the identity.

    `others` compete with the audit's adapter, which may be a mirror image of a plainer one. The
    policy earns `at_home` on the task that it was made for.
    """
    problem, adapter = audit.problem, starts.lifted(audit.problem, audited.adapter)
    if adapter is None or not adapter.trainable or adapter.members(problem.effort.enumerated):
        return
    progress.announce("Improving the best adapter")
    [earned], rivals = _returns(problem, audited, [adapter]), [adapter, *others]
    is_done = _is_capped(problem, earned) or _is_restored(problem, Return.of(earned), at_home)
    if audited.depth < MAX_DEPTH and not is_done:
        rivals += _beyond_the_threshold(audit, audited, adapter, earned.mean())
    audited.adapter = _nearest_of_the_best(problem, audited, rivals)


def _is_capped(problem: Prepared, earned: np.ndarray) -> bool:
    """A return that every episode shares with the threshold, or with an expert, is the most."""
    goals = [problem.task1.threshold, *(each.mean_return for each in problem.first.known_experts)]
    return any((earned == goal).all() for goal in goals)


def _is_restored(problem: Prepared, earned: Return, at_home: Return) -> bool:
    """On a costly task, it is enough to solve it as well as an expert does, or as well as at home.

    A return above the one at home says nothing, since the two tasks may pay differently.
    """
    task, best = problem.task1, problem.first.known_experts[:1]
    if not (task.dynamics.costly and earned.mean >= task.threshold):
        return False
    as_an_expert = any(not Return(each.mean_return).beats(earned) for each in best)
    return as_an_expert or not (at_home.beats(earned) or earned.beats(at_home))


def _beyond_the_threshold(
    audit: Audit, audited: AuditedPolicy, adapter: Adapter, earned: float
) -> list[Adapter]:
    """The same search, against a threshold that is out of reach."""
    task = audit.problem.task1
    harder = task.replace(threshold=2 * max(task.threshold, earned) - task.floor)
    search = Audit(dataclasses.replace(audit.problem, task1=harder), splices=False)
    search.aligned = []  # they are among the rivals already
    again = AuditedPolicy(
        harder, audited.policy, audited.seed, candidate=audited.candidate, depth=1
    )
    again.offer(adapter, earned)
    search.exhaust([again])
    audit.take_runs(search)
    return [again.adapter] if again.adapter and again.adapter is not adapter else []


def _nearest_of_the_best(
    problem: Prepared, audited: AuditedPolicy, rivals: list[Adapter]
) -> Adapter:
    task, identity = problem.task1, starts.identity(problem)
    scores = task.normalised(_returns(problem, audited, rivals))
    means = np.nan_to_num(scores.mean(1), nan=-np.inf)
    top = means.argmax()
    if identity is None or not np.isfinite(means[top]):
        return rivals[top]
    # Noise may excuse a rival's lower return, but never one below the threshold.
    equal = _may_equal(scores[top], scores) & (means >= min(means[top], 1) - EQUAL)
    nearest = min(np.flatnonzero(equal), key=lambda index: _distance(identity, rivals[index]))
    best, enough = rivals[nearest], means[top] - EQUAL
    for _ in range(ROUNDS):
        nearer = [_between(identity, best, *each) for each in itertools.product(KEPT, KEPT)][:-1]
        nearer.sort(key=lambda each: _distance(identity, each))
        rough = task.normalised(problem.returns1(_wrapped(audited, [best, *nearer]), 1, "rough"))
        # A rough score spares the many episodes for those that are plainly worse.
        hopeful = [*itertools.compress(nearer, _may_equal(rough[0], rough[1:]))]
        means = task.normalised(_returns(problem, audited, hopeful).mean(1))
        equals = [*itertools.compress(hopeful, means >= enough)]
        if not equals or _distance(identity, equals[0]) >= _distance(identity, best):
            break
        best = equals[0]
    return best


def _may_equal(best: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether each row of scores is within the noise of the best, on the same episodes."""
    losses = best - others
    return losses.mean(1) - 2 * losses.std(1) / losses.shape[1] ** 0.5 <= EQUAL


def _between(identity: Adapter, adapter: Adapter, *shares: float) -> Adapter:
    """The encoder and the decoder each keep their share of the way from the identity."""

    def moved(near: Map, far: Map, share: float) -> Map:
        weights = jax.tree.map(
            lambda start, end: start + np.float32(share) * (end - start), near.weights, far.weights
        )
        return far.replace(weights=weights)

    ends = (identity.encoder, identity.decoder), jax.device_get(adapter.confined())
    encoder, decoder = map(moved, *ends, shares)
    return adapter.replace(encoder=encoder, decoder=decoder)


def _distance(identity: Adapter, adapter: Adapter) -> float:
    ends = (jax.tree.leaves(each.parameters[:2]) for each in (identity, adapter))
    return sum(np.square(one - other).sum() for one, other in zip(*ends, strict=True))


def _wrapped(audited: AuditedPolicy, adapters: list[Adapter]) -> list[Wrapped]:
    return [Wrapped(audited.policy, each) for each in adapters]


def _returns(problem: Prepared, audited: AuditedPolicy, adapters: list[Adapter]) -> np.ndarray:
    episodes = problem.screening(problem.task1)
    return problem.returns1(_wrapped(audited, adapters), episodes, "selection")
