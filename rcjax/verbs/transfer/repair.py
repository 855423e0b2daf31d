"""The direct repair: a gain and an offset for each entry, found by evolution on the return alone.

It needs no expert and no gradient, and there are so few numbers that a few hundred episodes do.
"""

import dataclasses
import itertools
from collections.abc import Iterator

import jax
import numpy as np
from flax import struct

from rcjax.core.environment import Environment
from rcjax.core.episodes import play
from rcjax.core.networks.coordinates import Standardised
from rcjax.core.networks.function_spaces import Diagonal, Identity
from rcjax.core.networks.maps import Map
from rcjax.core.networks.wrapped import Adapter, Wrapped
from rcjax.core.seeds import Seed
from rcjax.engine import progress, stages
from rcjax.estimate import replays, starts
from rcjax.estimate.audit.adapters import Audit, AuditedPolicy
from rcjax.estimate.experts.scales import Return
from rcjax.estimate.learning import evaluation
from rcjax.estimate.learning.evolution import Population
from rcjax.estimate.learning.recording import WITH_STATES
from rcjax.estimate.prepare import Prepared
from rcjax.estimate.problem import Problem
from rcjax.estimate.search import observer
from rcjax.estimate.search.attempts import FINALISTS
from rcjax.estimate.smallest import AFFINE
from rcjax.verbs.transfer import variant

# The length of a change in the first generation and at most, in standard deviations of what the
# policy sees and does.
FIRST_SPREAD, MAX_SPREAD = 0.7, 1.5
# The changes grow if more than this share of them do no harm, and else they shrink.
HARMLESS, ADAPTATION = 0.2, 0.6
# Once the changes are this short, a costly task goes on from the actions to the observations.
STALLED = 0.3
# A generation's episodes are played in so many cells, which may each have a core.
CELLS = 2
# A repair is finished once its score exceeds 1 by so many standard errors.
SURE = 2.0
# An entry that varies by less than this share of its unit is taken to be constant.
STILL = 1e-4


class _Generation(struct.PyTreeNode):
    """The actor has an adapter for each episode. Each run of `members` meets the same chance."""

    environment: Environment
    actor: Wrapped
    seed: Seed
    members: int = struct.field(pytree_node=False)
    trials: int = struct.field(pytree_node=False)


def fits(problem: Problem) -> bool:
    """Whether one of H and G is `diagonal`, and the other is too or changes nothing."""
    spaces = {type(problem.encoder), type(problem.decoder)}
    return Diagonal in spaces and spaces <= {Diagonal, Identity}


def repair(
    audit: Audit, own: AuditedPolicy, baseline: AuditedPolicy, at_home: Return, *, is_direct: bool
) -> None:
    """It `is_direct` if the target is a variant. The baseline gets as long a search as `own`.

    The policy earns `at_home` on its source.
    """
    if own.closed:
        return
    problem, start = audit.problem, starts.identity(audit.problem)
    assert start is not None
    same_sensors = is_direct and variant.has_same_sensors(problem.first, problem.second)
    if not same_sensors:
        fitted = [_diagonal_of(each, start) for each in _fitted(problem, own, is_direct=is_direct)]
        audit.try_all(fitted, [own, baseline])
        if own.closed and (problem.task1.dynamics.costly or _is_as_at_home(problem, own, at_home)):
            return
    axes = _axes(problem, own, start)
    # The actions are few, and often enough where the sensors are as they were.
    motors = axes[:, sum(map(np.size, jax.tree.leaves(start.encoder.weights))) :]
    searches = [motors, axes] if same_sensors and 0 < motors.size < axes.size else [axes]
    # A fit that only just succeeds may be the mirror image of a plainer and better adapter.
    [searched] = audit.unexamined([own.candidate]) if own.closed else [own]
    needed = _search(audit, searched, searches, len(searches) * problem.effort.repair_generations)
    if searched.mean_return > own.mean_return:
        own.adapter, own.gap, own.mean_return = searched.adapter, searched.gap, searched.mean_return
    if not baseline.closed:
        _search(audit, baseline, searches, needed)


def _is_as_at_home(problem: Prepared, audited: AuditedPolicy, at_home: Return) -> bool:
    """Whether the adapted policy earns about as much as the policy does on its source."""
    slack = problem.margin * (problem.task1.threshold - problem.task1.floor)
    return not at_home.beats(Return(audited.mean_return + slack))


def _search(audit: Audit, audited: AuditedPolicy, searches: list[np.ndarray], most: int) -> int:
    """Along each set of directions in turn. Gives the generations that it took, `most` at most."""
    problem = audit.problem
    path: list[Adapter] = []
    task, start = problem.task1, starts.lifted(problem, audited.adapter) or starts.identity(problem)
    assert start is not None
    # Where steps are cheap, a search goes on to as high a return as it can find.
    is_costly, origin = task.dynamics.costly, audited.candidate.origin
    for turn, directions in enumerate(searches):
        progress.announce(f"Tuning {directions.shape[1]} gains and offsets for the {origin} policy")
        audit.runs += 1
        evolution = _evolution(problem, Wrapped(audited.policy, start), directions, turn)
        count = min(problem.effort.repair_generations, most - len(path))
        for adapter, earned, spread in itertools.islice(evolution, count):
            path.append(adapter)
            if is_costly and earned >= task.threshold and _is_finished(problem, audited, adapter):
                return len(path)
            if is_costly and spread < STALLED and directions is not searches[-1]:
                break
        else:
            audit.try_all(path[::-1][:FINALISTS], [audited])
            if audited.closed or len(path) == most:
                break
        start = path[-1]
    return len(path)


