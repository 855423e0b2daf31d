"""The optional features that a model uses, found without a list that could go stale."""

import copy
from collections.abc import Iterable, Iterator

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
    plain = mujoco.MjModel.from_xml_string(_PLAIN)
    for field in _fields(model):
        value = _value(model, field)
        # A range of 0 is the tightest of limits. It is `limited` that takes a limit out.
        if value.any() and not _value(plain, field).any() and not field.endswith("range"):
            reduced = copy.copy(model)
            setattr(_owner(reduced, field), field, np.zeros_like(value)[()])
            yield _name(model, field), reduced


def among(model: mujoco.MjModel, fields: Iterable[str]) -> list[str]:
    """The names of those of the model's `fields`, or its options, that are not 0."""
    return [_name(model, field) for field in fields if _value(model, field).any()]


def _owner(model: mujoco.MjModel, field: str) -> mujoco.MjModel | mujoco.MjOption:
    return model.opt if hasattr(model.opt, field) else model


def _value(model: mujoco.MjModel, field: str) -> np.ndarray:
    return np.asarray(getattr(_owner(model, field), field))


def _fields(model: mujoco.MjModel) -> Iterator[str]:
    for field in dir(model.opt):
        if not field.startswith("_") and not callable(getattr(model.opt, field)):
            yield field
    for field in dir(model):
        # Integers are left alone, since most are addresses, and MuJoCo trusts those.
        is_array = field.partition("_")[0] in _KINDS and "_" in field
        if is_array and _value(model, field).dtype.kind in "fb":
            yield field


def _name(model: mujoco.MjModel, field: str) -> str:
    if hasattr(model.opt, field):
        return f"the option {field}"
    prefix, _, attribute = field.partition("_")
    value = _value(model, field)
    index = np.argwhere(value)[0, 0]
    if prefix == "actuator" and len(value) != len(model.actuator_trntype):
        return f"the actuators' {attribute}"  # its rows are inputs or outputs
    index = model.dof_jntid[index] if prefix == "dof" else index
    return f"the {attribute} of {label(model, _KINDS[prefix], index)}"
