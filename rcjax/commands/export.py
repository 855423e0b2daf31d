"""`rcjax.export`: a run's policy with its adapter, as one ONNX file."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from rcjax._errors import InputError, user_path
from rcjax.engine import devices
from rcjax.networks.coordinates import Coordinates, OneHot
from rcjax.policy_io import kept, samples
from rcjax.policy_io.imported import Function
from rcjax.results import files, loading

# A share of the largest action. Rounding in float32 stays far below it.
TOLERANCE = 1e-3
# In a file's metadata: a digest of the run and the graph.
SIGNATURE = "rcjax.signature"


def export(
    run: kept.Run,
    path: str | os.PathLike[str],
    *,
    unadapted: bool = False,
    force: bool = False,
    source: int | str | None = None,
    target: int | str | None = None,
    solver: int | None = None,
    encoder: nn.Module | None = None,
    decoder: nn.Module | None = None,
    policy: Function | str | None = None,
) -> dict[str, Any]:
    """Write the encoder, the policy and the decoder as one graph, which needs no rcjax to run.

    It takes a batch of any size as `observation`, in the task's own units, and gives `action`.
    The file is written only if onnxruntime agrees with the JAX policy on sample observations.

    Args:
        run: a result, or the folder in which it was saved.
        path: the file, which ends in `.onnx`.
        unadapted: whether to write the policy alone.
        force: whether to replace a file that is no export of this run.

    The other options are those of `load_policy`. The answer has the `path`, and the
    `largest_error` of an action on those samples.
    """
    from rcjax.policy_io import onnx_check, onnx_export  # ONNX is slow to import

    place = user_path(path)
    if place.suffix.lower() != ".onnx" or place.is_dir():
        raise InputError(f"{place} is no name for an ONNX file; end it in .onnx")
    result = loading.load(run) if isinstance(run, str | os.PathLike) else run
    code: dict[str, Any] = {"encoder": encoder, "decoder": decoder, "policy": policy}
    act = kept.load_policy(
        result, adapted=not unadapted, source=source, target=target, solver=solver, **code
    )
    identity = json.dumps(result.to_dict(), sort_keys=True).encode()
    if not force and os.path.lexists(place) and not _is_signed(place, identity):
        raise InputError(
            f"{place} exists, and is no export of this run; choose another name, or replace it "
            "with --force"
        )
    with devices.numerics():
        saved = onnx_export.convert(act, act._source.shape, isinstance(act._source, OneHot))
        inputs = _samples(act._source)
        found = onnx_check.actions(saved, [inputs, inputs[:1]])
        error, is_allowed = _largest_error(act, inputs, found)
    if not is_allowed:
        raise InputError(
            f"in onnxruntime an action differs from the policy's by {error:.3g}, so {place} was "
            "not written; use load_policy"
        )
    try:
        files.write(place, _signed(saved, identity))
    except OSError as failure:
        raise files.Unsaved(
            f"cannot write {place} ({failure.strerror or failure}); make room, or choose another "
            "place"
        ) from failure
    return {"path": os.fspath(place), "largest_error": error}


def _samples(space: Coordinates) -> np.ndarray:
    """From the middle of what the task shows to far beyond it, and then zeros and whole numbers."""
    if isinstance(space, OneHot):
        return np.arange(space.size, dtype=np.int64)
    offsets = samples.offsets((space.size,)) @ space.colouring.T
    found = np.vstack([space.centre.T + offsets, samples.corners(space.size)])
    return found.reshape(-1, *space.shape).astype(np.float32)


def _largest_error(act: Any, inputs: np.ndarray, found: list[np.ndarray]) -> tuple[float, bool]:
    """And whether it is allowed. Where the policy jumps, rounding may take either side."""
    from rcjax.policy_io.onnx_check import differences

    rows = np.concatenate([np.arange(len(batch)) for batch in found])

    def acted(inputs: np.ndarray) -> np.ndarray:
        return np.asarray(jax.vmap(act)(inputs)).reshape(len(inputs), -1)[rows]

    wanted = acted(inputs)
    given = np.concatenate(found).reshape(wanted.shape)
    least, allowed = differences(given, wanted).max(1), np.zeros(len(rows))
    if not isinstance(act._target, OneHot):
        sizes = np.nan_to_num(abs(wanted), posinf=0).max(1)
        usual = max(sizes[: samples.COUNT].max(), min(1, abs(act._target.colouring).max()))
        allowed = TOLERANCE * np.maximum(sizes, usual)
    for nearby in samples.nudged(inputs) if inputs.dtype.kind == "f" else ():
        if (least > allowed).any():
            least = np.minimum(least, differences(given, acted(nearby)).max(1))
    return float(least.max()), bool((least <= allowed).all())


def _signed(saved: bytes, identity: bytes) -> bytes:
    import onnx

    model = onnx.load_from_string(saved)
    others = {each.key: each.value for each in model.metadata_props if each.key != SIGNATURE}
    onnx.helper.set_model_props(model, others)
    digest = hashlib.sha256(identity + model.SerializeToString()).hexdigest()
    onnx.helper.set_model_props(model, others | {SIGNATURE: digest})
    return model.SerializeToString()


def _is_signed(place: Path, identity: bytes) -> bool:
    """An export that was edited since is the user's own work."""
    from google.protobuf.message import DecodeError

    try:
        saved = place.read_bytes()
        return _signed(saved, identity) == saved
    except (OSError, DecodeError):
        return False
