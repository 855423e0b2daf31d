"""MuJoCo Warp, through MJX: kernels of its own for NVIDIA's GPUs. On a CPU it is slow.

Warp steps one flat batch of worlds. It would pair a model that only an outer vmap batches with
the wrong worlds, and it drops the contacts and constraints that it has no room for.
"""

import functools
import hashlib
import re
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from rcjax._errors import InputError
from rcjax.core import host_calls
from rcjax.engine import host_faults
from rcjax.interop.mjx import mjx, mjx_warp, portable
from rcjax.interop.overrides import Override
from rcjax.tasks.robots import facts, mjx_engine
from rcjax.tasks.robots.conditions import Physics
from rcjax.tasks.robots.model import ROUND, State

# A world gets room for every contact that it could have, but by default for no more than these.
MAX_CONTACTS = 64
# Between two shapes that are planes, spheres or capsules, and between any two.
ROUND_CONTACTS, PAIR_CONTACTS = 2, 8
_REMEDY = 'raise them for each world with <size nconmax="…" njmax="…"/>'
# Limits that more room for contacts and constraints does not lift, by Warp's names for them.
_OTHER_LIMITS = {
    "HFIELD": "a shape covers more of a height field's cells than Warp can collide; give the "
    "height field fewer rows and columns",
    "CONTACT_MATCH": "a contact sensor matches more contacts than Warp keeps; raise the model's "
    '<custom><numeric name="contact_sensor_maxmatch" data="…"/>',
    "TACTILE": "a tactile sensor touches more shapes than Warp keeps; join some of those shapes",
    "EPA_HORIZON": "two shapes meet in more edges than Warp can follow; simplify their meshes",
    "NJMAX_NNZ": "the constraints' sparse Jacobian outgrew Warp's estimate of it; set "
    '<option jacobian="dense"/>',
}


def converted(model: mujoco.MjModel) -> Any:
    library()
    try:
        mjx_engine.refuse(model, *mjx_engine.HISTORIES)
        there = mjx.put_model(model, impl="warp")
    except (NotImplementedError, ValueError) as error:
        raise InputError(
            f"Warp lacks a feature of the model ({str(error).rstrip('.')}); take it out, or use "
            "physics=c"
        ) from error
    # A seed must repeat, and rcjax reports an overflow itself.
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
    internals = mjx_engine.Engine.internals

    def __init__(self, model: mujoco.MjModel, substeps: int, tracks_base: bool) -> None:
        self._model, self._substeps, self._tracks_base = model, substeps, tracks_base
        there = jax.device_get(converted(model))
        self._arrays, self._structure = mjx_engine.by_name(there)
        varies = mjx_warp.types._BATCH_DIM["Model"]
        arrays = {k: x for k, x in self._arrays.items() if varies.get(k, True) and x.size}
        self.params = facts.physics(model, arrays)
        settings = there, {room(model): ()}
        self.step = flattened(self._step, settings, _REMEDY, "physics=c")
        self.sense = flattened(self._sense, settings, _REMEDY, "physics=c")

    def _step(self, worlds: int, state: State, ctrl: jax.Array, params: Any) -> tuple[Any, ...]:
        model, data = self._unpacked(worlds, state, params)
        data = data.replace(ctrl=ctrl)
        data = jax.lax.fori_loop(0, self._substeps, lambda _, now: mjx.step(model, now), data)
        if self._tracks_base:
            data = data.replace(sensordata=data.xpos[1])
        return mjx_engine.state_of(data, state), data._impl.overflow

    def _sense(self, worlds: int, state: State, params: Any) -> tuple[Any, ...]:
        data = mjx.forward(*self._unpacked(worlds, state, params))
        return data.sensordata, data._impl.overflow

    def _unpacked(self, worlds: int, state: State, params: Physics) -> tuple[Any, Any]:
        arrays = map(jnp.asarray, (self._arrays | params.arrays).values())
        model = jax.tree.unflatten(self._structure, arrays)
        contacts, constraints = room(self._model)
        data = blank(self._model, naconmax=worlds * contacts, njmax=constraints)
        return model, mjx_engine.at(state, data)


def library() -> Any:
    if not mjx_warp.WARP_INSTALLED:
        raise InputError("Warp is not installed; install rcjax's extra `warp`, or use physics=mjx")
    if jax.default_backend() == "tpu":
        raise InputError("Warp does not run on a TPU; use physics=mjx, or for Playground impl=jax")
    warp = mjx_warp.warp
    if warp.config.log_level == warp.LOG_INFO:  # it would list its kernels on standard output
        warp.config.log_level = warp.LOG_WARNING
    return warp


