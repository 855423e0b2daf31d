"""Several processes on one run. Each replays the whole estimator, and computes a share of cells."""

import contextlib
import contextvars
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from rcjax._errors import InputError, whole_number

# Messages are padded to one of these sizes, or cut to the last, since each size compiles.
PARCELS = (2**12, 2**18, 2**24)
MAX_PROCESSES = 4096
_LEAVING = -1

_together = contextvars.ContextVar("together", default=False)
T = TypeVar("T")


class _Deserted(ConnectionError):
    def __init__(self) -> None:
        super().__init__("another process of this run has stopped; repeat the command to resume")


def join(coordinator: str | None, processes: int | None, process: int | None) -> None:
    """Start JAX's distributed runtime, if these or Slurm name several processes."""
    given = [each is not None for each in (coordinator, processes, process)]
    if any(given):
        if not all(given):
            raise InputError("give --coordinator, --processes and --process together")
        count = whole_number("processes", processes, low=1, high=MAX_PROCESSES)
        whole_number("process", process, low=0, high=count - 1)
        if not str(coordinator).rpartition(":")[2].isdecimal() or ":" not in str(coordinator):
            raise InputError(f"cannot read coordinator {coordinator!r}; write it as HOST:PORT")
    elif "SLURM_STEP_NODELIST" not in os.environ or os.environ.get("SLURM_NTASKS", "1") == "1":
        return
    # That service would take SIGTERM for itself, and no checkpoint would be written.
    jax.config.update("jax_enable_preemption_service", False)
    detection = "deactivate" if any(given) else "slurm"
    jax.distributed.initialize(coordinator, processes, process, cluster_detection_method=detection)


@contextlib.contextmanager
def together() -> Iterator[None]:
    """Inside, JAX's processes all make the same calls, and divide the cells."""
    token = _together.set(True)
    try:
        yield
    except BaseException as error:
        if count() > 1 and not isinstance(error, _Deserted):
            with contextlib.suppress(_Deserted):  # the others may be waiting for this one
                _lengths(_LEAVING)
        raise
    finally:
        _together.reset(token)


def count() -> int:
    return jax.process_count() if _together.get() else 1


def rank() -> int:
    return jax.process_index() if _together.get() else 0


def share(work: Sequence[T]) -> Sequence[T]:
    return work[rank() :: count()]


def pooled(own: list[bytes], total: int) -> list[bytes]:
    """From each process's results for its `share`, those for the whole work. They have one size."""
    if count() == 1:
        return own
    results = [b""] * total
    messages = _gather(b"".join(own))
    size = sum(map(len, messages)) // total
    for sender, message in enumerate(messages):
        results[sender :: count()] = [message[i : i + size] for i in range(0, len(message), size)]
    return results


def by_first(action: Callable[[], bytes]) -> bytes:
    """The first process acts, and all get its answer or its refusal."""
    if count() == 1:
        return action()
    try:
        message = b"+" + action() if rank() == 0 else b""
    except InputError as error:
        message = b"-" + os.fsencode(str(error))
    message = _gather(message)[0]
    if message.startswith(b"-"):
        raise InputError(os.fsdecode(message[1:]))
    return message[1:]


def _gather(message: bytes) -> list[bytes]:
    lengths = _lengths(len(message))
    if _LEAVING in lengths:
        raise _Deserted
    parcel = next((size for size in PARCELS if size >= lengths.max()), PARCELS[-1])
    parts = [
        _all(np.frombuffer(message[start : start + parcel].ljust(parcel, b"\0"), np.uint8))
        for start in range(0, lengths.max(), parcel)
    ]
    return [
        b"".join(part[sender].tobytes() for part in parts)[:length]
        for sender, length in enumerate(lengths)
    ]


def _lengths(own: int) -> np.ndarray:
    return _all(np.array([own], np.int64).view(np.uint8)).view(np.int64)[:, 0]


def _all(data: np.ndarray) -> np.ndarray:
    try:
        return np.array(multihost_utils.process_allgather(data))
    except (ValueError, jax.errors.JaxRuntimeError) as error:
        raise _Deserted from error
