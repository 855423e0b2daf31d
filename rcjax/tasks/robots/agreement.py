"""Does an engine step the user's model as plain MuJoCo does? If not, what is the cause?"""

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import jax
import mujoco
import numpy as np

from rcjax._errors import InputError, summarise
from rcjax.core import backend
from rcjax.engine import compiler, host_faults
from rcjax.interop.mujoco_warnings import quiet
from rcjax.tasks.robots import features
from rcjax.tasks.robots.model import ROUND, SEEN, State, label, stops_early, with_options
from rcjax.tasks.robots.rig import Rig, advance

EPISODES, MOMENTS = 8, 8
# Bounds the time that a large model or a long action takes.
MAX_SCOUTED_STEPS, MAX_FOLLOWED_STEPS = 2000, 400
# MJX is slow on a CPU, and the little that it remembers shows at once.
MJX_STEPS = 4
KEPT_PROGRAMS = 8

# A number may be off by this share of its change in a step, beyond the rounding of a float32.
TOLERANCE, ROUNDING = 0.01, 1e-5
# The tolerance is so many times larger where MJX solves stiff contacts in float32.
CONSTRAINED = 10
# A contact or a limit that is about to begin may fall either way, so a few steps always differ.
STRAY_SHARE, STRAY_STEPS = 0.05, 3
# A feature is judged by at least this many numbers, each moved by this share of its tolerance.
WITNESSES, FAINTEST = 8, 0.2
# The cosine between the errors and the effects of a feature, above which it is a suspect.
ALIKE, SUSPECTS = 0.7, 3
# In that cosine, no error counts for more than this many tolerances.
LARGEST_ERROR = 20

_PARTS = "qpos", "qvel", "act", "sensordata"
_ENGINES = {"c": "the C engine", "mjx": "MJX", "warp": "Warp"}
# MuJoCo's default constraint solver.
_CONVERGED = {
    name: getattr(mujoco.MjOption(), name)
    for name in ("solver", "iterations", "ls_iterations", "tolerance")
}


@dataclasses.dataclass(frozen=True)
class Mismatch:
    """It is not `wrong` if the engine only approximates the same physics in another way."""

    message: str
    wrong: bool


@dataclasses.dataclass(frozen=True)
class Steps:
    """Short runs of one of our engines, which plain MuJoCo can repeat.

    Each array has the run first and the step second. A row of `before` or `after` is
    `qpos`, `qvel`, `act` and `sensordata`.
    """

    rig: Rig
    starts: State
    ctrls: np.ndarray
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
            data.ctrl[:] = self.ctrls[run, step]
            mujoco.mj_step(model, data, self.rig.substeps)
            after[run, step] = np.nan if data.warning.number.any() else _row(data)
            watch(data)
        return after


@quiet
def mismatch(rig: Rig, physics: str, horizon: int) -> Mismatch | None:
    try:
        return _mismatch(side_by_side(rig, physics, horizon), physics)
    except InputError:
        raise
    except Exception as error:
        advice = "try the model in MuJoCo alone" if physics == "c" else "use physics=c"
        cause = f"{_ENGINES[physics]} cannot step the model ({summarise(error)})"
        return Mismatch(f"{cause}; {advice}", wrong=True)


def _mismatch(steps: Steps, physics: str) -> Mismatch | None:
    """Constraints, and a constraint solver that stops early, excuse some differences.

    A fault could hide behind those, so it is also sought without them.
    """
    model = steps.rig.model
    if physics != "c" and _meets_constraints(steps):
        flags = model.opt.disableflags | int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
        if found := _judged(_retaken(steps, disableflags=flags), physics):
            return found
    found = _judged(steps, physics)
    if found and not found.wrong and stops_early(model):
        converged = _judged(_retaken(steps, **_CONVERGED), physics)
        return converged if converged and converged.wrong else found
    return found


def _meets_constraints(steps: Steps) -> bool:
    counts: list[int] = []
    steps.repeated(steps.rig.model, lambda data: counts.append(data.nefc))
    return any(counts)


