"""Single episodes to look at: their numbers, and a recording where the task can be drawn."""

import dataclasses
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from rcjax.core.networks.coordinates import Coordinates, OneHot
from rcjax.core.networks.policies import Actor
from rcjax.core.networks.wrapped import Wrapped
from rcjax.core.seeds import Seed
from rcjax.core.spaces import Discrete, Space
from rcjax.estimate.experts.profile import TaskProfile
from rcjax.estimate.findings import Estimate
from rcjax.estimate.learning import recording
from rcjax.estimate.learning.plain_loop import Episode as Played
from rcjax.estimate.prepare import Prepared
from rcjax.results.recordings import SERIES, Episode, Recording

MAX_STEPS = 2048
# A series keeps as many of its entries as fit in so many numbers.
MAX_NUMBERS = 2**19
FRAMES_PER_SECOND, MAX_FRAMES = 30, 1000

# One of `recordings.ROLES`, a task, and who acts in it.
Player = tuple[str, TaskProfile, Actor]


def _hardest(problem: Prepared, wrapped: Wrapped) -> list[Player]:
    """The hardest policy in task 2, and with its best adapter in task 1."""
    first, second = problem.first, problem.second
    adapted = first.find_constants()[0].policy if wrapped.adapter is problem.constant else wrapped
    return [("hardest", second, wrapped.policy), ("adapted", first, adapted)]


def record(problem: Prepared, wrapped: Wrapped) -> list[Episode]:
    """Those of a comparison. Each task's expert has its numbers beside the hardest policy's."""
    players = [*zip((2, 1), _hardest(problem, wrapped), strict=True)]
    for number, profile in ((1, problem.first), (2, problem.second)):
        best = profile.known_experts[:1]
        players += [(number, ("expert", profile, expert.policy)) for expert in best]

    episodes = []
    for number, (role, profile, actor) in players:
        [played] = _played(profile, actor, problem.seed("episode"), 1)
        played = played._replace(states=None) if role == "expert" else played
        episode = kept(role, profile.name, played)
        if all(np.isfinite(episode[name]).all() for name in SERIES):
            episodes.append({**episode, "task": number})
    return episodes


def of_hardest(estimates: Iterable[Estimate]) -> list[Episode]:
    """Of the pair with the largest C, among those of two tasks."""
    pairs = [
        (each.complexity.gap, each.problem, each.wrapped)
        for each in estimates
        if each.wrapped and each.complexity and each.problem.first is not each.problem.second
    ]
    if not pairs:
        return []
    _, problem, wrapped = max(pairs, key=itemgetter(0))
    return side_by_side(_hardest(problem, wrapped), problem.seed("episode"))


def side_by_side(players: Sequence[Player], seed: Seed, worst_for: str = "") -> list[Episode]:
    """An episode of each player whose task can be drawn. On one task, they have the same start.

    Of a few starts, it is the one that is `worst_for` the player in that role, if there is one.
    """
    drawn = {role: (profile, actor) for role, profile, actor in players if profile.task._scene}
    starts = recording.WITH_STATES if worst_for in drawn else 1
    played = {role: _played(*each, seed, starts) for role, each in drawn.items()}
    start = np.argmin([each.earned for each in played[worst_for]]) if starts > 1 else 0
    return [kept(role, profile.name, played[role][start]) for role, (profile, _) in drawn.items()]


def kept(role: str, task_name: str, played: Played) -> Episode:
    """As much of an episode as a result keeps."""
    task = played.task
    unknown = np.full(task.action_space.shape, np.nan)
    actions = np.array([unknown if each is None else each for each in (None, *played.actions)])
    episode = {
        "role": role,
        "task_name": task_name,
        "return": played.earned if np.isfinite(played.earned) else None,
        "terminated": played.terminated,
        "names": {
            "observations": _names(task.observation_space, task.observation_names),
            "actions": _names(task.action_space, task.action_names),
        },
        **shown(played.observations, actions[1:], played.rewards, is_whole=played.is_whole),
    }
    drawn = _recording(played, actions)
    return {**episode, "recording": drawn} if drawn else episode


def shown(observations: Any, actions: Any, rewards: Any, *, is_whole: bool) -> dict[str, Any]:
    """`extent` has the entries of a whole observation and action, and 1 if no step is missing."""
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


def watched(profile: TaskProfile, actor: Actor, seed: Seed, starts: int) -> dict[str, Any]:
    """The steps of at least so many episodes, as `recording.record` gives them.

    Short episodes of a cheap task are played by the program that made the survey.
    """
    task, environment, size = profile.task, profile.survey(), {}
    if environment.dynamics.costly or task.horizon > recording.STEPS:
        length = task.horizon if task._scene else min(task.horizon, MAX_STEPS)
        size = {"environments": starts, "steps": length}
    return recording.record([(environment, actor)], seed, explores=False, **size)[0]


def _played(profile: TaskProfile, actor: Actor, seed: Seed, starts: int) -> list[Played]:
    task, environment, batch = profile.task, profile.survey(), watched(profile, actor, seed, starts)
    found = []
    for start in range(starts):
        steps = jax.tree.map(itemgetter((..., start)), batch)
        ends = np.flatnonzero(steps["ended"])
        count = int(ends[0]) + 1 if len(ends) else len(steps["ended"])
        features, rewards = steps["features"][:count], steps["reward"][:count]
        earned = np.maximum(rewards, environment.reward_floor).sum(dtype=float)
        terminated = bool(steps["terminated"][count - 1]) and count < task.horizon
        drew = task._maker and task._scene and task._plainly(recording.start_key(seed, start))
        played = Played(
            earned=float(earned) if np.isfinite(features).all() else np.nan,
            size=float(abs(rewards).sum()),
            observations=[*_elements(environment.observations, features)],
            actions=[*_elements(environment.actions, steps["action"][:count])],
            rewards=rewards.tolist(),
            task=drew or task,
            terminated=terminated,
            is_whole=bool(len(ends)),
            states=steps["states"],
        )
        found.append(played)
    return found


def _recording(played: Played, actions: np.ndarray) -> Recording | None:
    """It ends before a divergence. `actions` has that which led to each state."""
    if (task := played.task)._scene is None or played.states is None:
        return None
    last, seconds = len(played.rewards) - (played.actions[-1] is None), task._scene.seconds
    stride = max(1, round(1 / (FRAMES_PER_SECOND * seconds)), -(-last // MAX_FRAMES))
    steps = np.array([*range(0, last, stride), last])
    with np.errstate(all="ignore"):
        states = jax.tree.map(itemgetter(steps), played.states)
        whole = task._scene.record(task, states, actions[steps], steps)
    if whole is None or not (count := np.isfinite(whole.poses).all((1, 2)).cumprod().sum()):
        return None
    return dataclasses.replace(whole, poses=whole.poses[:count], steps=steps[:count])


def _names(space: Space, names: Sequence[str] | None) -> list[str] | dict[str, str] | None:
    """Of a Box's entries, or of a Discrete's elements under their numbers."""
    if names is None or not isinstance(space, Discrete):
        return [*names] if names else None
    return {str(number): name for number, name in enumerate(names, space.start)}


def _elements(space: Coordinates, features: np.ndarray) -> np.ndarray:
    if isinstance(space, OneHot):
        return space.start + features.argmax(1)
    elements = np.clip(space.colouring @ features.T + space.centre, space.low, space.high)
    return elements.T.reshape(-1, *space.shape)
