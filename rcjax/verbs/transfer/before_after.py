"""The policy on its source, and on the target before and after its repair."""

from typing import Any

from rcjax.core.environment import Environment
from rcjax.core.networks.policies import Policy
from rcjax.core.networks.wrapped import Wrapped, unadapted
from rcjax.estimate import replays, starts, summary
from rcjax.estimate.learning import evaluation
from rcjax.estimate.prepare import Prepared

# The most that the metrics are averaged over, counted as in `evaluation.episode_count`.
EPISODES = 256


def before_after(problem: Prepared, policy: Policy, wrapped: Wrapped | None) -> dict[str, Any]:
    """The fields of a `Transfer` that have its metrics and its recorded episodes."""
    target, source, seed = problem.first, problem.second, problem.seed("before and after")
    actors = {"source": policy, "unadapted": _as_it_is(problem, policy), "repaired": wrapped}
    players = [
        (role, source if role == "source" else target, actor)
        for role, actor in actors.items()
        if actor is not None
    ]
    metrics: dict[str, dict[str, float | None]] = {}
    measured = [(role, profile.survey(), actor) for role, profile, actor in players]
    if wrapped and (home := _back_home(problem, wrapped)):
        measured.append(("repaired_on_source", home, wrapped))
    counts, returns = {}, {}
    for role, task, actor in measured:
        rows = evaluation.measures(task, actor, min(EPISODES, problem.episodes(task)), seed)
        counts[role], returns[role] = rows.shape[1], summary.known(rows[0].mean())
        for name, mean in evaluation.mean_metrics(task, rows).items():
            metrics.setdefault(name, {})[role] = mean
    episodes = replays.side_by_side(players, seed, worst_for="unadapted")
    return {
        "adapted_source_return": returns.get("repaired_on_source"),
        "metrics": metrics,
        "metric_episodes": counts,
        "_episodes": episodes,
    }


def _back_home(problem: Prepared, wrapped: Wrapped) -> Environment | None:
    """The source in the adapter's units, if its observation and action spaces are the target's."""
    source, target, adapter = problem.second, problem.first, wrapped.adapter
    spaces = [(each.task.observation_space, each.task.action_space) for each in (source, target)]
    if not adapter.trainable or spaces[0] != spaces[1]:
        return None
    ends = {"observations": adapter.encoder.source, "actions": adapter.decoder.target}
    return source.survey().replace(**ends)


def _as_it_is(problem: Prepared, policy: Policy) -> Wrapped | None:
    """None if it does not fit the target. In H and G, it shares the repaired policy's programs."""
    if not problem.has_equal_shapes:
        return None
    if identity := starts.identity(problem):
        return Wrapped(policy, identity)
    return unadapted(policy, problem.task1.observations, problem.task1.actions)