def _judged(steps: Steps, physics: str) -> Mismatch | None:
    model, engine = steps.rig.model, _ENGINES[physics]
    remedy = "take it out" if physics == "c" else "take it out, or use physics=c"
    notes: list[tuple[int, np.ndarray]] = []
    right = steps.repeated(model, lambda data: notes.append(_latitude(model, data, physics)))
    sound = np.isfinite(right).all(-1) & np.isfinite(steps.before).all(-1)
    if not sound.any():
        return None  # the model diverges in MuJoCo too, which its episodes will show
    ours, right = steps.after[sound], right[sound]
    factors, excuses = (np.array(each)[sound.ravel()] for each in zip(*notes, strict=True))
    change = np.abs(right - steps.before[sound])
    allowed = TOLERANCE * (change + np.median(change, 0)) + ROUNDING * (1 + np.abs(right))
    errors = np.nan_to_num(np.abs(ours - right) / allowed, nan=np.inf)
    if errors.max() < FAINTEST:
        return None

    others = {name: _repeated(steps, each)[sound] for name, each in features.without_each(model)}
    ignored = [name for name, other in others.items() if _follows(ours, right, other, allowed)]
    if ignored:
        return Mismatch(f"{engine} ignores {' and '.join(ignored)}; {remedy}", wrong=True)

    def example(off: np.ndarray) -> str:
        """The number that is most often `off`, where it is off by a typical amount."""
        column = int(off.sum(0).argmax())
        rows = np.flatnonzero(off[:, column])
        row = rows[errors[rows, column].argsort()[len(rows) // 2]]
        return (
            f"after a step, {_quantity(model, column)} is {ours[row, column]:.6g} in {engine} and "
            f"{right[row, column]:.6g} in MuJoCo"
        )

    def are_many(off: np.ndarray) -> bool:
        return bool(off.any(1).sum() > max(STRAY_STEPS, STRAY_SHARE * len(off)))

    off, exact = errors > factors[:, None], excuses == ""
    if are_many(off & exact):
        effects = {name: (np.abs(each - right) / allowed)[exact] for name, each in others.items()}
        cause = _likeliest(errors[exact], effects) or "a feature that acts on it"
        return Mismatch(f"{example(off & exact)}, probably from {cause}; {remedy}", wrong=True)
    if are_many(off & ~exact):
        [(excuse, _)] = Counter(excuses[off & ~exact].tolist()).most_common(1)
        message = f"{excuse}: {example(off & ~exact)}; for MuJoCo's own steps, use physics=c"
        return Mismatch(message, wrong=False)
    return None


def _latitude(model: mujoco.MjModel, data: mujoco.MjData, physics: str) -> tuple[int, np.ndarray]:
    """For the step that `data` has taken: a factor on the tolerance, and each number's excuse."""
    # The degree of freedom of each position and velocity, or of the first of its joint.
    joints = np.searchsorted(model.jnt_qposadr, np.arange(model.nq), side="right") - 1
    dofs = np.concatenate([model.jnt_dofadr[joints], np.arange(model.nv)])
    excuses = np.full(len(dofs) + model.na + model.nsensordata, "", object)
    if physics == "c" or not data.nefc:
        return 1, excuses

    def excuse(rows: np.ndarray, reason: str) -> None:
        """What these constraints move, directly or through others, and every sensor."""
        moved = np.isin(data.dof_island[dofs], data.efc_island[rows]) if data.nisland else True
        excuses[: len(dofs)][moved] = excuses[len(dofs) + model.na :] = reason

    engine, contacts = _ENGINES[physics], data.contact
    if stops_early(model):
        reason = (
            f"the model's constraint solver stops early, and at another point in {engine} than in "
            "MuJoCo"
        )
        excuse(np.arange(data.nefc), reason)
    angular = ~np.isin(model.geom_type[contacts.geom], ROUND) & (contacts.efc_address >= 0)[:, None]
    for geom in np.unique(contacts.geom[angular]):
        reason = f"{engine} finds other contact points than MuJoCo on {label(model, 'geom', geom)}"
        excuse(contacts.efc_address[(angular & (contacts.geom == geom)).any(1)], reason)
    return CONSTRAINED, excuses


def _follows(ours: np.ndarray, right: np.ndarray, other: np.ndarray, allowed: np.ndarray) -> bool:
    """Whether, where `other` departs from `right`, the engine mostly goes with it."""
    moved = np.abs(other - right) > FAINTEST * allowed
    nearer = np.abs(ours - other)[moved] < np.abs(ours - right)[moved] / 2
    return bool(nearer.sum() >= max(WITNESSES, len(nearer) * 2 / 3))


def _likeliest(errors: np.ndarray, effects: dict[str, np.ndarray]) -> str:
    """The features whose effects are large in the same places as the error."""

    def direction(values: np.ndarray) -> np.ndarray:
        bounded = np.nan_to_num(values).clip(0, LARGEST_ERROR).ravel()
        return bounded / (np.linalg.norm(bounded) or 1)

    cosines = {name: direction(errors) @ direction(each) for name, each in effects.items()}
    ranked = sorted(cosines, key=cosines.__getitem__, reverse=True)
    return " or ".join(name for name in ranked[:SUSPECTS] if cosines[name] > ALIKE)


def _repeated(steps: Steps, reduced: mujoco.MjModel) -> np.ndarray:
    try:
        mujoco.mj_setConst(reduced, mujoco.MjData(reduced))
        return steps.repeated(reduced)
    except mujoco.FatalError:  # the model cannot do without it
        return np.full(steps.after.shape, np.nan)


def _quantity(model: mujoco.MjModel, column: int) -> str:
    """What a column of `Steps.after` holds."""
    if column < model.nq:
        joint = np.searchsorted(model.jnt_qposadr, column, side="right") - 1
        return f"the position of {label(model, 'joint', joint)}"
    if (column := column - model.nq) < model.nv:
        return f"the velocity of {label(model, 'joint', model.dof_jntid[column])}"
    if (column := column - model.nv) < model.na:
        first = np.flatnonzero((model.actuator_actadr >= 0) & (model.actuator_actadr <= column))
        return f"the activation of {label(model, 'actuator', first[-1])}"
    sensor = np.searchsorted(model.sensor_adr, column - model.na, side="right") - 1
    return label(model, "sensor", sensor)


def side_by_side(rig: Rig, physics: str, horizon: int) -> Steps:
    """MJX and Warp take single time steps, over which float32 stays close even in a collision."""
    steps, substeps = MJX_STEPS, 1
    if physics == "c":
        steps, substeps = max(2, min(horizon, MAX_FOLLOWED_STEPS // rig.substeps)), rig.substeps
    length = min(horizon * rig.substeps, MAX_SCOUTED_STEPS)
    rig = dataclasses.replace(rig, physics=physics, substeps=substeps)
    generator = np.random.default_rng(0)
    starts = _moments(rig, length, generator)
    return _taken(rig, starts, _ctrls(rig.model, (EPISODES * MOMENTS, steps), generator))


def _retaken(steps: Steps, **options: Any) -> Steps:
    """The same runs, with other values for some of the model's options."""
    rig = dataclasses.replace(steps.rig, model=with_options(steps.rig.model, **options))
    return _taken(rig, steps.starts, steps.ctrls)


@backend.numerics()
def _taken(rig: Rig, starts: State, ctrls: np.ndarray) -> Steps:
    states, step = [starts], _program(rig.engine)
    for ctrl in ctrls.swapaxes(0, 1):
        states.append(jax.device_get(host_faults.run(step, states[-1], ctrl, rig.engine.params)))
    rows = np.stack([_row(state) for state in states], axis=1).astype(np.float64)
    return Steps(rig, starts, ctrls, rows[:, :-1], rows[:, 1:])


@functools.lru_cache(KEPT_PROGRAMS)
def _program(engine: Any) -> Callable[..., State]:
    """Tasks on one model share it in MJX, where it may take a minute to compile."""
    step = jax.vmap(functools.partial(advance, engine), (0, 0, None))
    return jax.jit(step, compiler_options=compiler.options())


@backend.numerics()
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
        ctrls = _ctrls(model, (MOMENTS,), generator) * (0.1 if episode % 2 else 1)
        for wait, ctrl in zip(np.diff(times, prepend=0), ctrls, strict=True):
            data.ctrl[:] = ctrl
            mujoco.mj_step(model, data, int(wait))
            seen = {name: np.float32(getattr(data, name)) for name in _PARTS}
            moments.append(state.replace(**seen))
    return jax.tree.map(lambda *leaves: np.stack(leaves), *moments)


def _ctrls(
    model: mujoco.MjModel, shape: tuple[int, ...], generator: np.random.Generator
) -> np.ndarray:
    low, high = np.where(model.actuator_ctrllimited, model.actuator_ctrlrange.T, [[-1], [1]])
    return generator.uniform(low, high, (*shape, model.nu)).astype(np.float32)


def _row(state: Any) -> np.ndarray:
    return np.concatenate([getattr(state, name) for name in _PARTS], axis=-1)