def _admitting_wide_integers(make: Callable[..., Any]) -> Callable[..., Any]:
    """MJX 4.2 hands JAX a mask of a model's kinds of sensor, which overflows for half of them.

    As NumPy's it passes, and Warp reads it whole.
    """

    def call(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        admitted = (np.int64(x) if type(x) is int and x >= 2**31 else x for x in arguments)
        return function(*admitted, **options)

    return lambda *arguments, **options: functools.partial(call, make(*arguments, **options))


@functools.cache
def wide_integers() -> Override:
    """Whatever traces a call of Warp does so inside this."""
    from mujoco.mjx.warp import ffi  # needs Warp

    return Override.of(ffi, "jax_callable_variadic_tuple", _admitting_wide_integers)


def flattened(
    function: Callable[..., Any], model: Any, remedy: str, otherwise: str
) -> Callable[..., Any]:
    """A function of one world, which runs `function(worlds, *arguments)` under a single vmap.

    `function` gives its results, and the `overflow` of Warp's data. `model` is any pytree whose
    structure holds the settings that Warp is called with, since a trace does not show them.
    An error gives the `remedy` for too little room, and the option that leaves Warp `otherwise`.
    """
    settings = re.sub(r" at 0x\w+", "", str(jax.tree.structure(model)))
    complaint = _Complaint(hashlib.sha256(settings.encode()).hexdigest(), remedy, otherwise)

    # The first axis of each array has either every world, or one that stands for all.
    @jax.custom_batching.custom_vmap
    def worlds(arguments: Any) -> Any:
        count = max(map(len, jax.tree.leaves(arguments)))
        axes = jax.tree.map(lambda leaf: 0 if len(leaf) == count else None, arguments)
        arguments = jax.tree.map(lambda leaf: leaf if len(leaf) == count else leaf[0], arguments)
        with wide_integers():
            results, flags = jax.vmap(lambda each: function(count, *each), [axes])(arguments)
        lost = jnp.bitwise_or.reduce(flags) & _losses()
        shape = jax.ShapeDtypeStruct((), jnp.int32)
        lost = jax.lax.cond(
            lost != 0,
            lambda: host_calls.call(complaint, shape, lost, vmap_method="sequential"),
            lambda: lost,
        )
        return jax.tree.map(lambda leaf: _void(leaf, lost != 0), results)

    @worlds.def_vmap
    def rule(size: int, batched: Any, arguments: Any) -> tuple[Any, Any]:
        outer = jax.tree.map(lambda leaf, is_: leaf if is_ else leaf[None], arguments, batched[0])
        count = max(leaf.shape[1] for leaf in jax.tree.leaves(outer))

        def merged(leaf: jax.Array) -> jax.Array:
            if leaf.shape[:2] == (1, 1):
                return leaf[0]
            return jax.lax.collapse(jnp.broadcast_to(leaf, (size, count, *leaf.shape[2:])), 0, 2)

        results = worlds(jax.tree.map(merged, outer))
        results = jax.tree.map(lambda leaf: leaf.reshape(size, count, *leaf.shape[1:]), results)
        return results, jax.tree.map(lambda _: True, results)

    @jax.jit
    def simulator_step(*arguments: Any) -> Any:
        results = worlds(jax.tree.map(lambda leaf: leaf[None], arguments))
        return jax.tree.map(lambda leaf: leaf[0], results)

    return simulator_step


def blank(model: Any, **room: int) -> Any:
    """Warp's data for a MuJoCo model. Its large arrays are fills, not constants of the program."""
    with jax.core.eval_context(), portable():
        data = jax.device_get(mjx.make_data(model, impl="warp", **room))

    def filled(leaf: np.ndarray) -> jax.Array:
        if leaf.size and (leaf == leaf.flat[0]).all():
            return jnp.full(leaf.shape, leaf.flat[0], leaf.dtype)
        return jnp.asarray(leaf)

    return jax.tree.map(filled, data)


def _void(leaf: jax.Array, lost: jax.Array) -> jax.Array:
    return jnp.where(lost, jnp.nan, leaf) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf


def _losses() -> int:
    """Warp's other flags say that the constraint solver stopped early, or that a world diverged."""
    flags = mjx_warp.mjwp_types.OverflowType
    return int(flags.ALL & ~(flags.ITERATIONS | flags.LS_ITERATIONS | flags.BADQACC))


class _Complaint(host_calls.HostFunction):
    def __init__(self, settings: str, remedy: str, otherwise: str) -> None:
        super().__init__(f"Warp {library().__version__} with settings {settings}")
        self._remedy, self._otherwise = remedy, otherwise

    def __call__(self, lost: Any) -> np.ndarray:
        flags = [each.name for each in mjx_warp.mjwp_types.OverflowType(int(np.asarray(lost)))]
        causes = [_OTHER_LIMITS[name] for name in flags if name in _OTHER_LIMITS]
        if room := "|".join(name for name in flags if name not in _OTHER_LIMITS):
            causes.append(
                f"Warp ran out of room for contacts or constraints ({room}); {self._remedy}"
            )
        host_faults.report(InputError(f"{'; also, '.join(causes)}, or use {self._otherwise}"))
        return np.asarray(lost)
