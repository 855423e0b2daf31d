"""`rcjax.export`: a run's policy with its adapter, as one ONNX file."""

import os
from typing import Any, Unpack

import jax
import numpy as np

from rcjax import _options
from rcjax._errors import InputError, user_path
from rcjax.engine import devices
from rcjax.networks.coordinates import Coordinates, OneHot
from rcjax.policy_io import kept, samples
from rcjax.results import files

# A share of the largest action. Rounding in float32 stays far below it.
TOLERANCE = 1e-3


@_options.takes(_options.Export)
def export(
    run: kept.Run, path: str | os.PathLike[str], **options: Unpack[_options.Export]
) -> dict[str, Any]:
    """Write the encoder, the policy and the decoder as one graph, which needs no rcjax to run.

    It takes a batch of any size as `observation`, in the task's own units, and gives `action`.
    The file is written only if onnxruntime agrees with the JAX policy on sample observations.

    Args:
        run: a result, or the folder in which it was saved.
        path: the file, which ends in `.onnx`.

    The answer has the `path`, and the `largest_error` of an action on those samples.
    """
    from rcjax.policy_io import onnx_check, onnx_export  # ONNX is slow to import

    place = user_path(path)
    if place.suffix.lower() != ".onnx" or place.is_dir():
        raise InputError(f"{place} is no name for an ONNX file; end it in .onnx")
    act = kept.load_policy(
        run, adapted=not options["unadapted"], **_options.part(_options.Kept, options)
    )
    with devices.numerics():
        saved = onnx_export.convert(act, act._source.shape, isinstance(act._source, OneHot))
        inputs = _samples(act._source)
        wanted = np.asarray(jax.vmap(act)(inputs))
    found = onnx_check.actions(saved, [inputs, inputs[:1]])
    error = max(float(np.abs(each - wanted[: len(each)]).max()) for each in found)
    if not error <= TOLERANCE * (
        0 if isinstance(act._target, OneHot) else max(1, np.abs(wanted).max())
    ):
        raise InputError(
            f"in onnxruntime an action differs from the policy's by {error:.3g}, so {place} was "
            "not written; use load_policy"
        )
    files.write(place, saved)
    return {"path": os.fspath(place), "largest_error": error}


def _samples(space: Coordinates) -> np.ndarray:
    """From the middle of what the task shows to far beyond it."""
    if isinstance(space, OneHot):
        return space.start + np.arange(space.size, dtype=np.int64)
    offsets = samples.offsets((space.size,)) @ space.colouring.T
    return (space.centre.T + offsets).reshape(-1, *space.shape).astype(np.float32)
