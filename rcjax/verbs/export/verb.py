"""`rcjax.export`: a run's policy with its adapter, as one ONNX file."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, Unpack

from rcjax import _options
from rcjax._errors import InputError, user_path
from rcjax.core import backend
from rcjax.results import files, loading
from rcjax.verbs.export import command, kept

# In a file's metadata: a digest of the run and the graph.
SIGNATURE = "rcjax.signature"
LAYOUT = "rcjax.state"


@_options.takes(command.Options)
def export(
    run: kept.Run, path: str | os.PathLike[str], **options: Unpack[command.Options]
) -> dict[str, Any]:
    """Write a run's policy and its adapter as one ONNX file, which needs no rcjax to run.

    The graph takes a batch of any size as `observation`, in the task's own units, and gives
    `action`. If the policy has memory, or its task has `obs.history`, the graph also takes `state`
    and gives `next_state`. The file is written only if onnxruntime agrees with the JAX policy on
    sample observations.

    The result is a dictionary with the `path`, and the `largest_error` of an action on those
    samples.

    Example:
        >>> trained = rcjax.train("cartpole-up", preset="quick", progress=False)
        >>> rcjax.export(trained, "policy.onnx")["path"]
        'policy.onnx'

    Args:
        run: a result, or the folder in which it was saved.
        path: the file to write, which must end in `.onnx`.
    """
    from rcjax.verbs.export import onnx_file  # ONNX is slow to import

    place = user_path(path)
    if place.suffix.lower() != ".onnx" or place.is_dir():
        raise InputError(f"{place} is not the name of an ONNX file; end it in .onnx")
    result = loading.load(run) if isinstance(run, str | os.PathLike) else run
    act = kept.load_policy(
        result, adapted=not options["unadapted"], **_options.part(command.Kept, options)
    )
    identity = json.dumps(result.to_dict(), sort_keys=True).encode()
    if not options["force"] and os.path.lexists(place) and not _is_signed(place, identity):
        raise InputError(
            f"{place} exists, and is not an export of this run; choose another name, or replace "
            "it with --force"
        )
    policy = onnx_file.Stateful(act, onnx_file.stacked_by(kept.task_of(result, options)))
    with backend.numerics():
        if policy.size:
            about = {LAYOUT: json.dumps(policy.layout)}
            saved = onnx_file.convert(
                policy, policy.shape, policy.discrete, state_size=policy.size, metadata=about
            )
        else:
            saved = onnx_file.convert(act, policy.shape, policy.discrete)
        error, is_allowed = onnx_file.largest_error(policy, saved)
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
