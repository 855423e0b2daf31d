"""MJX, imported quietly, and with defaults that hold on any process of a job."""

import contextlib
import contextvars
import io
from collections.abc import Iterator
from typing import Any

import jax

# It reports its optional backends on standard output, which is ours.
with contextlib.redirect_stdout(io.StringIO()):
    from mujoco import mjx
    from mujoco.mjx import warp as mjx_warp
    from mujoco.mjx._src import io as mjx_io

__all__ = ["mjx", "mjx_warp", "portable"]

_portable = contextvars.ContextVar("portable", default=False)
_their_defaults = mjx_io._resolve_impl_and_device


@contextlib.contextmanager
def portable() -> Iterator[None]:
    """Here `put_model` and `make_data` default to MJX's JAX, and bind arrays to no device.

    Else they follow `MJX_GPU_DEFAULT_WARP`, and name a device, which enters a task's fingerprint.
    brax and Playground call them with no way to say otherwise.
    """
    token = _portable.set(True)
    try:
        yield
    finally:
        _portable.reset(token)


def _defaults(impl: Any, device: Any = None) -> tuple[Any, Any]:
    if device is None and _portable.get():
        return mjx.Impl(impl or "jax"), None
    impl, chosen = _their_defaults(impl, device)
    # MJX takes the job's first device, which only the first process can use.
    if device is None and chosen.process_index != jax.process_index():
        chosen = jax.local_devices(backend=chosen.platform)[0]
    return impl, chosen


mjx_io._resolve_impl_and_device = _defaults
