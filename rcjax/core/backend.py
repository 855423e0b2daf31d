"""What JAX computes on, and at what precision."""

import contextlib
from collections.abc import Iterator

import jax

PRECISION = "highest"


def platform() -> str:
    return jax.default_backend()


def on_cpu() -> bool:
    return platform() == "cpu"


def accelerated() -> bool:
    """Whether to plan for an accelerator: wide blocks, and physics in MJX."""
    return not on_cpu()


@contextlib.contextmanager
def numerics() -> Iterator[None]:
    """Plain float32, whatever the caller has set. Newer GPUs would round products to TF32."""
    # A CPU's default is its highest. Told so by name, XLA 0.12.2 stops vectorising small products.
    precision = "default" if jax.default_backend() == "cpu" else PRECISION
    with jax.enable_x64(False), jax.default_matmul_precision(precision):
        yield
