"""The two kinds of contract file, as they are written. Nothing in them is ever run."""

import collections
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic
import yaml
from pydantic import Field, FiniteFloat, NonNegativeInt

from rcjax._errors import InputError

Gain = Annotated[FiniteFloat, Field(ge=0)]
Seconds = Annotated[FiniteFloat, Field(gt=0)]
Bounds = tuple[float, float]
# One number stands for the same in every entry.
Numbers = Annotated[
    list[FiniteFloat], pydantic.BeforeValidator(lambda x: x if isinstance(x, list) else [x])
]
Part = TypeVar("Part", bound=pydantic.BaseModel)


class _Closed(pydantic.BaseModel, extra="forbid"):
    """A key that rcjax does not know might change what the policy sees or does."""


class _Joints(pydantic.BaseModel):
    joint_ids: list[NonNegativeInt] | None = None


class Parameters(_Closed):
    command_name: str | None = None
    action_name: str | None = None
    period: Seconds | None = None
    asset_cfg: _Joints = _Joints()


class Term(_Closed):
    params: dict[str, Any] | None = None
    clip: Bounds | None = None
    scale: Numbers | None = None
    history_length: Annotated[int, Field(ge=0, le=1024)] = 1


class Action(_Closed, _Joints):
    joint_names: list[str] | None = None
    clip: list[Bounds] | None = None
    scale: Numbers | None = None
    offset: Numbers | None = None


class Observations(pydantic.BaseModel, extra="allow"):
    __pydantic_extra__: dict[str, Term]
    use_gym_history: bool = False
    scale_first: bool = False


class _Ranges(pydantic.BaseModel):
    lin_vel_x: Bounds
    lin_vel_y: Bounds
    ang_vel_z: Bounds


class _Command(pydantic.BaseModel):
    ranges: _Ranges


class _Commands(pydantic.BaseModel):
    base_velocity: _Command | None = None


class Lab(pydantic.BaseModel):
    """The `deploy.yaml` of unitree_rl_lab and unitree_rl_mjlab."""

    joint_ids_map: list[NonNegativeInt]
    step_dt: Seconds
    stiffness: list[Gain]
    damping: list[Gain]
    default_joint_pos: list[FiniteFloat]
    commands: _Commands = _Commands()
    actions: dict[str, Action]
    observations: Observations


class Gym(pydantic.BaseModel):
    """A configuration of unitree_rl_gym's `deploy_mujoco`."""

    simulation_dt: Seconds
    control_decimation: pydantic.PositiveInt
    kps: list[Gain]
    kds: list[Gain]
    default_angles: list[FiniteFloat]
    ang_vel_scale: Numbers
    dof_pos_scale: Numbers
    dof_vel_scale: Numbers
    action_scale: Numbers
    cmd_scale: Numbers
    num_actions: pydantic.PositiveInt
    num_obs: pydantic.PositiveInt
    cmd_init: tuple[FiniteFloat, FiniteFloat, FiniteFloat]


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """PyYAML would keep the last of two equal keys, and the robot's program the first."""
        keys = collections.Counter(str(key.value) for key, _ in node.value)
        if twice := [key for key, count in keys.items() if count > 1]:
            raise InputError(f"{twice[0]} is given twice; keep one")
        return super().construct_mapping(node, deep)


def _as_data(loader: _Loader, tag: str, node: yaml.Node) -> Any:
    """Isaac Lab writes Python's tuples and objects, and an empty slice to choose every joint."""
    if isinstance(node, yaml.MappingNode):
        return loader.construct_mapping(node, deep=True)
    if not isinstance(node, yaml.SequenceNode):
        return node.value
    entries = loader.construct_sequence(node, deep=True)
    if not tag.endswith(".slice"):
        return entries
    return None if entries == [None] * 3 else f"slice{tuple(entries)}"


_Loader.add_multi_constructor("tag:yaml.org,2002:python/", _as_data)


def read(path: Path) -> Lab | Gym:
    try:
        with path.open("rb") as file:
            data = yaml.load(file, _Loader)
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}); check the path") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not YAML: {' '.join(str(error).split())}") from error
    if isinstance(data, dict) and data.keys() & {"joint_ids_map", "observations"}:
        return checked(Lab, data)
    if isinstance(data, dict) and data.keys() & {"kps", "default_angles"}:
        return checked(Gym, data)
    raise InputError(
        f"{path} is neither a deploy.yaml, with joint_ids_map, nor a configuration of "
        "unitree_rl_gym's deploy_mujoco, with kps"
    )


def checked(kind: type[Part], data: Any, *place: str) -> Part:
    try:
        return kind.model_validate(data)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, [*place, *first["loc"]]))
        if first["type"] == "missing":
            raise InputError(f"the contract lacks {key}") from error
        if first["type"] == "extra_forbidden":
            raise InputError(f"the contract has {key}, whose effect rcjax does not know") from error
        cause = "should have keys of its own" if first["type"] == "model_type" else first["msg"]
        cause = cause.removeprefix("Input ")
        raise InputError(f"the contract's {key} is {first['input']!r:.40}, and {cause}") from error
