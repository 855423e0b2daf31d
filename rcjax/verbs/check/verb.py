"""`rcjax.check`: is this task sound?"""

import dataclasses
from collections.abc import Iterator
from time import perf_counter

import numpy as np

from rcjax._errors import InputError, TaskFault, checked_seed, summarise
from rcjax.core import backend
from rcjax.core.dynamics import separate
from rcjax.core.environment import Environment
from rcjax.core.networks.function_spaces import Perceptron
from rcjax.core.networks.policies import new_policy
from rcjax.core.seeds import Seed
from rcjax.core.spaces import Box
from rcjax.core.task import Task
from rcjax.estimate.learning.recording import record
from rcjax.estimate.learning.survey import ROUNDING, outside
from rcjax.tasks.names import make_task
from rcjax.verbs.check.result import Checkup
from rcjax.verbs.check.trial_run import Episodes, TrialRun

# (level, message)
Findings = Iterator[tuple[str, str]]
# Random actions that get this far from the floor to the threshold make any policy admissible.
TRIVIAL_PROGRESS = 0.99
TIMED_STEPS = 256


def check(task: str | Task, *, seed: int = 0) -> Checkup:
    """Check a task for common mistakes, and say how to fix each one.

    The task is played with random and constant actions, and nothing is trained.

    Example:
        >>> rcjax.check("cartpole-up").passed
        True

    Raises:
        ValueError: if the task cannot be built at all.
    """
    root, task = Seed.of(checked_seed(seed), "check"), make_task(task)
    task = dataclasses.replace(task, name=task.name or "the task")
    try:
        dynamics, params = separate(task)
    except InputError as error:
        message = str(error).removeprefix(f"task {task.name!r}").lstrip(": ")
        return _checkup(task, {"shapes and jit": [("error", message)]})

    found: dict[str, list[tuple[str, str]]] = {"shapes and jit": []}
    with backend.numerics():
        try:
            run = TrialRun(dynamics, params, task.action_space, root)
            episodes, again = run(run.keys, run.actions), run(run.keys, run.actions)
        except TaskFault as fault:
            return _checkup(task, {**found, "steps": [("error", str(fault))]})
        except Exception as error:
            message = (
                f"a batch fails ({summarise(error)}); write the functions for one environment, "
                "in operations that jax.vmap supports"
            )
            return _checkup(task, {**found, "vmap": [("error", message)]})
        same_trace = separate(dynamics.source)[0].fingerprint == dynamics.fingerprint
        found["purity"] = [*_purity(task, same_trace and episodes.equal(again))]
        if not found["purity"]:
            found["vmap"] = [*_independence(task, run, episodes)]
            found["actions"] = [*_influence(task, run, episodes)]
    found["resets"] = [*_resets(task, episodes)]
    found["finite values"] = [*_finiteness(episodes)]
    found["observation space"] = [*_confinement(task, episodes)]
    if not found["finite values"]:
        found["floor"] = [*_floor(task, run, episodes)]
    if task._scene and task._scene.model:
        from rcjax.verbs.check import physics as check_physics  # MuJoCo is slow to import

        found |= check_physics.findings(task, task._scene.model)
    random_return = _returns(task, episodes)[run.random].mean()
    return dataclasses.replace(
        _checkup(task, found),
        steps_per_second=_speed(task, run, again.seconds, root),
        environments=run.count,
        steps=run.steps,
        random_return=float(random_return) if np.isfinite(random_return) else None,
    )


def _checkup(task: Task, found: dict[str, list[tuple[str, str]]]) -> Checkup:
    findings = [
        {"check": name, "level": level, "message": message}
        for name, each in found.items()
        for level, message in each
    ]
    passed = all(each["level"] != "error" for each in findings)
    return Checkup(task=str(task.name), passed=passed, findings=findings, checks=[*found])


def _speed(task: Task, run: TrialRun, seconds: float, seed: Seed) -> int:
    """A Gymnasium environment rests once it has ended, so its timed episodes restart."""
    if task._step_seconds is None:
        return round(run.steps * run.count / seconds)
    environment = Environment.of(task)
    policy = new_policy(Perceptron(()), environment.observations, environment.actions, seed)
    for _ in ("compiling", "timing"):
        began = perf_counter()
        steps = record([(environment, policy)], seed, explores=True, steps=TIMED_STEPS)
    return round(steps[0]["reward"].size / (perf_counter() - began))


def _purity(task: Task, repeats: bool) -> Findings:
    if not repeats and task._step_seconds is not None:
        yield (
            "error",
            (
                "the same seed and actions give other episodes, so results will not repeat; call "
                "super().reset(seed=seed), draw from self.np_random, and let reset clear all state"
            ),
        )
    elif not repeats:
        yield (
            "error",
            (
                "the same key and actions give different episodes; draw randomness from `key` with "
                "jax.random, and keep whatever changes in the state"
            ),
        )


