"""The strategies that pass gradients through the frozen policy: imitation, and reinforcement."""

import itertools
from collections.abc import Sequence

from rcjax.core.learners.critic import new_critic
from rcjax.core.learners.train_state import Schedule
from rcjax.core.networks.maps import Map
from rcjax.core.networks.policies import Policy
from rcjax.core.networks.wrapped import Adapter, Wrapped
from rcjax.core.seeds import Seed
from rcjax.estimate import starts
from rcjax.estimate.learning.imitation import ImitationCell
from rcjax.estimate.learning.training import Training, TrainingCell
from rcjax.estimate.prepare import Prepared
from rcjax.estimate.search.attempts import NEGLIGIBLE, Attempt, Proposals, Search, pooled

CHECKPOINTS = 4
# An imitation has so many chances to stop early.
CHANCES = 15


def imitate(
    search: Search, problem: Prepared, depth: int, restarts: range, attempts: Sequence[Attempt]
) -> Proposals:
    """Adapters that make each frozen policy act like an expert of task 1."""
    if not problem.first.train_experts().ranked:
        return [[] for _ in attempts]
    lessons = []
    for attempt, restart in itertools.product(attempts, restarts):
        seed = attempt.seed.child("imitation", depth, restart)
        start = starts.restart(problem, seed)
        if problem.effort.warm_start and restart == 0:
            start = _best_start(problem, attempt) or start
        expert = teacher(problem, attempt.policy, restart + depth - 1)
        lessons.append((Wrapped(attempt.policy, start), expert, seed))
    return pooled(taught(search, problem, depth, lessons), len(attempts))


def taught(
    search: Search, problem: Prepared, depth: int, lessons: list[tuple[Wrapped, Policy, Seed]]
) -> Proposals:
    """The adapter that each student learns from its teacher; none if it diverged."""
    imitation, iterations = problem.effort.imitation, problem.effort.imitation_iterations * depth
    rate = Schedule.decaying(imitation.learning_rate, iterations)
    cells = [ImitationCell(problem.task1, x, expert, rate, seed) for x, expert, seed in lessons]
    chunks = CHANCES if problem.task1.dynamics.costly else 1
    reports = search.train(imitation, cells, iterations, "Imitating", chunks, may_stop=True)
    runs = zip(cells, reports, strict=True)
    return [[*map(cell.student.adapter.with_parameters, run[-1:])] for cell, run in runs]


def teacher(problem: Prepared, pupil: Policy, turn: int) -> Policy:
    """Task 1's best experts take turns. Those with few actions suit a π₂ that has few."""
    groups = [problem.first.train_experts().ranked]
    # Most policies yield at their first turn, so those with few actions are seldom trained.
    # Nor would they help where the lack of memory already stops those with all actions.
    hindered = problem.lacks_memory and groups[0][0].mean_return < problem.task1.threshold
    if turn and not ((problem.effort.warm_start or hindered) and pupil.mask.all()):
        groups.append(problem.first.train_restricted(problem.task1).ranked)
    experts = [*filter(None, itertools.chain(*itertools.zip_longest(*groups)))]
    normalised = [min(problem.task1.normalised(each.mean_return), 1) for each in experts]
    nearly_best = max(normalised) - 2 * NEGLIGIBLE
    teachers = [e.policy for e, p in zip(experts, normalised, strict=True) if p >= nearly_best]
    return teachers[turn % len(teachers)]


def _best_start(problem: Prepared, attempt: Attempt) -> Adapter | None:
    """The constant adapter passes no gradient on, so the identity stands in for it."""
    best = None if attempt.adapter is problem.constant else starts.lifted(problem, attempt.adapter)
    start = best or starts.identity(problem)
    return start and starts.as_steady_as(attempt.policy, start)


def refine(
    search: Search, problem: Prepared, warm: Sequence[tuple[Attempt, list]], depth: int
) -> Proposals:
    """Reinforcement learning on the true return. Each attempt has adapters to start from."""
    effort, experts, cells = problem.effort, problem.first.train_experts().ranked, []
    learner, count = effort.audit_learner, effort.refinements
    iterations = effort.refinement_iterations * (depth - 1)
    rate = Schedule.decaying(learner.learning_rate, iterations)
    # Half start cold, if that can be afforded: the best adapter need not resemble a teacher.
    runs = range(count if effort.warm_start else 2 * count)
    for (attempt, adapters), index in itertools.product(warm, runs):
        seed = attempt.seed.child("refinement", depth, index)
        own = [*filter(None, (starts.lifted(problem, each) for each in adapters))][:count]
        cold = starts.restart(problem, seed)
        start = own[index].replace(log_std=cold.log_std - 1) if index < len(own) else cold
        actor = Wrapped(attempt.policy, start)
        critic = new_critic(problem.first.effort.hidden, problem.task1, seed, actor.memory_size)
        if effort.warm_start and experts and isinstance(experts[0].critic, Map):
            critic = critic if experts[0].policy.memory_size else experts[0].critic
        cells.append(TrainingCell(problem.task1, actor, critic, rate, seed))
    reports = search.train(
        Training(learner), cells, iterations, "Refining", CHECKPOINTS, may_stop=True
    )
    learnt = [
        [cell.actor.adapter.with_parameters(report.parameters) for report in run]
        for cell, run in zip(cells, reports, strict=True)
    ]
    return pooled(learnt, len(warm))
