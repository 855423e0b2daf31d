"""What a policy sees and what it drives, whichever kind of file states it."""

import dataclasses
import os
from collections.abc import Sized

import numpy as np

from rcjax._errors import InputError, quantity, user_path
from rcjax.tasks.legged import files

COMMANDS = "forward", "sideways", "turn"
USUAL_COMMAND = 0.5, 0.0, 0.0
# The gait clock's period, in seconds. unitree_rl_gym states it only in its script.
GYM_PERIOD = 0.8
_POSITIONS = "JointPositionAction"


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Contract:
    """The gains are in the robot's order of joints, and all else in the policy's.

    Attributes:
        order: the robot's number for each of the policy's joints.
        pose: the joint positions from which those that the policy sees are measured.
        seconds: how long an action lasts.
        timestep: the time step of the physics, if the file states one.
        command: the command to follow, unless the user gives another.
        ranges: the limits that the robot's program sets on commands, if any.
    """

    order: list[int]
    stiffness: list[float]
    damping: list[float]
    pose: list[float]
    seconds: float
    timestep: float | None
    action: files.Action
    observations: files.Observations
    command: dict[str, float]
    ranges: dict[str, files.Bounds]

    @property
    def driven(self) -> np.ndarray:
        """The policy's joint that each entry of an action moves."""
        return self.joints(f"{_POSITIONS}.joint_ids", self.action.joint_ids)

    def joints(self, key: str, chosen: list[int] | None) -> np.ndarray:
        """Those `chosen` among the policy's, or else all."""
        if chosen is None:
            return np.arange(len(self.order))
        _check_indices(key, chosen, len(self.order), "joint_ids_map")
        return np.array(chosen)


def read(file: str | os.PathLike[str], period: float | None = None) -> Contract:
    if not isinstance(file, str | os.PathLike):
        raise InputError(f"a contract is the path of a YAML file, not {file!r:.40}")
    found = files.read(user_path(file))
    if isinstance(found, files.Gym):
        return _of_gym(found, GYM_PERIOD if period is None else quantity("period", period))
    if period is not None:
        raise InputError("a deploy.yaml states the period of its own clock; leave out period")
    return _of_lab(found)


def entries(key: str, numbers: list | None, size: int, default: float) -> np.ndarray:
    """A number for each of `size` entries, from one number, from all, or else the `default`."""
    if not numbers:
        return np.full(size, default)
    if len(numbers) not in (1, size):
        raise InputError(f"the contract's {key} has {len(numbers)} entries, and should have {size}")
    return np.array(numbers * (size // len(numbers)))


def _of_lab(file: files.Lab) -> Contract:
    _check_sizes(stiffness=file.stiffness, damping=file.damping)
    _check_sizes(joint_ids_map=file.joint_ids_map, default_joint_pos=file.default_joint_pos)
    _check_indices("joint_ids_map", file.joint_ids_map, len(file.stiffness), "stiffness")
    if [*file.actions] != [_POSITIONS]:
        raise InputError(
            f"the contract's actions are {' and '.join(file.actions) or 'empty'}, and rcjax knows "
            f"only {_POSITIONS}; write the task with mjcf_task(control=…)"
        )
    command, ranges = dict(zip(COMMANDS, USUAL_COMMAND, strict=True)), {}
    if file.commands.base_velocity:
        ranges = dict(zip(COMMANDS, vars(file.commands.base_velocity.ranges).values(), strict=True))
        command = {name: float(np.clip(command[name], *ranges[name])) for name in COMMANDS}
    return Contract(
        order=file.joint_ids_map,
        stiffness=file.stiffness,
        damping=file.damping,
        pose=file.default_joint_pos,
        seconds=file.step_dt,
        timestep=None,
        action=file.actions[_POSITIONS],
        observations=file.observations,
        command=command,
        ranges=ranges,
    )


def _of_gym(file: files.Gym, period: float) -> Contract:
    count = file.num_actions
    _check_sizes(kps=file.kps, kds=file.kds, default_angles=file.default_angles)
    if len(file.kps) != count:
        raise InputError(f"the contract's num_actions is {count}, but kps has {len(file.kps)}")
    terms = {
        "base_ang_vel": files.Term(scale=file.ang_vel_scale),
        "projected_gravity": files.Term(),
        "velocity_commands": files.Term(scale=file.cmd_scale),
        "joint_pos_rel": files.Term(scale=file.dof_pos_scale),
        "joint_vel_rel": files.Term(scale=file.dof_vel_scale),
        "last_action": files.Term(),
    }
    size = 9 + 3 * count
    if file.num_obs == size + 2:
        terms["clock"] = files.Term(params={"period": period})
    elif file.num_obs != size:
        raise InputError(
            f"the contract's num_obs is {file.num_obs}, but its terms for {count} joints make "
            f"{size}, or {size + 2} with a clock; list other terms in a deploy.yaml"
        )
    return Contract(
        order=[*range(count)],
        stiffness=file.kps,
        damping=file.kds,
        pose=file.default_angles,
        seconds=file.simulation_dt * file.control_decimation,
        timestep=file.simulation_dt,
        action=files.Action(scale=file.action_scale, offset=file.default_angles),
        observations=files.Observations.model_validate(terms),
        command=dict(zip(COMMANDS, file.cmd_init, strict=True)),
        ranges={},
    )


def _check_sizes(**lists: Sized) -> None:
    if len({len(each) for each in lists.values()}) > 1:
        sizes = " and ".join(f"{key} has {len(each)}" for key, each in lists.items())
        raise InputError(f"the contract's lists differ in length: {sizes}")


def _check_indices(key: str, indices: list[int], count: int, owner: str) -> None:
    if not indices or len({*indices}) < len(indices):
        raise InputError(f"the contract's {key} must list some joints, and each only once")
    if max(indices) >= count:
        raise InputError(
            f"the contract's {key} has joint {max(indices)}, but {owner} has only {count} entries"
        )
