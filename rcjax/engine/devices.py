"""Where stages run."""

import functools
import os
from typing import Any

import jax
from jaxlib import xla_client

from rcjax.core.purity import PRECISION as PRECISION
from rcjax.core.purity import numerics as numerics
from rcjax.engine import limits

AXIS = "cells"


def local() -> list[Any]:
    """This process's. On a CPU each core is a device, unless the user chose a number."""
    chosen = jax.config.jax_num_cpu_devices > 0  # type: ignore[attr-defined]
    chosen |= "host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    return jax.local_devices() if chosen or not on_cpu() else _cores()


@functools.cache
def _cores() -> list[Any]:
    """Of a client of rcjax's own. JAX's is the user's, and cannot grow once it has started."""
    client: Any = xla_client.make_cpu_client(num_devices=limits.cores())
    return client.devices()


def platform() -> str:
    return jax.default_backend()


def on_cpu() -> bool:
    return platform() == "cpu"


def accelerated() -> bool:
    """Whether to plan for an accelerator: wide blocks, and physics in MJX."""
    return not on_cpu()


def kind() -> str:
    return jax.local_devices()[0].device_kind