def _independence(task: Task, run: TrialRun, episodes: Episodes) -> Findings:
    """The first environment must go as before when its neighbours are copies of it."""
    first = np.zeros(run.count, int)
    if not episodes.equal(run(run.keys[first], run.actions[:, first]), 0):
        cure = "make the callback treat each row alone, or set vmap_method='sequential'"
        if task._step_seconds is not None:
            cure = "give each copy its own simulator, and share no variable that a step changes"
        yield "error", f"an environment depends on the others in its batch; {cure}"


def _influence(task: Task, run: TrialRun, episodes: Episodes) -> Findings:
    if getattr(task.action_space, "n", None) != 1 and episodes.equal(
        run(run.keys, run.actions[::-1, ::-1])
    ):
        yield "error", "no action changed an observation or a reward; use `action` in step"
    elif task.horizon > 1 and not episodes.counted[1:].any():
        yield "warning", "every episode ends at its first step; check `terminated`"


def _resets(task: Task, episodes: Episodes) -> Findings:
    # A key in the state always differs, whether or not it is used.
    starts = [each for each in episodes.starts if each.dtype != np.uint32]
    if all((each == each[:1]).all() for each in starts):
        # In a small discrete task, one start is common.
        yield (
            "error" if isinstance(task.observation_space, Box) else "warning",
            (
                "every episode has the same start, so a policy can succeed by rote; draw the start "
                f"from {'self.np_random' if task._step_seconds else 'the `key` of reset'}"
            ),
        )


def _finiteness(episodes: Episodes) -> Findings:
    for name, values, offset in (
        ("an observation", episodes.observations, 0),
        ("a reward", episodes.rewards, 1),
    ):
        for time, *_ in np.argwhere(~np.isfinite(values))[:1]:
            when = f"step {time + offset}" if time + offset else "the reset"
            yield (
                "error",
                (
                    f"{name} is not finite at {when}; guard divisions, logarithms and roots, end "
                    "the episode sooner, or shorten the physics' time step"
                ),
            )


def _confinement(task: Task, episodes: Episodes) -> Findings:
    space, seen = task.observation_space, episodes.observations
    low, high = (space.low, space.high) if isinstance(space, Box) else (space.start, space.last)
    for place in outside(seen, low, high)[:1]:
        entry = f" in entry {', '.join(map(str, place[2:]))}" if space.shape else ""
        yield (
            "error",
            (
                f"it observes {seen[*place]:.4g}{entry}, outside observation_space; widen the "
                "space (a Box's bounds may be infinite), or clip the observation"
            ),
        )


def _returns(task: Task, episodes: Episodes) -> np.ndarray:
    raised = np.maximum(
        episodes.rewards, -np.inf if task.reward_floor is None else task.reward_floor
    )
    return np.where(episodes.counted, raised, 0.0).sum(0)


def _floor(task: Task, run: TrialRun, episodes: Episodes) -> Findings:
    returns, rewards = _returns(task, episodes), episodes.rewards[episodes.counted]
    random, whole = returns[run.random].mean(), run.steps == task.horizon
    remedy = f"set floor to a failure's return; random actions earn {random:,.4g}"
    costs_only = rewards.max() <= 0 and returns.max() < 0
    if task._has_default_floor and (costs_only if task.threshold is None else task.threshold <= 0):
        if whole and task.threshold is not None and random >= task.threshold:
            yield "error", f"random actions earn {random:,.4g}, and so succeed; raise the threshold"
        return  # their return will be the floor
    if not rewards.any():
        yield "warning", "no reward was seen; if it is not that rare, check it"
    elif costs_only and task.floor >= 0:
        # Where some steps are free, a goal that was not reached may well pay.
        level = "error" if rewards.max() < 0 else "warning"
        yield (
            level,
            f"no reward seen is positive, so no return passes floor {task.floor:g}; {remedy}",
        )
    elif whole and returns.max() < task.floor - abs(random) / 2:
        yield "warning", f"every return is far below floor {task.floor:g}, and scores 0; {remedy}"
    if task.threshold is not None and whole:
        if random - task.floor >= TRIVIAL_PROGRESS * (task.threshold - task.floor):
            yield (
                "error",
                (
                    f"random actions count as success, with {random:,.4g} between floor "
                    f"{task.floor:g} and threshold {task.threshold:g}; raise one of them"
                ),
            )
        elif 0 < rewards.max() * task.horizon < task.threshold * (1 - ROUNDING):
            yield (
                "warning",
                (
                    f"the largest reward seen, {rewards.max():.4g}, in every step would not reach "
                    f"threshold {task.threshold:g}; lower it, or leave it to an expert"
                ),
            )
