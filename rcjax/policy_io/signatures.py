"""Code is never stored. A run keeps a few of its outputs, by which to know it when it is passed."""

import jax
import jax.numpy as jnp
import numpy as np

from rcjax.engine import devices
from rcjax.networks.coordinates import OneHot
from rcjax.networks.maps import Map
from rcjax.policy_io import samples
from rcjax.policy_io.imported import Imported

# In the target's coordinates. Another device rounds otherwise.
TOLERANCE = 1e-3


def take(network: Map) -> dict[str, np.ndarray]:
    """In the source's coordinates, small offsets are observations like the task's own."""
    size, discrete = network.source.size, isinstance(network.source, OneHot)
    # Of a discrete set, all elements, and as their numbers: one-hot, they would take size².
    inputs = np.arange(size, dtype=np.int32) if discrete else samples.offsets((size,)).T
    return {"inputs": inputs, "outputs": _outputs(network, inputs)}


def difference(network: Map, signature: dict[str, np.ndarray]) -> str | None:
    """How the network differs from the one whose signature this is, if it does."""
    found = _outputs(network, signature["inputs"])
    tolerance = TOLERANCE if found.dtype.kind == "f" else 0
    agree = np.isclose(found, signature["outputs"], tolerance, tolerance, equal_nan=True).all(0)
    if agree.all():
        return None
    return (
        f"gives something else for {np.sum(~agree)} of the {agree.size} inputs that the run kept; "
        "pass the code as it was in the run"
    )


def _outputs(network: Map, inputs: np.ndarray) -> np.ndarray:
    def apply(inputs: jax.Array) -> jax.Array:
        discrete = isinstance(network.source, OneHot)
        seen = OneHot(network.source.size).features(inputs) if discrete else inputs
        now = jnp.pad(seen, ((0, network.memory_size), (0, 0)))
        if network.memory_size:  # a second step shows what it keeps
            action = jnp.zeros((network.target.size, seen.shape[1]))
            now = jnp.concatenate([seen[:, ::-1], network.remember(now, action)])
        outputs = network(now)
        # A policy's logits may be its guide's, which is not restored. Its choices are its own.
        if isinstance(network.space, Imported) and isinstance(network.target, OneHot):
            return outputs.argmax(0, keepdims=True)
        return outputs

    # The user may load a policy inside a function that is being traced.
    with devices.numerics(), jax.core.eval_context():
        return np.asarray(jax.jit(apply)(inputs))
