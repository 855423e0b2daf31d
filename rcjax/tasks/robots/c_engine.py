"""MuJoCo's C engine, called from the compiled program. On a CPU it is far faster than MJX."""

import contextlib
import copy
import functools
import hashlib
import threading
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco.batch import Batch

from rcjax.core import host_calls
from rcjax.engine import limits
from rcjax.interop.mujoco_warnings import quiet
from rcjax.tasks.robots import facts
from rcjax.tasks.robots.conditions import NEUTRAL, Arrays, Physics
from rcjax.tasks.robots.model import HIDDEN, SEEN, State

# Waking a thread costs about as much as so many time steps of one degree of freedom.
WORK_PER_THREAD = 576
# Each step of a task with a range goes through 64 models.
KEPT_MODELS, KEPT_BATCHES = 256, 32
PAGE_BYTES = 4096
# Three float32 hold the 53 bits of a float64. A delay picks its sample by comparing times, so a
# rounded time would pick another.
PIECES = 3
_DIGEST_SIZE = 6
# A row begins with the name of its model: the digest, and the settings of the `sim.*` options.
_NAME_SIZE = _DIGEST_SIZE + len(NEUTRAL)
_CORES = limits.cores()
_WHOLE, _CTRL = mujoco.mjtState.mjSTATE_INTEGRATION.value, mujoco.mjtState.mjSTATE_CTRL.value

# A digest may outlive its task. So each model is kept, as pages that its copies mostly share.
_pages: dict[bytes, bytes] = {}
_saved: dict[bytes, list[bytes]] = {}
_callers: set[int] = set()


class Engine:
    """Traced values cannot reach the C model, so a digest in `params` names it on the host."""

    name = "c"

    def __init__(self, model: mujoco.MjModel, substeps: int, tracks_base: bool) -> None:
        self.params, self._ctrls = facts.physics(model, {"digest": _save(model)}), model.nu
        self._substeps, self._tracks_base = substeps, tracks_base

    def internals(self, data: mujoco.MjData) -> np.ndarray:
        return split(_state(data, HIDDEN))

    def step(self, state: State, ctrl: jax.Array, params: Any) -> State:
        return self._call(self._substeps, state, ctrl, params)

    def sense(self, state: State, params: Any) -> jax.Array:
        return self._call(0, state, jnp.zeros(self._ctrls), params).sensordata

    def _call(self, substeps: int, state: State, ctrl: jax.Array, params: Physics) -> State:
        kept = [] if state.internals is None else [state.internals]
        name = params.arrays["digest"], *(params.settings[option] for option in NEUTRAL)
        ended = state.spared.ended if state.spared else False
        row = jnp.hstack([*name, ended, state.qpos, state.qvel, state.act, ctrl, *kept])
        edges = np.cumsum(
            [each.size for each in (state.qpos, state.qvel, state.act, state.sensordata, *kept)]
        )
        result = jax.ShapeDtypeStruct((int(edges[-1]),), jnp.float32)
        # Under vmap, one call gets the rows of every environment, and of every model.
        advance = _Advance(substeps, bool(kept), self._tracks_base)
        advanced = host_calls.call(advance, result, row, vmap_method="expand_dims")
        qpos, qvel, act, sensed, *kept = jnp.split(advanced, edges[:-1])
        return State(qpos, qvel, act, sensed, kept[0] if kept else None)


class _Advance(host_calls.HostFunction):
    """Rows of (model, ended, state, ctrl, internals) to (state, sensors, internals), or NaN."""

    def __init__(self, substeps: int, remembers: bool, tracks_base: bool) -> None:
        super().__init__(f"MuJoCo {mujoco.__version__}, {substeps=}, {remembers=}, {tracks_base=}")
        self._substeps, self._remembers, self._tracks_base = substeps, remembers, tracks_base

    @quiet
    def __call__(self, given: Any) -> np.ndarray:
        given = np.asarray(given)
        rows = given.reshape(-1, given.shape[-1])
        names, values = rows[:, :_NAME_SIZE], rows[:, _NAME_SIZE:]
        if names.tobytes() == names[0].tobytes() * len(rows):
            advanced = self._simulate([_loaded(names[0].tobytes())], values)
        else:
            advanced = self._by_layout([_loaded(each.tobytes()) for each in names], values)
        return advanced.reshape(*given.shape[:-1], -1)

    def _by_layout(self, models: list["_Loaded"], rows: np.ndarray) -> np.ndarray:
        """A batch takes only models whose arrays have the same sizes."""
        groups: dict[str, list[int]] = {}
        for row, loaded in enumerate(models):
            groups.setdefault(loaded.layout, []).append(row)
        parts = [self._simulate([models[i] for i in own], rows[own]) for own in groups.values()]
        return np.concatenate(parts)[np.concatenate([*groups.values()]).argsort()]

    def _simulate(self, models: list["_Loaded"], rows: np.ndarray) -> np.ndarray:
        """There is a model for each row, or one for all."""
        first, running, rows = models[0], np.flatnonzero(rows[:, 0] == 0), rows[:, 1:]
        threads = len(running) * self._substeps * first.model.nv // WORK_PER_THREAD
        with (
            _borrowed(models, len(rows), min(threads, len(running))) as batch,
            np.errstate(over="ignore", invalid="ignore"),
        ):
            # Gymnasium reads bodies, which show RK4's last stage. Sensors show its first.
            sensors = batch.bind("xpos")[:, 1] if self._tracks_base else batch.bind("sensordata")
            batch.state[:], batch.warning[:] = [each.blank for each in models], 0
            batch.state[:, first.given] = rows[:, : len(first.given)]
            if self._remembers:
                batch.state[:, first.hidden] = joined(rows[:, len(first.given) :])
            if self._substeps:
                batch.step(None if len(running) == len(rows) else running, self._substeps)
            else:
                batch.forward()
            kept = [split(batch.state[:, first.hidden])] if self._remembers else []
            advanced = np.concatenate([batch.state[:, first.seen], sensors, *kept], 1, dtype="f4")
            # After a divergence MuJoCo warns, resets, and goes on with finite states.
            if np.count_nonzero(batch.warning):
                advanced[batch.warning.any((1, 2))] = np.nan
        return advanced


