"""Where sweeps run, and at what precision."""

import contextlib
import os
from collections.abc import Iterator

import jax
import numpy as np
from jax.sharding import Mesh

AXIS = "cells"
PRECISION = "highest"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def use_every_core() -> None:
    """Make each core a CPU device, unless the user chose a number. Call before JAX computes."""
    chosen = jax.config.jax_num_cpu_devices > 0  # type: ignore[attr-defined]
    if chosen or "host_platform_device_count" in os.environ.get("XLA_FLAGS", ""):
        return
    # JAX refuses once it has started; the sweep then runs on the devices that exist.
    with contextlib.suppress(RuntimeError):
        jax.config.update("jax_num_cpu_devices", cores())


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def kind() -> str:
    return jax.local_devices()[0].device_kind


def mesh() -> Mesh:
    return Mesh(np.array(jax.local_devices()), (AXIS,))


def block_width() -> int:
    """Cells per device and call: few enough for a CPU's cache, or enough to occupy a GPU."""
    return 4 if on_cpu() else 64


def compiler_options() -> dict[str, int]:
    """On a CPU, LLVM's higher levels double the time to compile and gain little on these loops."""
    return {"xla_backend_optimization_level": 1} if on_cpu() else {}


@contextlib.contextmanager
def numerics() -> Iterator[None]:
    """Plain float32, whatever the caller has set. Newer GPUs would round products to TF32."""
    with jax.enable_x64(False), jax.default_matmul_precision(PRECISION):
        yield


def describe() -> dict[str, str | int]:
    """What a run records about the machine."""
    return {
        "device": kind(),
        "devices": jax.local_device_count(),
        "block_width": block_width(),
        "precision": f"float32, {PRECISION}",
    }
