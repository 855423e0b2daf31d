"""The optional features that a model uses, found without a list that could go stale."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import mujoco
import numpy as np

from rcjax.tasks.robots.model import label

_KINDS = {"jnt": "joint", "dof": "joint", "eq": "equality"} | {
    kind: kind for kind in ("actuator", "body", "geom", "pair", "sensor", "tendon")
}
# Whatever is 0 in this model is an optional feature, in any version of MuJoCo.
_PLAIN = """<mujoco><worldbody><geom name="a" size="1"/><body name="b">
<joint name="j"/><geom name="b" size="1" pos="1 1 1"/></body></worldbody>
<contact><pair geom1="a" geom2="b"/></contact><equality><joint joint1="j"/></equality>
<tendon><fixed><joint joint="j" coef="1"/></fixed></tendon>
<actuator><motor joint="j"/></actuator><sensor><jointpos joint="j"/></sensor></mujoco>"""


def without_each(model: mujoco.MjModel) -> Iterator[tuple[str, mujoco.MjModel]]:
    """Each feature's name, and a copy of the model that lacks it."""
    for field, value in _used(model):
        reduced = copy.copy(model)
        owner = reduced.opt if hasattr(model.opt, field) else reduced
        setattr(owner, field, np.zeros_like(value)[()])
        yield _name(model, field, value), reduced


def among(model: mujoco.MjModel, fields: Iterable[str]) -> list[str]:
    """The names of those of the model's `fields`, or its options, that are not 0."""
    values = {
        x: np.array(getattr(model.opt if hasattr(model.opt, x) else model, x)) for x in fields
    }
    return [_name(model, field, value) for field, value in values.items() if value.any()]


def _used(model: mujoco.MjModel) -> Iterator[tuple[str, np.ndarray]]:
    plain = mujoco.MjModel.from_xml_string(_PLAIN)
    for owner, default, field in _fields(model, plain):
        value = np.array(getattr(owner, field))
        # A range of 0 is the tightest of limits. It is `limited` that takes a limit out.
        if value.any() and not np.any(getattr(default, field)) and not field.endswith("range"):
            yield field, value


def _fields(model: mujoco.MjModel, plain: mujoco.MjModel) -> Iterator[tuple[Any, Any, str]]:
    for field in dir(model.opt):
        if not field.startswith("_") and not callable(getattr(model.opt, field)):
            yield model.opt, plain.opt, field
    for field in dir(model):
        # Integers are left alone, since most are addresses, and MuJoCo trusts those.
        is_array = field.partition("_")[0] in _KINDS and "_" in field
        if is_array and np.asarray(getattr(model, field)).dtype.kind in "fb":
            yield model, plain, field


def _name(model: mujoco.MjModel, field: str, value: np.ndarray) -> str:
    if hasattr(model.opt, field):
        return f"the option {field}"
    prefix, _, attribute = field.partition("_")
    index = np.argwhere(value)[0, 0]
    if prefix == "actuator" and len(value) != len(model.actuator_trntype):
        return f"the actuators' {attribute}"  # its rows are inputs or outputs
    index = model.dof_jntid[index] if prefix == "dof" else index
    return f"the {attribute} of {label(model, _KINDS[prefix], index)}"