def _evolution(
    problem: Prepared, start: Wrapped, directions: np.ndarray, turn: int
) -> Iterator[tuple[Adapter, float, float]]:
    """For each generation: the adapter that it leads to, its centre's return, and the spread."""
    task, seed, size = problem.task1, problem.seed("repair", turn), directions.shape[1]
    population, generator = Population(np.zeros(size), np.zeros((size, 0))), seed.generator()
    spread, pairs = FIRST_SPREAD, problem.effort.repair_population // 2
    trials = max(1, evaluation.episode_count(task, problem.effort.trials))

    def adapter(steps: np.ndarray) -> Adapter:
        change = (start.adapter.change() + (directions @ steps).T).T
        return start.adapter.with_change(change.astype(np.float32))

    for generation in itertools.count():
        noise = generator.normal(size=(size, pairs)) / size**0.5
        members = np.column_stack([population.mean, population.members(noise, spread)])
        actor = start.replace(adapter=adapter(np.tile(members, trials)))
        cells = [
            _Generation(task, actor, seed.child(generation, part), members.shape[1], trials)
            for part in range(CELLS)
        ]
        earned = np.mean(stages.apply(_mean_returns, cells, label="Repairing"), 0)
        population = population.after(members[:, 1:], earned[1:])
        harmless = np.mean(earned[1:] >= earned[0])
        spread = min(spread * np.exp(ADAPTATION * (harmless - HARMLESS)), MAX_SPREAD)
        yield adapter(population.mean), earned[0], spread


def _mean_returns(cell: _Generation) -> jax.Array:
    count = cell.members * cell.trials
    returns = play(cell.environment, cell.actor, cell.seed.key(), count, cell.members)
    return returns.reshape(cell.trials, cell.members).mean(0)


def _is_finished(problem: Prepared, audited: AuditedPolicy, adapter: Adapter) -> bool:
    """If it is, the adapter is kept."""
    task, seed = problem.task1, problem.seed("task 1", "selection")
    actors, episodes = [Wrapped(audited.policy, adapter)], problem.screening(task)
    [returns] = evaluation.returns_against(task, actors, 1.0, episodes, seed, stop_above=False)
    scores = task.normalised(returns)
    if is_finished := scores.mean() - SURE * scores.std() / len(scores) ** 0.5 >= 1:
        audited.offer(adapter, returns.mean())
    return bool(is_finished)


def _axes(problem: Prepared, audited: AuditedPolicy, start: Adapter) -> np.ndarray:
    """Changes of the weights, as columns, that each move one entry by about its usual spread.

    A Box may be far wider than what the policy uses, so the policy is watched on its source.
    """
    # As many episodes as a report shows, so that both share a program.
    steps = replays.watched(problem.second, audited.policy, problem.seed("repair"), WITH_STATES)
    ends = (
        (start.encoder, problem.task2.observations, steps["features"]),
        (start.decoder, problem.task2.actions, steps["action"]),
    )
    blocks = [
        block
        for each, space, features in ends
        if each.trainable and isinstance(space, Standardised)
        for block in _entry_axes(each, space, np.hstack(features))
    ]
    from scipy.linalg import block_diag  # slow to import

    return block_diag(*blocks)


def _entry_axes(network: Map, space: Standardised, features: np.ndarray) -> list[np.ndarray]:
    """For each entry, a gain about the mean of its values and an offset."""
    elements = np.clip(space.colouring @ features + space.centre, space.low, space.high)
    elements = elements[:, np.isfinite(elements).all(0)]
    target = network.target
    assert isinstance(target, Standardised)
    units = (elements - target.centre) / target.spread
    spreads = np.where(units.std(1) > STILL, units.std(1), 1.0)
    return [np.array([[1, 0], [-m, s]]) for m, s in zip(units.mean(1), spreads, strict=True)]


def _fitted(problem: Prepared, audited: AuditedPolicy, *, is_direct: bool) -> list[Adapter]:
    """The affine adapters that need no reward. They can undo a bias or a reversed sign."""
    affine = dataclasses.replace(problem, encoder=AFFINE, decoder=AFFINE)
    found = observer.fitted(affine, [audited.policy])
    return [*filter(None, [found]), *([] if is_direct else starts.aligned(affine))]


def _diagonal_of(affine: Adapter, start: Adapter) -> Adapter:
    """It agrees with `affine` at the centre of its inputs."""

    def diagonal(full: Map, blank: Map) -> Map:
        if not (blank.trainable and (own_units := full.own_units())):
            return blank
        assert isinstance(full.source, Standardised)
        matrix, offset = own_units
        gains = np.diag(matrix.diagonal())
        shift = (matrix - gains) @ full.source.centre[:, 0]
        return blank.in_own_units(gains, offset + shift) or blank

    encoder = diagonal(affine.encoder, start.encoder)
    return start.replace(encoder=encoder, decoder=diagonal(affine.decoder, start.decoder))
