"""Does an engine step the user's model as plain MuJoCo does? If not, what is the cause?"""

import dataclasses
from collections import Counter

import mujoco
import numpy as np

from rcjax._errors import InputError, summarise
from rcjax.tasks.physics import features, side_by_side
from rcjax.tasks.physics.model import ROUND, label, quiet, stops_early
from rcjax.tasks.physics.rig import Rig

# A number may be off by this share of its change in a step, beyond the rounding of a float32.
TOLERANCE, ROUNDING = 0.01, 1e-5
# So many times more where MJX solves stiff contacts in float32.
CONSTRAINED = 10
# A contact or a limit that is about to begin may fall either way, so a few steps always differ.
STRAY_SHARE, STRAY_STEPS = 0.05, 3
# A feature is judged by at least this many numbers, each moved by this share of its tolerance.
WITNESSES, FAINTEST = 8, 0.2
# The cosine between the errors and the effects of a feature, above which it is a suspect.
ALIKE, SUSPECTS = 0.7, 3
# In that cosine, no error counts for more than this many tolerances.
LARGEST_ERROR = 20

_ENGINES = {"c": "the C engine", "mjx": "MJX", "warp": "Warp"}
# MuJoCo's default solver.
_CONVERGED = {
    name: getattr(mujoco.MjOption(), name)
    for name in ("solver", "iterations", "ls_iterations", "tolerance")
}


@dataclasses.dataclass(frozen=True)
class Mismatch:
    """It is not `wrong` if the engine only approximates the same physics in another way."""

    message: str
    wrong: bool


@quiet
def mismatch(rig: Rig, physics: str, horizon: int) -> Mismatch | None:
    try:
        return _mismatch(side_by_side.run(rig, physics, horizon), physics)
    except InputError:
        raise
    except Exception as error:
        advice = "try the model in MuJoCo alone" if physics == "c" else "use physics=c"
        cause = f"{_ENGINES[physics]} cannot step the model ({summarise(error)})"
        return Mismatch(f"{cause}; {advice}", wrong=True)


def _mismatch(steps: side_by_side.Steps, physics: str) -> Mismatch | None:
    """A fault could hide behind what excuses a difference, so it is also sought without that."""
    model = steps.rig.model
    if physics != "c" and _meets_constraints(steps):
        flags = model.opt.disableflags | int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
        if found := _judged(side_by_side.retaken(steps, disableflags=flags), physics):
            return found
    found = _judged(steps, physics)
    if found and not found.wrong and stops_early(model):
        converged = _judged(side_by_side.retaken(steps, **_CONVERGED), physics)
        return converged if converged and converged.wrong else found
    return found


def _meets_constraints(steps: side_by_side.Steps) -> bool:
    counts: list[int] = []
    steps.repeated(steps.rig.model, lambda data: counts.append(data.nefc))
    return any(counts)


def _judged(steps: side_by_side.Steps, physics: str) -> Mismatch | None:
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
        reason = f"the model's solver stops early, and at another point in {engine} than in MuJoCo"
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


def _repeated(steps: side_by_side.Steps, reduced: mujoco.MjModel) -> np.ndarray:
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
