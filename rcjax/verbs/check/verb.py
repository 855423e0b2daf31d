"""`rcjax.check`: is this task sound?"""

import dataclasses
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
from rcjax.verbs.check.result import Checkup, Finding, Findings
from rcjax.verbs.check.trial_run import Episodes, TrialRun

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
    root = Seed.of(checked_seed(seed), "check")
    task = make_task(task)
    task = dataclasses.replace(task, name=task.name or "the task")
    try:
        dynamics, params = separate(task)
    except InputError as error:
        message = str(error).removeprefix(f"task {task.name!r}").lstrip(": ")
        return _checkup(task, {"shapes and jit": [("error", message)]})

    found: dict[str, list[Finding]] = {"shapes and jit": []}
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
        from rcjax.verbs.check import physics  # MuJoCo is slow to import

        found |= physics.findings(task, task._scene.model)
    random_return = _returns(task, episodes)[run.random].mean()
    return dataclasses.replace(
        _checkup(task, found),
        steps_per_second=_speed(task, run, again.seconds, root),
        environments=run.count,
        steps=run.steps,
        random_return=float(random_return) if np.isfinite(random_return) else None,
    )


def _checkup(task: Task, found: dict[str, list[Finding]]) -> Checkup:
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
    if repeats:
        return
    if task._step_seconds is None:
        fault = "the same key and actions give different episodes"
        remedy = "draw randomness from `key` with jax.random, and keep what changes in the state"
    else:
        fault = "the same seed and actions give other episodes, so results will not repeat"
        remedy = (
            "call super().reset(seed=seed), draw from self.np_random, and let reset clear all state"
        )
    yield "error", f"{fault}; {remedy}"


def _independence(task: Task, run: TrialRun, episodes: Episodes) -> Findings:
    """The first environment must go as before when its neighbours are copies of it."""
    first = np.zeros(run.count, int)
    if not episodes.equal(run(run.keys[first], run.actions[:, first]), 0):
        remedy = "make the callback treat each row alone, or set vmap_method='sequential'"
        if task._step_seconds is not None:
            remedy = "give each copy its own simulator, and share no variable that a step changes"
        yield "error", f"an environment depends on the others in its batch; {remedy}"


def _influence(task: Task, run: TrialRun, episodes: Episodes) -> Findings:
    has_choice = getattr(task.action_space, "n", None) != 1
    if has_choice and episodes.equal(run(run.keys, run.actions[::-1, ::-1])):
        yield "error", "no action changed an observation or a reward; use `action` in step"
    elif task.horizon > 1 and not episodes.counted[1:].any():
        remedy = "let `terminated` be true only when the task has failed or is done"
        yield "warning", f"every episode ends at its first step; {remedy}"


def _resets(task: Task, episodes: Episodes) -> Findings:
    # A key in the state always differs, whether or not it is used.
    starts = [each for each in episodes.starts if each.dtype != np.uint32]
    if all((each == each[:1]).all() for each in starts):
        # In a small discrete task, one start is common.
        level = "error" if isinstance(task.observation_space, Box) else "warning"
        fault = "every episode has the same start, so a policy can succeed by rote"
        source = "self.np_random" if task._step_seconds else "the `key` of reset"
        yield level, f"{fault}; draw the start from {source}"


def _finiteness(episodes: Episodes) -> Findings:
    for name, values, offset in (
        ("an observation", episodes.observations, 0),
        ("a reward", episodes.rewards, 1),
    ):
        for time, *_ in np.argwhere(~np.isfinite(values))[:1]:
            when = f"step {time + offset}" if time + offset else "the reset"
            remedy = (
                "guard divisions, logarithms and roots, end the episode sooner, or shorten the "
                "physics' time step"
            )
            yield "error", f"{name} is not finite at {when}; {remedy}"


def _confinement(task: Task, episodes: Episodes) -> Findings:
    space, seen = task.observation_space, episodes.observations
    low, high = (space.low, space.high) if isinstance(space, Box) else (space.start, space.last)
    for place in outside(seen, low, high)[:1]:
        entry = f" in entry {', '.join(map(str, place[2:]))}" if space.shape else ""
        fault = f"it observes {seen[*place]:.4g}{entry}, outside observation_space"
        remedy = "widen observation_space (a Box's bounds may be infinite), or clip the observation"
        yield "error", f"{fault}; {remedy}"


def _returns(task: Task, episodes: Episodes) -> np.ndarray:
    lowest = -np.inf if task.reward_floor is None else task.reward_floor
    return np.where(episodes.counted, np.maximum(episodes.rewards, lowest), 0.0).sum(0)


def _floor(task: Task, run: TrialRun, episodes: Episodes) -> Findings:
    returns, rewards = _returns(task, episodes), episodes.rewards[episodes.counted]
    random, whole = returns[run.random].mean(), run.steps == task.horizon
    set_floor = f"set floor to a failure's return; random actions earn {random:,.4g}"
    costs_only = rewards.max() <= 0 and returns.max() < 0
    if task._has_default_floor and (costs_only if task.threshold is None else task.threshold <= 0):
        if whole and task.threshold is not None and random >= task.threshold:
            yield "error", f"random actions earn {random:,.4g}, and so succeed; raise the threshold"
        return  # their return will be the floor
    if not rewards.any():
        remedy = "correct it in step, or add a reward for progress if only success pays"
        yield "warning", f"the reward was 0 in every step; {remedy}"
    elif costs_only and task.floor >= 0:
        # Where some steps are free, a goal that was not reached may well pay.
        level = "error" if rewards.max() < 0 else "warning"
        fault = f"no reward seen is positive, so no return passes floor {task.floor:g}"
        yield level, f"{fault}; {set_floor}"
    elif whole and returns.max() < task.floor - abs(random) / 2:
        fault = f"every return is far below floor {task.floor:g}, and scores 0"
        yield "warning", f"{fault}; {set_floor}"
    if task.threshold is not None and whole:
        if random - task.floor >= TRIVIAL_PROGRESS * (task.threshold - task.floor):
            fault = (
                f"random actions count as success, with {random:,.4g} between floor "
                f"{task.floor:g} and threshold {task.threshold:g}"
            )
            yield "error", f"{fault}; raise one of them"
        elif 0 < rewards.max() * task.horizon < task.threshold * (1 - ROUNDING):
            fault = (
                f"the largest reward seen, {rewards.max():.4g}, in every step would not reach "
                f"threshold {task.threshold:g}"
            )
            yield "warning", f"{fault}; lower the threshold, or leave it out for an expert to set"
