"""Does an engine step the user's model as plain MuJoCo does? If not, what is the cause?"""

import dataclasses
from collections import Counter

import mujoco
import numpy as np

from rcjax._errors import InputError, summarise
from rcjax.tasks.physics import features, memory, side_by_side
from rcjax.tasks.physics.model import ROUND, label
from rcjax.tasks.physics.rig import Rig

# A number may be off by this share of its change in a step, beyond the rounding of a float32.
TOLERANCE, ROUNDING = 0.01, 1e-5
# So many times more where MJX solves stiff contacts in float32.
CONSTRAINED = 10
# A contact or a limit that is about to begin may fall either way, so a few steps always differ.
STRAY_SHARE, STRAY_STEPS = 0.05, 3
# Where MJX approximates in its own way, it is worth a word if it is this many tolerances off.
ROUGH, ROUGH_SHARE = 20, 0.25
# A feature is judged by at least this many numbers, each moved by this share of its tolerance.
WITNESSES, FAINTEST = 8, 0.2
# The cosine between the errors and the effects of a feature, above which it is a suspect.
ALIKE, SUSPECTS = 0.7, 3

_ENGINES = {"c": "the C engine", "mjx": "MJX", "warp": "Warp"}


@dataclasses.dataclass(frozen=True)
class Mismatch:
    """It is not `wrong` if the engine only approximates the same physics in another way."""

    message: str
    wrong: bool


def mismatch(rig: Rig, physics: str, horizon: int) -> Mismatch | None:
    model, engine = rig.model, _ENGINES[physics]
    remedy = "take it out" if physics == "c" else "take it out, or use physics=c"
    try:
        steps = side_by_side.run(rig, physics, horizon)
    except InputError:
        raise
    except Exception as error:
        advice = "try the model in MuJoCo alone" if physics == "c" else "use physics=c"
        return Mismatch(f"{engine} cannot step the model ({summarise(error)}); {advice}", True)
    notes: list[tuple[int, str]] = []
    right = steps.repeated(model, lambda data: notes.append(_latitude(model, data, physics)))
    sound = np.isfinite(right).all(-1) & np.isfinite(steps.before).all(-1)
    if not sound.any():
        return None  # the model diverges in MuJoCo too, which its episodes will show
    ours, right = steps.after[sound], right[sound]
    factors, excused = (np.array(each)[sound.ravel()] for each in zip(*notes, strict=True))
    change = np.abs(right - steps.before[sound])
    allowed = TOLERANCE * (change + np.median(change, 0)) + ROUNDING * (1 + np.abs(right))
    errors = np.nan_to_num(np.abs(ours - right) / allowed, nan=np.inf)
    if errors.max() < FAINTEST:
        return None

    others = {name: _repeated(steps, each)[sound] for name, each in features.without_each(model)}
    ignored = [name for name, other in others.items() if _follows(ours, right, other, allowed)]
    if ignored:
        return Mismatch(f"{engine} ignores {' and '.join(ignored)}; {remedy}", wrong=True)

    def example(rows: np.ndarray) -> str:
        """The number that is most often off, where it is off by a typical amount."""
        column = int((errors[rows] > 1).sum(0).argmax())
        off = np.flatnonzero(rows & (errors[:, column] > 1))
        row = off[errors[off, column].argsort()[len(off) // 2]]
        return (
            f"after a step, {_quantity(model, column)} is {ours[row, column]:.6g} in {engine} and "
            f"{right[row, column]:.6g} in MuJoCo"
        )

    worst, exact = errors.max(1), excused == ""
    if (worst > factors)[exact].sum() > max(STRAY_STEPS, STRAY_SHARE * exact.sum()):
        effects = {name: (np.abs(each - right) / allowed)[exact] for name, each in others.items()}
        cause = _likeliest(errors[exact], effects) or "a feature that acts on it"
        return Mismatch(f"{example(exact)}, probably from {cause}; {remedy}", wrong=True)
    rough = ~exact & (worst > ROUGH)
    if rough.sum() > max(STRAY_STEPS, ROUGH_SHARE * (~exact).sum()):
        [(excuse, _)] = Counter(excused[rough].tolist()).most_common(1)
        message = f"{excuse}: {example(rough)}; for MuJoCo's own steps, use physics=c"
        return Mismatch(message, wrong=False)
    return None


def _latitude(model: mujoco.MjModel, data: mujoco.MjData, physics: str) -> tuple[int, str]:
    """For the step that `data` has taken: a factor on the tolerance, and any excuse to pass it."""
    if physics == "c" or not data.nefc:
        return 1, ""
    pairs, engine, excuse = data.contact.geom, _ENGINES[physics], ""
    if memory.stops_early(model):
        excuse = f"the model's solver stops early, and at another point in {engine} than in MuJoCo"
    for geom in pairs[~np.isin(model.geom_type[pairs], ROUND)][:1]:
        excuse = f"{engine} finds other contact points than MuJoCo on {label(model, 'geom', geom)}"
    return CONSTRAINED, excuse


def _follows(ours: np.ndarray, right: np.ndarray, other: np.ndarray, allowed: np.ndarray) -> bool:
    """Whether, where `other` departs from `right`, the engine mostly goes with it."""
    moved = np.abs(other - right) > FAINTEST * allowed
    nearer = np.abs(ours - other)[moved] < np.abs(ours - right)[moved] / 2
    return bool(nearer.sum() >= max(WITNESSES, len(nearer) * 2 / 3))


def _likeliest(errors: np.ndarray, effects: dict[str, np.ndarray]) -> str:
    """The features whose effects are large in the same places as the error."""

    def direction(values: np.ndarray) -> np.ndarray:
        bounded = np.nan_to_num(values).clip(0, ROUGH).ravel()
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
