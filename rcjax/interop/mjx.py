"""MJX, imported quietly, and with defaults that hold on any process of a job."""

import contextlib
import contextvars
import functools
import io
from collections.abc import Iterator
from typing import Any

import jax

from rcjax.interop.overrides import Override

# It reports its optional backends on standard output, which is ours.
with contextlib.redirect_stdout(io.StringIO()):
    from mujoco import mjx
    from mujoco.mjx import warp as mjx_warp
    from mujoco.mjx._src import io as mjx_io

__all__ = ["mjx", "mjx_warp", "portable", "use_local_devices"]

_portable = contextvars.ContextVar("portable", default=False)


def _defaults(theirs: Any, impl: Any, device: Any = None) -> tuple[Any, Any]:
    if device is None and _portable.get():
        return mjx.Impl(impl or "jax"), None
    return theirs(impl, device)  # for the caller's other threads


_our_defaults = Override.of(
    mjx_io, "_resolve_impl_and_device", lambda theirs: functools.partial(_defaults, theirs)
)


@contextlib.contextmanager
def portable() -> Iterator[None]:
    """Here `put_model` and `make_data` default to MJX's JAX, and bind arrays to no device.

    Else they follow `MJX_GPU_DEFAULT_WARP`, and name a device, which enters a task's fingerprint.
    brax and Playground call them with no way to say otherwise.
    """
    token = _portable.set(True)
    try:
        with _our_defaults:
            yield
    finally:
        _portable.reset(token)


@functools.cache
def use_local_devices() -> None:
    """MJX takes the job's first device, without which it cannot run on any other process."""
    theirs = mjx_io._resolve_impl_and_device

    def resolve(impl: Any, device: Any = None) -> tuple[Any, Any]:
        return theirs(impl, device or jax.local_devices()[0])

    if jax.process_index():
        mjx_io._resolve_impl_and_device = resolve
