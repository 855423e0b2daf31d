"""Where stages run."""

import functools
import os
from typing import Any

import jax
from jaxlib import xla_client

from rcjax.core import backend
from rcjax.engine import limits

AXIS = "cells"


def local() -> list[Any]:
    """This process's. On a CPU each core is a device, unless the user chose a number."""
    chosen = jax.config.jax_num_cpu_devices > 0  # type: ignore[attr-defined]
    chosen |= "host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    return jax.local_devices() if chosen or not backend.on_cpu() else _cores()


@functools.cache
def _cores() -> list[Any]:
    """Of a client of rcjax's own. JAX's is the user's, and cannot grow once it has started."""
    client: Any = xla_client.make_cpu_client(num_devices=limits.cores())
    return client.devices()


def kind() -> str:
    return jax.local_devices()[0].device_kind
