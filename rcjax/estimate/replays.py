"""One episode of the hardest policy in each task, beside the expert's, to look at."""

from operator import itemgetter
from typing import Any

import jax
import numpy as np

from rcjax.core.networks.coordinates import Coordinates, OneHot
from rcjax.core.networks.policies import Actor
from rcjax.core.networks.wrapped import Wrapped
from rcjax.core.seeds import Seed
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.learning import recording
from rcjax.estimate.prepare import Prepared
from rcjax.results.recordings import Recording

MAX_STEPS = 2048
# A series keeps as many of its entries as fit in so many numbers.
MAX_NUMBERS = 2**19


def record(problem: Prepared, wrapped: Wrapped) -> tuple[list[dict[str, Any]], list[Recording]]:
    """The episodes as numbers; and for tasks that have a scene, the hardest policy's as replays."""
    first, second = problem.first, problem.second
    adapted = first.find_constants()[0].policy if wrapped.adapter is problem.constant else wrapped
    actors: list[tuple[str, int, TaskProfile, Actor]] = [
        ("hardest", 2, second, wrapped.policy),
        ("adapted", 1, first, adapted),
    ]
    for number, profile in ((1, first), (2, second)):
        best = profile.experts.ranked[:1] if profile.experts else []
        actors += [("expert", number, profile, expert.policy) for expert in best]

    episodes, replays = [], []
    for role, number, profile, actor in actors:
        steps, task = episode(profile, actor, problem.seed("episode")), profile.survey()
        seen = _elements(task.observations, steps["features"])
        actions = _elements(task.actions, steps["action"])
        numbers = shown(seen, actions, steps["reward"], is_whole=steps["ended"].any())
        if all(np.isfinite(each).all() for each in numbers.values()):
            episodes.append({"role": role, "task": number, **numbers})
        if profile.task._scene and role != "expert":
            replays.append(profile.task._scene.replay(role, steps["states"]))
    return episodes, [*filter(None, replays)]


def episode(profile: TaskProfile, actor: Actor, seed: Seed) -> dict[str, Any]:
    """Its steps, with time first. A short one is played by the program that made the survey."""
    task, size = profile.survey(), {}
    horizon, has_scene = task.dynamics.horizon, bool(profile.task._scene)
    if has_scene or task.dynamics.costly or horizon > recording.STEPS:
        size = {"environments": 1, "steps": horizon if has_scene else min(horizon, MAX_STEPS)}
    [steps] = recording.record([(task, actor)], seed, explores=False, keep_states=has_scene, **size)
    ends = np.flatnonzero(steps["ended"][:, 0])
    return jax.tree.map(itemgetter((slice(ends[0] + 1 if len(ends) else None), ..., 0)), steps)


def shown(observations: Any, actions: Any, rewards: Any, *, is_whole: bool) -> dict[str, Any]:
    """As much of an episode as a result keeps.

    `extent` has the entries of a whole observation and action, and 1 if no step is missing.
    """
    steps = min(len(rewards), MAX_STEPS)
    seen, acted = (
        np.array(each[:steps], np.float32).reshape(steps, -1) for each in (observations, actions)
    )
    return {
        "observations": seen[:, : MAX_NUMBERS // steps],
        "actions": acted[:, : MAX_NUMBERS // steps],
        "rewards": np.array(rewards[:steps], np.float32),
        "extent": [seen.shape[1], acted.shape[1], int(is_whole and steps == len(rewards))],
    }


def _elements(space: Coordinates, features: np.ndarray) -> np.ndarray:
    if isinstance(space, OneHot):
        return space.start + features.argmax(1, keepdims=True)
    elements = np.clip(space.colouring @ features.T + space.centre, space.low, space.high)
    return elements.T
