"""`rcjax.legged_task`: a robot that is told to walk, from its contract and its MuJoCo model."""

import dataclasses
import functools
import math
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import mujoco
import numpy as np

from rcjax._errors import InputError, finite_number
from rcjax.core.dynamics import frozen
from rcjax.core.task import Task
from rcjax.tasks.legged import contract as contracts
from rcjax.tasks.legged.robot import Robot
from rcjax.tasks.legged.senses import Senses
from rcjax.tasks.legged.walking import Walking
from rcjax.tasks.robots.model import State

EPISODE_SECONDS = 10
# Below this size of a command, some robots' programs stop the clock.
STANDSTILL = 0.1


def legged_task(
    contract: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | mujoco.MjModel | mujoco.MjSpec | None = None,
    forward: float | None = None,
    sideways: float | None = None,
    turn: float | None = None,
    horizon: int | None = None,
    physics: str | None = None,
    joints: str | Sequence[str] | None = None,
    period: float | None = None,
    clock_stops: bool | None = None,
    terms: Mapping[str, Callable[[State], Any]] | None = None,
    terminated: Callable[[State], Any] | None = None,
) -> Task:
    """Make the task of following a velocity command, from a legged robot's deployment file.

    Each step's reward is at most 1, and a fall ends the episode. The metrics are `speed`,
    `tracking_error`, `heading_drift`, `power` and `torque_chatter`. On the command line, such a
    task is named `deploy.yaml,model=scene.xml`.

    Example:
        >>> folder = Path(rcjax.__file__).parent / "examples" / "quadruped"
        >>> task = rcjax.legged_task(folder / "deploy.yaml", model=folder / "scene.xml", turn=0.2)
        >>> task.horizon, task.action_names[0]
        (500, 'front_left_hip')

    Args:
        contract: the file that says what the policy observes and what its actions mean. It is the
            `deploy.yaml` of unitree_rl_lab or unitree_rl_mjlab, or a configuration of
            unitree_rl_gym's `deploy_mujoco`.
        model: the MuJoCo model of the robot and its ground, as `mjcf_task` takes it.
        forward: the commanded forward speed, in m/s. The default is the contract's `cmd_init`, or
            else 0.5.
        sideways: the commanded speed to the left, in m/s.
        turn: the commanded rate of turning left, in rad/s.
        horizon: the most steps in an episode. By default an episode lasts 10 s.
        physics: the physics engine, as in `mjcf_task`.
        joints: the names of the joints in the robot's order, as a list or joined by `+`. The
            default is the order of the model's actuators.
        period: the period of unitree_rl_gym's gait clock, in seconds. The default is 0.8, as in its
            script.
        clock_stops: whether the observation term `gait_phase` reads 0 under a command below 0.1.
        terms: a function `state -> array` for each observation term of the contract that rcjax does
            not know.
        terminated: a function `state -> bool` that takes the place of rcjax's test for a fall.
    """
    stated, terms = contracts.read(contract, period), {} if terms is None else terms
    if model is None:
        raise InputError("a contract needs its robot; add the MJCF file, as in ,model=scene.xml")
    if not isinstance(terms, Mapping):
        raise InputError("terms maps the names of the contract's terms to functions of the state")
    command = _command(stated, forward=forward, sideways=sideways, turn=turn)
    robot = Robot.of(model, stated, joints)
    senses = Senses.of(stated, robot, terms)
    params = _told(command, senses.sizes.keys() - terms.keys(), clock_stops)
    if horizon is None:
        horizon = math.ceil(round(EPISODE_SECONDS / stated.seconds, 6))
    walking = Walking(stated, robot, senses, terminated)
    return walking.task(params, physics, horizon=horizon, _terms=senses.sizes)


def from_file(path: os.PathLike[str]) -> Callable[..., Task]:
    """`legged_task` for that contract, with its own command as the default that a name shows.

    A range of commands builds the robot once, since they are only numbers in its params.
    """
    stated, built = contracts.read(path), {}
    defaults: dict[str, Any] = stated.command

    @functools.wraps(functools.partial(legged_task, path, **defaults))
    def make(**options: Any) -> Task:
        given = {name: options.pop(name, None) for name in stated.command}
        if (key := repr(options)) not in built:
            built[key] = frozen(legged_task(path, **given, **options))
        task = built[key]
        params = _told(_command(stated, **given), task._terms or (), options.get("clock_stops"))
        return dataclasses.replace(task, params=task.params | params)

    return make


def _command(contract: contracts.Contract, **given: float | None) -> np.ndarray:
    command = contract.command | {
        name: finite_number(name, value) for name, value in given.items() if value is not None
    }
    for name, (low, high) in contract.ranges.items():
        if not low <= command[name] <= high:
            raise InputError(
                f"{name}={command[name]:g} is outside the contract's range of {low:g} to {high:g}, "
                "beyond which the robot's program gives no command; widen that range to try it"
            )
    return np.array([*command.values()])


def _told(command: np.ndarray, terms: Collection[str], clock_stops: Any) -> dict[str, Any]:
    """The params of that command, for a robot that senses these `terms`."""
    may_stop = "gait_phase" in terms and np.linalg.norm(command) < STANDSTILL
    if may_stop and not isinstance(clock_stops, bool):
        raise InputError(
            f"under a command below {STANDSTILL}, gait_phase reads 0 in some programs and runs on "
            "in others; say which with clock_stops=true or clock_stops=false"
        )
    return {"command": command, "clock_runs": not (may_stop and clock_stops)}
