"""A Stable-Baselines3 policy in JAX, from the description and the arrays that a run stores."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# Under the names of PyTorch's classes, with their default settings.
ACTIVATIONS: dict[str, Callable[..., jax.Array]] = {
    "CELU": jax.nn.celu,
    "ELU": jax.nn.elu,
    "GELU": functools.partial(jax.nn.gelu, approximate=False),
    "Hardswish": jax.nn.hard_swish,
    "Hardtanh": jax.nn.hard_tanh,
    "Identity": lambda x: x,
    "LeakyReLU": jax.nn.leaky_relu,
    "Mish": jax.nn.mish,
    "PReLU": lambda x, slope: jnp.where(x < 0, slope * x, x),
    "ReLU": jax.nn.relu,
    "ReLU6": jax.nn.relu6,
    "SELU": jax.nn.selu,
    "SiLU": jax.nn.silu,
    "Sigmoid": jax.nn.sigmoid,
    "Softplus": jax.nn.softplus,
    "Softsign": jax.nn.soft_sign,
    "Tanh": jnp.tanh,
}
_LAYERS: dict[str, Callable[..., jax.Array]] = {
    "affine": lambda x, weight, bias: x @ weight.T + bias,
    "scale": lambda x, centre, factor, bias: (x - centre) * factor + bias,
    "clip": jnp.clip,
    **ACTIVATIONS,
}


def function(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Any:
    """From the task's observation to the action, or to the logits of all.

    The description has the `layers`, each a name and its number of arrays; and for a discrete
    observation, `one_hot`, its first number and how many there are. The network sees a window of
    frames, oldest first. `places` finds each frame's entries in the observation, and `order` the
    network's inputs in the window. The statistics have one row, or one for each frame.
    """

    def normalised(frames: jax.Array) -> jax.Array:
        if "mean" not in arrays:
            return frames
        standard = (frames - arrays["mean"]) / arrays["std"] - arrays["remainder"]
        return jnp.clip(standard, -arrays["clip"], arrays["clip"])

    def act(observation: jax.Array) -> jax.Array:
        if one_hot := description["one_hot"]:
            observation = jax.nn.one_hot(observation - one_hot[0], one_hot[1])
        frames = _taken(observation, arrays["places"])
        window = normalised(frames)
        if len(arrays.get("mean", frames)) < len(frames):
            # Frames were normalised before they were stacked, so padding stayed 0.
            earlier = np.tri(len(frames), dtype=np.float32) @ abs(frames).sum(1, keepdims=True)
            is_newest = np.arange(len(frames))[:, None] == len(frames) - 1
            window = jnp.where((earlier == 0) & ~is_newest, 0, window)
        units = _taken(window, arrays["order"])
        for depth, (name, count) in enumerate(description["layers"]):
            units = _LAYERS[name](units, *(arrays[f"{depth}/{each}"] for each in range(count)))
        return units

    return act


def _taken(values: jax.Array, places: np.ndarray) -> jax.Array:
    in_order = (places.ravel() == np.arange(places.size)).all()
    return (values if in_order else values.ravel()[places.ravel()]).reshape(places.shape)
