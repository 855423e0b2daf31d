"""MJX: the physics as part of the compiled program, for accelerators."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from rcjax._errors import InputError
from rcjax.interop.mjx import mjx, portable
from rcjax.tasks.robots import facts, features, mjx_step
from rcjax.tasks.robots.conditions import Physics
from rcjax.tasks.robots.model import State

# MJX accepts these, and keeps no state for them.
HISTORIES = "actuator_delay", "sensor_delay", "sensor_interval"
# It never reads these, and they may act only where a good policy goes, which no trial would show.
_UNREAD = (
    *("geom_surfacevel", "geom_adhesion", "pair_adhesion", "noslip_iterations"),
    *("jnt_stiffnesspoly", "dof_dampingpoly", "tendon_stiffnesspoly", "tendon_dampingpoly"),
)


def converted(model: mujoco.MjModel) -> Any:
    try:
        refuse(model, *HISTORIES, *_UNREAD)
        if model.opt.integrator == mujoco.mjtIntegrator.mjINT_DISCRETE:
            raise NotImplementedError("the discrete integrator")
        with portable():
            there = mjx.put_model(model)
    except NotImplementedError as error:
        raise InputError(
            f"MJX lacks a feature of the model ({str(error).rstrip('.')}); take it out, or use "
            "physics=c"
        ) from error
    # MJX counts these numbers as structure, though no step reads them. Tasks would not share.
    unused = ["body_margin", *(name for name in vars(there) if name.startswith("key_"))]
    blanks = {name: np.zeros_like(getattr(there, name)) for name in unused}
    if not model.nhfield:
        blanks["_impl.geom_rbound_hfield"] = np.zeros(model.ngeom)
    return there.tree_replace({**blanks, "opt.jacobian": mjx.JacobianType.DENSE})


def by_name(model: Any) -> tuple[dict[str, np.ndarray], Any]:
    """The arrays of MJX's model, and the structure that they fill in that order."""
    arrays, structure = jax.tree.flatten_with_path(jax.device_get(model))
    return {mjx.tree_path_to_attr_str(path): array for path, array in arrays}, structure


def refuse(model: mujoco.MjModel, *fields: str) -> None:
    """Plugins, and any of these `fields` that is not 0."""
    if (model.actuator_plugin >= 0).any() or (model.body_plugin >= 0).any():
        raise NotImplementedError("plugins")
    if used := features.among(model, fields):
        raise NotImplementedError(" and ".join(used))


@dataclasses.dataclass(init=False, unsafe_hash=True)
class Engine:
    """`params` holds every array of the model, so tasks vmap. Equal engines share one trace."""

    name = "mjx"
    structure: Any
    names: tuple[str, ...]
    substeps: int
    tracks_base: bool

    def __init__(self, model: mujoco.MjModel, substeps: int, tracks_base: bool) -> None:
        arrays, self.structure = by_name(converted(model))
        self.params, self.names = facts.physics(model, arrays), tuple(arrays)
        self.substeps, self.tracks_base = substeps, tracks_base

    def internals(self, data: mujoco.MjData) -> np.ndarray:
        """The time and the warm start, which are all that MJX keeps."""
        return np.append(data.time, data.qacc_warmstart).astype(np.float32)

    @functools.partial(jax.jit, static_argnums=0)
    def simulator_step(self, state: State, ctrl: jax.Array, params: Any) -> State:
        model, blank = self._unpacked(params)

        # All of the carry varies from the start. Else each vmap would batch the loop twice, and
        # `shard_map` would refuse it.
        def alike(*carry: Any) -> Any:
            nothing = 0 * (state.qpos[0] + state.qvel[0] + ctrl.sum())
            return jax.tree.map(lambda leaf: leaf + nothing, carry)

        # An `mjx.Data` is large, and nearly all of it is worked out again in each step.
        def substep(_: int, carry: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
            now, guess = carry
            data = at(now, blank.replace(ctrl=ctrl, qacc_warmstart=guess))
            data = mjx_step.step(model, data, senses_late=self.tracks_base)
            return alike(state_of(data, now), data.qacc_warmstart)

        return jax.lax.fori_loop(0, self.substeps, substep, alike(state, blank.qacc_warmstart))[0]

    step = simulator_step  # a trace is known as a simulator's by that name

    @functools.partial(jax.jit, static_argnums=0)
    def sense(self, state: State, params: Any) -> jax.Array:
        model, blank = self._unpacked(params)
        return mjx_step.forward(model, at(state, blank)).sensordata

    def _unpacked(self, params: Physics) -> tuple[Any, Any]:
        model = jax.tree.unflatten(self.structure, [params.arrays[name] for name in self.names])
        with portable():
            return model, mjx.make_data(model)


def at(state: State, data: Any) -> Any:
    if state.internals is not None:
        data = data.replace(time=state.internals[0], qacc_warmstart=state.internals[1:])
    return data.replace(qpos=state.qpos, qvel=state.qvel, act=state.act)


def state_of(data: Any, before: State) -> State:
    kept = None if before.internals is None else jnp.append(data.time, data.qacc_warmstart)
    return State(data.qpos, data.qvel, data.act, data.sensordata, kept)
