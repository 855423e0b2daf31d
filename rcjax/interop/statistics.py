"""The observation statistics that an exported policy leaves out."""

import json
import math
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rcjax._errors import InputError, one_of, summarise
from rcjax.results.files import ZIP_DAMAGE

MAX_BYTES = 10**7
# That of Stable-Baselines3's VecNormalize, and of Gymnasium's NormalizeObservation.
EPSILON = 1e-8
# Two readings of the spread that are this close give the same policy.
TOLERANCE = 1e-3
_ALIASES = {"variance": "var", "clip_obs": "clip", "eps": "epsilon"}
_HOW = "save mean, var, clip and epsilon with numpy.savez, or as JSON"


class Moments(NamedTuple):
    """A policy sees `(observation - mean) / std`, clipped to ±`clip`."""

    mean: np.ndarray
    std: np.ndarray
    clip: Any


def read(
    path: Path, shape: tuple[int, ...], entries: Mapping[str, int] | None = None
) -> dict[str, np.ndarray]:
    """`mean`, `std` and `clip`. `entries` has the size of each part of a flattened Dict."""
    found = load(path)
    shapes = {"": shape}
    if entries and "" not in found and sum(entries.values()) == math.prod(shape):
        shapes = {key: (size,) for key, size in entries.items()}
    mean, std, clip = (each.reshape(shape) for each in joined(found, shapes))
    with np.errstate(over="ignore"):
        numbers = mean, std, found[""].clip if "" in found else clip
        return {k: np.asarray(v, np.float32) for k, v in zip(Moments._fields, numbers, strict=True)}


def load(path: Path, clip: float = np.inf) -> dict[str, Moments]:
    """From `mean`, and `var` or `std`; or for each entry of a Dict, from `mean/KEY` and so on.

    `clip` holds where the file gives none.
    """
    given: dict[str, dict[str, np.ndarray]] = {"": {}}
    for key, value in _entries(path):
        word, _, entry = key.partition("/")
        name = _ALIASES.get(word.strip().lower(), word.strip().lower())
        one_of(f"key in {path}:", name, ("mean", "var", "std", "epsilon", "clip", "count"))
        if name in given.setdefault(entry, {}):
            raise InputError(f"{path} gives {name} twice; keep one")
        given[entry][name] = _numbers(path, name, value)
    shared = given.pop("") if len(given) > 1 else {}
    if shared.keys() & {"mean", "var", "std"}:
        raise InputError(f"{path} has statistics both of entries and of the whole; keep one kind")
    return {entry: _moments(path, shared | own, clip) for entry, own in given.items()}


def joined(found: Mapping[str, Moments], shapes: Mapping[str, tuple[int, ...]]) -> Moments:
    """Flat, for entries of these shapes side by side. Those without statistics stay as they are."""
    if "" in found and "" not in shapes:
        shapes = {"": (sum(map(math.prod, shapes.values())),)}
    if unknown := sorted(found.keys() - shapes.keys()):
        raise InputError(
            f"the statistics have an entry {unknown[0]!r}, and the observations have none"
        )
    parts = []
    for key, shape in shapes.items():
        mean, std, clip = found.get(key, (np.zeros(shape), np.ones(shape), np.inf))
        flat = _flat("mean", mean, shape), _flat("the spread", std, shape)
        parts.append((*flat, np.full(math.prod(shape), clip, float)))
    return Moments(*map(np.concatenate, zip(*parts, strict=True)))


def _moments(path: Path, given: dict[str, np.ndarray], default_clip: float) -> Moments:
    spread = "std" if "std" in given else "var"
    for name in dict.fromkeys(["mean", spread, *given.keys() & {"var"}]):
        if name not in given or not 0 < given[name].size == given["mean"].size:
            raise InputError(f"{path} has no {name} for each observation; {_HOW}")
    clip = np.asarray(given.get("clip", default_clip))
    epsilon = np.asarray(given.get("epsilon", EPSILON))
    if clip.ndim or epsilon.ndim:
        raise InputError(f"in {path}, clip and epsilon must each be one number")
    with np.errstate(invalid="ignore", over="ignore"):
        std = given["std"] if spread == "std" else np.sqrt(given["var"] + epsilon)
        narrow = np.array([given["mean"].ravel(), std.ravel()], np.float32)
        if not (np.isfinite(narrow).all() and narrow[1].min() > 0):
            raise InputError(f"in {path}, mean must be finite, and {spread} finite and above 0")
        if spread == "std":
            _check_unambiguous(path, given, epsilon)
    if not clip > 0:
        raise InputError(f"in {path}, clip must be above 0")
    return Moments(given["mean"], std, float(clip))


def _entries(path: Path) -> Iterable[tuple[str, Any]]:
    """As pairs, since a dictionary would hide a key that is given twice."""
    if path.suffix.lower() not in (".npz", ".json"):
        raise InputError(f"statistics are .npz or .json, and a pickle is never opened; {_HOW}")
    try:
        _check_size(path.stat().st_size)
        if path.suffix.lower() == ".json":
            saved = json.loads(path.read_bytes(), object_pairs_hook=tuple)
            if not isinstance(saved, tuple):
                raise ValueError("it holds no object with keys")
            return saved
        with zipfile.ZipFile(path) as archive:
            _check_size(sum(each.file_size for each in archive.infolist()))
        with np.load(path) as arrays:
            return [*arrays.items()]
    except ZIP_DAMAGE as error:
        raise InputError(f"cannot read {path} ({summarise(error)}); {_HOW}") from error


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"it has over {MAX_BYTES // 10**6} MB")


def _numbers(path: Path, name: str, value: Any) -> np.ndarray:
    try:
        # NumPy would take `"clip": true` for a clip at 1.
        if np.asarray(value).dtype.kind in "bc":
            raise TypeError(f"it holds {np.asarray(value).dtype} values")
        return np.asarray(value, float)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"in {path}, {name} must be numbers ({summarise(error)})") from error


def _flat(name: str, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if values.size != math.prod(shape):
        raise InputError(
            f"the statistics have no {name} of {math.prod(shape)} observations, but of "
            f"{values.size}; give those of this policy's training"
        )
    own, wanted = (tuple(size for size in each if size > 1) for each in (values.shape, shape))
    if min(len(own), len(wanted)) > 1 and own != wanted:
        raise InputError(f"in the statistics, {name} has shape {values.shape}; give it {shape}")
    return values.ravel()


def _check_unambiguous(path: Path, given: dict[str, np.ndarray], epsilon: np.ndarray) -> None:
    """`std` is the divisor as it stands, so nothing beside it may suggest another."""
    std = given["std"].ravel()
    if "var" in given:
        others, beside = [np.sqrt(given["var"].ravel() + epsilon)], "var"
    elif "epsilon" in given:
        # Some libraries add it to the variance, and others to std.
        others, beside = [np.sqrt(std**2 + epsilon), std + epsilon], "epsilon"
    else:
        return
    if not np.allclose(others, std, TOLERANCE, 0):
        raise InputError(
            f"in {path}, std and {beside} suggest different divisors; give std alone, as the "
            "number that observations are divided by"
        )
