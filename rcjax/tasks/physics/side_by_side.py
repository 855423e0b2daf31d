"""Short runs of one of our engines on the user's model, which plain MuJoCo can repeat."""

import dataclasses
import functools
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import jax
import mujoco
import numpy as np

from rcjax.engine import compiler, devices, host_faults
from rcjax.tasks.physics.model import SEEN, State, with_options
from rcjax.tasks.physics.rig import Rig, advance

EPISODES, MOMENTS = 8, 8
# Bounds the time that a large model or a long action takes.
MAX_SCOUTED_STEPS, MAX_FOLLOWED_STEPS = 2000, 400
# MJX is slow on a CPU, and the little that it remembers shows at once.
MJX_STEPS = 4
KEPT_PROGRAMS = 8

_PARTS = "qpos", "qvel", "act", "sensordata"


@dataclasses.dataclass(frozen=True)
class Steps:
    """Each array has the run first and the step second.

    A row of `before` or `after` is `qpos`, `qvel`, `act` and `sensordata`.
    """

    rig: Rig
    starts: State
    controls: np.ndarray
    before: np.ndarray
    after: np.ndarray

    def repeated(
        self, model: mujoco.MjModel, watch: Callable[[mujoco.MjData], None] = lambda data: None
    ) -> np.ndarray:
        """`after` by `mj_step`, or NaN where MuJoCo gives up.

        Each step starts from the engine's `qpos`, `qvel` and `act`, so that rounding cannot grow.
        All else stays in one `MjData` for the whole run, as in a program that has no rcjax.
        """
        after, data = np.empty(self.after.shape), mujoco.MjData(model)
        size = mujoco.mj_stateSize(model, SEEN)
        for run, step in np.ndindex(after.shape[:2]):
            if step == 0:
                self.rig.start.reset(model, data)
            mujoco.mj_setState(model, data, self.before[run, step, :size], SEEN)
            data.ctrl[:] = self.controls[run, step]
            mujoco.mj_step(model, data, self.rig.substeps)
            after[run, step] = np.nan if data.warning.number.any() else _row(data)
            watch(data)
        return after


def run(rig: Rig, physics: str, horizon: int) -> Steps:
    """MJX and Warp take single time steps, over which float32 stays close even in a collision."""
    steps, substeps = MJX_STEPS, 1
    if physics == "c":
        steps, substeps = max(2, min(horizon, MAX_FOLLOWED_STEPS // rig.substeps)), rig.substeps
    length = min(horizon * rig.substeps, MAX_SCOUTED_STEPS)
    rig = dataclasses.replace(rig, physics=physics, substeps=substeps)
    generator = np.random.default_rng(0)
    starts = _moments(rig, length, generator)
    return _taken(rig, starts, _controls(rig.model, (EPISODES * MOMENTS, steps), generator))


def retaken(steps: Steps, **options: Any) -> Steps:
    """The same runs, with other values for some of the model's options."""
    rig = dataclasses.replace(steps.rig, model=with_options(steps.rig.model, **options))
    return _taken(rig, steps.starts, steps.controls)


@devices.numerics()
def _taken(rig: Rig, starts: State, controls: np.ndarray) -> Steps:
    states, step = [starts], _program(rig.engine)
    for control in controls.swapaxes(0, 1):
        states.append(jax.device_get(host_faults.run(step, states[-1], control, rig.engine.params)))
    rows = np.stack([_row(state) for state in states], axis=1).astype(np.float64)
    return Steps(rig, starts, controls, rows[:, :-1], rows[:, 1:])


@functools.lru_cache(KEPT_PROGRAMS)
def _program(engine: Any) -> Callable[..., State]:
    """Variants of a model share it in MJX, where it may take a minute to compile."""
    step = jax.vmap(functools.partial(advance, engine), (0, 0, None))
    return jax.jit(step, compiler_options=compiler.options())


@devices.numerics()
def _moments(rig: Rig, length: int, generator: np.random.Generator) -> State:
    """States from all through a few episodes of plain MuJoCo, so that late contacts are met."""
    model, data = rig.model, rig.start.data()
    draw = jax.jit(jax.vmap(lambda key: rig.start.draw(key, rig.all_params)))
    starts = jax.device_get(draw(jax.random.split(jax.random.key(0), EPISODES)))
    moments = []
    for episode in range(EPISODES):
        state = jax.tree.map(itemgetter(episode), starts)
        rig.start.reset(model, data)
        data.qpos[:], data.qvel[:], data.act[:] = state.qpos, state.qvel, state.act
        # Closer together at first, before a robot lies on the floor or a joint at its limit.
        times = np.sort(generator.random(MOMENTS) ** 2 * length).astype(int)
        # Half of the episodes are gentle, since full strength may throw a robot clear of all else.
        controls = _controls(model, (MOMENTS,), generator) * (0.1 if episode % 2 else 1)
        for wait, control in zip(np.diff(times, prepend=0), controls, strict=True):
            data.ctrl[:] = control
            mujoco.mj_step(model, data, int(wait))
            seen = {name: np.float32(getattr(data, name)) for name in _PARTS}
            moments.append(state.replace(**seen))
    return jax.tree.map(lambda *leaves: np.stack(leaves), *moments)


def _controls(
    model: mujoco.MjModel, shape: tuple[int, ...], generator: np.random.Generator
) -> np.ndarray:
    low, high = np.where(model.actuator_ctrllimited, model.actuator_ctrlrange.T, [[-1], [1]])
    return generator.uniform(low, high, (*shape, model.nu)).astype(np.float32)


def _row(state: Any) -> np.ndarray:
    return np.concatenate([getattr(state, name) for name in _PARTS], axis=-1)
