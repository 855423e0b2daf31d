"""MuJoCo Warp, through MJX: kernels of its own for NVIDIA's GPUs. On a CPU it is slow."""

from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from rcjax._errors import InputError
from rcjax.tasks.physics import mjx_engine, warp_worlds
from rcjax.tasks.physics.libraries import mjx, mjx_warp
from rcjax.tasks.physics.model import ROUND, State

# A world gets room for every contact that it could have, but by default for no more than these.
MAX_CONTACTS = 64
# Between two shapes that are planes, spheres or capsules, and between any two.
ROUND_CONTACTS, PAIR_CONTACTS = 2, 8
_REMEDY = 'raise them for each world with <size nconmax="…" njmax="…"/>'


def converted(model: mujoco.MjModel) -> Any:
    warp_worlds.library()
    try:
        mjx_engine.refuse(model, *mjx_engine.MEMORIES)
        there = mjx.put_model(model, impl="warp")
    except (NotImplementedError, ValueError) as error:
        raise InputError(
            f"Warp lacks a feature of the model ({str(error).rstrip('.')}); take it out, or use "
            "physics=c"
        ) from error
    # A seed repeats, and an overflow is our own error.
    repeatable = int(mjx_warp.mjwp_types.DeterminismType.ALL)
    return there.tree_replace({"opt._impl.deterministic": repeatable, "opt._impl.warn_overflow": 0})


def room(model: mujoco.MjModel) -> tuple[int, int]:
    """How many contacts and constraints a world may have. The model's `<size>` can set them."""
    meets = (model.geom_contype[:, None] & model.geom_conaffinity) != 0
    bodies = model.body_weldid[model.geom_bodyid]
    pairs = ((meets | meets.T) & (bodies[:, None] < bodies)).sum() + model.npair
    each = ROUND_CONTACTS if np.isin(model.geom_type, ROUND).all() else PAIR_CONTACTS
    possible = max(1, int(pairs * each))
    edges = max(1, 2 * (np.concatenate([model.geom_condim, model.pair_dim]).max(initial=1) - 1))
    limits = model.jnt_limited, model.tendon_limited
    frictions = model.dof_frictionloss, model.tendon_frictionloss
    others = 6 * model.neq + model.ncap + sum(map(np.count_nonzero, (*limits, *frictions)))
    if model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4:
        # Warp looks for an overflow only in the last stage, so none must be possible.
        contacts = max(possible, model.nconmax)
        return contacts, max(int(contacts * edges + others), model.njmax)
    contacts = model.nconmax if model.nconmax >= 0 else min(possible, MAX_CONTACTS)
    return contacts, model.njmax if model.njmax >= 0 else int(contacts * edges + others)


class Engine:
    """`params` holds the arrays of the model that Warp lets differ from world to world."""

    name = "warp"
    memory = mjx_engine.Engine.memory

    def __init__(self, model: mujoco.MjModel, substeps: int, tracks_base: bool) -> None:
        self._model, self._substeps, self._tracks_base = model, substeps, tracks_base
        there = jax.device_get(converted(model))
        arrays, self._structure = jax.tree.flatten_with_path(there)
        varies = mjx_warp.types._BATCH_DIM["Model"]
        self._arrays = {mjx.tree_path_to_attr_str(path): array for path, array in arrays}
        self.params = {k: x for k, x in self._arrays.items() if varies.get(k, True) and x.size}
        settings = there, {room(model): ()}
        self.step = warp_worlds.flattened(self._step, settings, _REMEDY, "physics=c")
        self.sense = warp_worlds.flattened(self._sense, settings, _REMEDY, "physics=c")

    def _step(self, worlds: int, state: State, control: jax.Array, params: Any) -> tuple[Any, ...]:
        model, data = self._unpacked(worlds, state, params)
        data = data.replace(ctrl=control)
        data = jax.lax.fori_loop(0, self._substeps, lambda _, now: mjx.step(model, now), data)
        if self._tracks_base:
            data = data.replace(sensordata=data.xpos[1])
        return mjx_engine.state_of(data, state), data._impl.overflow

    def _sense(self, worlds: int, state: State, params: Any) -> tuple[Any, ...]:
        data = mjx.forward(*self._unpacked(worlds, state, params))
        return data.sensordata, data._impl.overflow

    def _unpacked(self, worlds: int, state: State, params: Any) -> tuple[Any, Any]:
        arrays = map(jnp.asarray, (self._arrays | params).values())
        model = jax.tree.unflatten(self._structure, arrays)
        contacts, constraints = room(self._model)
        data = warp_worlds.blank(self._model, naconmax=worlds * contacts, njmax=constraints)
        return model, mjx_engine.at(state, data)
