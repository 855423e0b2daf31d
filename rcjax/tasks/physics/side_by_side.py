"""Short runs of one of our engines on the user's model, which plain MuJoCo can repeat."""

import copy
import dataclasses
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import jax
import mujoco
import numpy as np

from rcjax.engine import compiler, devices, host_faults
from rcjax.tasks.physics import memory
from rcjax.tasks.physics.model import State
from rcjax.tasks.physics.rig import Rig
from rcjax.tasks.physics.simulator import Simulator

EPISODES, MOMENTS = 8, 8
# Bounds the time that a large model or a long action takes.
MAX_SCOUTED_STEPS, MAX_FOLLOWED_STEPS = 2000, 400
# MJX is slow on a CPU, and the little that it remembers shows at once.
MJX_STEPS = 4
KEPT_PROGRAMS = 8

_PARTS = "qpos", "qvel", "act", "sensordata"
_programs: dict[Any, Callable[..., State]] = {}


@dataclasses.dataclass(frozen=True)
class Steps:
    """Each array has the run first and the step second.

    A row of `before` or `after` is `qpos`, `qvel`, `act` and `sensordata`.
    """

    rig: Rig
    substeps: int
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
        size = mujoco.mj_stateSize(model, memory.SEEN)
        for run, step in np.ndindex(after.shape[:2]):
            if step == 0:
                self.rig.start.reset(model, data)
            mujoco.mj_setState(model, data, self.before[run, step, :size], memory.SEEN)
            data.ctrl[:] = self.controls[run, step]
            mujoco.mj_step(model, data, self.substeps)
            after[run, step] = np.nan if data.warning.number.any() else _row(data)
            watch(data)
        return after


def run(rig: Rig, physics: str, horizon: int) -> Steps:
    """MJX and Warp take single time steps, over which float32 stays close even in a collision."""
    body = rig.simulator(physics, rig.substeps if physics == "c" else 1)
    steps = MJX_STEPS
    if physics == "c":
        steps = max(2, min(horizon, MAX_FOLLOWED_STEPS // rig.substeps))
    generator = np.random.default_rng(0)
    with devices.numerics():
        starts = _moments(rig, body, horizon, generator)
    return _taken(rig, body, starts, _controls(rig.model, (EPISODES * MOMENTS, steps), generator))


def retaken(steps: Steps, physics: str, **options: Any) -> Steps:
    """The same runs, with other values for some of the model's options."""
    model = copy.copy(steps.rig.model)
    for name, value in options.items():
        setattr(model.opt, name, value)
    rig = dataclasses.replace(steps.rig, model=model)
    return _taken(rig, rig.simulator(physics, steps.substeps), steps.starts, steps.controls)


def _taken(rig: Rig, body: Simulator, starts: State, controls: np.ndarray) -> Steps:
    states, step = [starts], _program(body)
    with devices.numerics():
        for control in controls.swapaxes(0, 1):
            states.append(jax.device_get(host_faults.run(step, states[-1], control, body.params)))
    rows = np.stack([_row(state) for state in states], axis=1).astype(np.float64)
    return Steps(rig, body.substeps, starts, controls, rows[:, :-1], rows[:, 1:])


def _program(body: Simulator) -> Callable[..., State]:
    """Variants of a model share it in MJX, where it may take a minute to compile."""
    program = jax.jit(jax.vmap(body.step, (0, 0, None)), compiler_options=compiler.options())
    if body.physics != "mjx":
        return program
    shared = _programs.setdefault(body.engine.program, program)
    if len(_programs) > KEPT_PROGRAMS:
        del _programs[next(iter(_programs))]
    return shared


def _moments(rig: Rig, body: Simulator, horizon: int, generator: np.random.Generator) -> State:
    """States from all through a few episodes of plain MuJoCo, so that late contacts are met."""
    model, params, data = rig.model, rig.start.params(body), rig.start.data()
    draw = jax.jit(jax.vmap(lambda key: rig.start.draw(key, params, rig.params)))
    starts = jax.device_get(draw(jax.random.split(jax.random.key(0), EPISODES)))
    length = min(horizon * rig.substeps, MAX_SCOUTED_STEPS)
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
