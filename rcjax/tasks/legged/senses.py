"""A contract's observation: its terms, clipped and scaled, each with its history."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError
from rcjax.tasks.legged import files
from rcjax.tasks.legged.contract import COMMANDS, Contract, entries
from rcjax.tasks.legged.robot import Robot
from rcjax.tasks.robots.algebra import matvec
from rcjax.tasks.robots.conditions import tilted
from rcjax.tasks.robots.mjcf import tried
from rcjax.tasks.robots.model import State

XYZ = "x", "y", "z"


class _Sense(NamedTuple):
    """`read` takes the state and the task's params."""

    read: Callable[[State, Any], Any]
    parts: Any


@dataclasses.dataclass(frozen=True, eq=False)
class Senses:
    """A *frame* has the present value of every term. A past has frames as rows, oldest first.

    Attributes:
        picks: where each entry of the observation lies in the flattened past.
        sizes: the size of each term with its history.
    """

    terms: list[Callable[[State, Any], jax.Array]]
    frames: int
    picks: np.ndarray
    names: list[str]
    sizes: dict[str, int]

    @classmethod
    def of(cls, contract: Contract, robot: Robot, given: Mapping[str, Callable]) -> Self:
        terms, options = contract.observations.model_extra or {}, contract.observations
        if not terms:
            raise InputError("the contract's observations have no term")
        if unused := given.keys() - terms.keys():
            raise InputError(f"the contract has no term {min(unused)}, only {', '.join(terms)}")
        senses = {
            name: _own(name, given[name], robot, contract)
            if name in given
            else _known(name, term, robot, contract)
            for name, term in terms.items()
        }
        lengths = {name: term.history_length or 1 for name, term in terms.items()}
        if options.use_gym_history and len({*lengths.values()}) > 1:
            raise InputError("with use_gym_history, every term needs the same history_length")

        columns = [(name, part) for name, sense in senses.items() for part in sense.parts]
        frames = max(lengths.values())
        shown = [
            (ago, column)
            for name in terms
            for ago in reversed(range(lengths[name]))
            for column in range(len(columns))
            if columns[column][0] == name
        ]
        if options.use_gym_history:
            shown.sort(key=lambda place: -place[0])
        return cls(
            [_scaled(name, senses[name], terms[name], options.scale_first) for name in terms],
            frames,
            np.array([(frames - 1 - ago) * len(columns) + column for ago, column in shown]),
            [" ".join(columns[at]) + (f", {ago} back" if ago else "") for ago, at in shown],
            {name: lengths[name] * len(sense.parts) for name, sense in senses.items()},
        )

    def frame(self, state: State, params: Any) -> jax.Array:
        return jnp.concatenate([term(state, params) for term in self.terms])


def down(robot: Robot, state: State, params: Any) -> jax.Array:
    """The direction of gravity along the base's axes, as its IMU shows it also on a slope."""
    gravity = robot.model.opt.gravity
    level = gravity / np.linalg.norm(gravity) if gravity.any() else np.array([0.0, 0.0, -1.0])
    return matvec(robot.axes(state).T, tilted(level, params["model"].settings["slope"]))


def _scaled(name: str, sense: _Sense, term: files.Term, scale_first: bool) -> Callable:
    scale = entries(f"{name}.scale", term.scale, len(sense.parts), 1.0)
    low, high = term.clip or (-np.inf, np.inf)
    if not low <= high:
        raise InputError(f"the contract's {name}.clip must rise, and is [{low:g}, {high:g}]")
    if scale_first:
        return lambda *given: jnp.clip(scale * sense.read(*given), low, high)
    return lambda *given: scale * jnp.clip(sense.read(*given), low, high)


def _own(name: str, function: Callable, robot: Robot, contract: Contract) -> _Sense:
    def read(state: State, params: Any) -> jax.Array:
        return jnp.ravel(jnp.asarray(function(state), jnp.float32))

    blank = State.blank(robot.model, np.zeros(len(contract.driven), np.float32))
    size = tried(f"the term {name}(state)", read, blank, None).size
    return _Sense(read, [*map(str, range(size))])


def _known(name: str, term: files.Term, robot: Robot, contract: Contract) -> _Sense:
    def clock(state: State, params: Any) -> jax.Array:
        angle = 2 * jnp.pi * (state.time / options.period % 1)  # type: ignore[operator]
        return jnp.stack([jnp.sin(angle), jnp.cos(angle)])

    def gait_phase(state: State, params: Any) -> jax.Array:
        return clock(state, params) * params["clock_runs"]

    def base_lin_vel(state: State, params: Any) -> jax.Array:
        return matvec(robot.axes(state).T, robot.motion(state)[0])

    pose, names = np.array(contract.pose), np.array(robot.names)
    command = _Sense(lambda state, params: params["command"], COMMANDS)
    of_joints = {
        "joint_pos": robot.positions,
        "joint_pos_rel": lambda state: robot.positions(state) - pose,
        "joint_vel": robot.velocities,
        "joint_vel_rel": robot.velocities,
    }
    others = {
        "base_ang_vel": _Sense(lambda state, params: robot.motion(state)[1], XYZ),
        "base_lin_vel": _Sense(base_lin_vel, XYZ),
        "projected_gravity": _Sense(lambda state, params: down(robot, state, params), XYZ),
        "velocity_commands": command,
        "keyboard_velocity_commands": command,
        "last_action": _Sense(lambda state, params: state.last_action, names[contract.driven]),
        "gait_phase": _Sense(gait_phase, ("sin", "cos")),
        "clock": _Sense(clock, ("sin", "cos")),
    }
    if name not in others | of_joints:
        raise InputError(
            f"the contract's term {name} is none of {', '.join(others | of_joints)}; give it from "
            f"Python, as in legged_task(…, terms={{{name!r}: function}})"
        )
    options = files.checked(files.Parameters, term.params or {}, name, "params")
    if name in ("gait_phase", "clock") and options.period is None:
        raise InputError(f"the contract lacks {name}.params.period")
    if name in others:
        return others[name]
    chosen = contract.joints(f"{name}.params.asset_cfg.joint_ids", options.asset_cfg.joint_ids)
    return _Sense(lambda state, params: of_joints[name](state)[chosen], names[chosen])