def _save(model: mujoco.MjModel) -> np.ndarray:
    """The model's digest. As small whole floats, it travels in one array with the state."""
    saved = np.empty(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, saved)
    digest = np.frombuffer(hashlib.sha256(saved.data).digest(), "<u2", _DIGEST_SIZE).astype("f4")
    pages = (saved[at : at + PAGE_BYTES].tobytes() for at in range(0, len(saved), PAGE_BYTES))
    _saved[digest.tobytes()] = [_pages.setdefault(page, page) for page in pages]
    return digest


class _Loaded:
    """A model, its `blank` row of a batch, and the columns of such a row that hold each part."""

    def __init__(self, digest: bytes) -> None:
        files = {"model.mjb": b"".join(_saved[digest])}
        self.model = model = mujoco.MjModel.from_binary_path("model.mjb", files)
        numbers = (getattr(model, name) for name in dir(model) if name.startswith("n"))
        self.layout = str([each for each in numbers if isinstance(each, int)])
        self.blank = _state(mujoco.MjData(model), _WHOLE)
        self.given, self.seen, self.hidden = map(self._columns, (SEEN | _CTRL, SEEN, HIDDEN))

    @functools.cached_property
    def facts(self) -> Arrays:
        return facts.physics(self.model, {}).facts

    def _columns(self, parts: int) -> np.ndarray:
        columns = np.empty(mujoco.mj_stateSize(self.model, parts))
        mujoco.mj_extractState(self.model, np.arange(len(self.blank)), _WHOLE, columns, parts)
        return columns.astype(int)


@functools.lru_cache(KEPT_MODELS)
def _loaded(name: bytes) -> _Loaded:
    digest, numbers = np.split(np.frombuffer(name, np.float32), [_DIGEST_SIZE])
    settings = dict(zip(NEUTRAL, numbers.tolist(), strict=True))
    if settings == NEUTRAL:
        return _Loaded(digest.tobytes())
    plain = _loaded(digest.tobytes() + np.array([*NEUTRAL.values()], np.float32).tobytes())
    known, varied = plain.facts, copy.copy(plain)
    varied.model = facts.changed(plain.model, known, settings)
    return varied


@functools.lru_cache(KEPT_BATCHES)
def _idle(layout: str, count: int, threads: int) -> list[Batch]:
    return []


@contextlib.contextmanager
def _borrowed(models: list[_Loaded], count: int, most_threads: int) -> Iterator[Batch]:
    """Devices call at the same time. Each gets a batch of its own, and its share of the cores."""
    _callers.add(caller := threading.get_ident())
    share = max(1, min(_CORES // len(_callers), most_threads))
    threads = 1 << (share.bit_length() - 1)  # powers of two keep the batches few
    idle = _idle(models[0].layout, count, threads)
    try:
        batch = idle.pop()
    except IndexError:
        batch = Batch(models[0].model, count, threads)
    try:
        wanted = [each.model for each in models] if len(models) > 1 else models[0].model
        if batch.models is not wanted:
            batch.set_models(wanted)
        yield batch
    finally:
        _callers.remove(caller)
        idle.append(batch)


def _state(data: mujoco.MjData, parts: int) -> np.ndarray:
    state = np.empty(mujoco.mj_stateSize(data.model, parts))
    mujoco.mj_getState(data.model, data, state, parts)
    return state


def split(values: np.ndarray) -> np.ndarray:
    """Float32 pieces, along the last axis, whose sums are exactly `values`."""
    pieces = []
    for _ in range(PIECES):
        pieces.append(values.astype(np.float32))
        values = values - pieces[-1]
    return np.concatenate(pieces, axis=-1)


def joined(pieces: np.ndarray) -> np.ndarray:
    return pieces.reshape(*pieces.shape[:-1], PIECES, -1).sum(-2, dtype=np.float64)
