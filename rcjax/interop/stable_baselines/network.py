"""A Stable-Baselines3 policy in JAX, from the description and the arrays that a run stores."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rcjax.core.networks.recurrent import Recurrent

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


def function(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Callable | Recurrent:
    """From the task's observation to the action, or to the logits of all.

    The description has the `layers`, each a name and its number of arrays; and for a discrete
    observation, `one_hot`, its first number and how many there are. The network sees a window of
    frames, oldest first. `places` finds each frame's entries in the observation, and `order` the
    network's inputs in the window. The statistics have one row, or one for each frame.

    It is a `Recurrent` if it has LSTM layers, or if the task shows only the newest frame.
    """

    def normalised(frames: jax.Array) -> jax.Array:
        if "mean" not in arrays:
            return frames
        standard = (frames - arrays["mean"]) / arrays["std"] - arrays["remainder"]
        return jnp.clip(standard, -arrays["clip"], arrays["clip"])

    shown, size = arrays["places"].shape
    count = len(arrays["order"]) // size
    # Where frames were normalised before they were stacked, their padding stayed 0.
    by_frame = len(arrays.get("mean", ())) == 1 < count
    layers = [
        (name, [arrays[f"{depth}/{each}"] for each in range(weights)])
        for depth, (name, weights) in enumerate(description["layers"])
    ]
    zeros = {"frames": np.zeros((count - 1, size), np.float32)} if shown < count else {}
    for depth, (name, weights) in enumerate(layers):
        if name == "lstm":
            zeros[f"lstm{depth}"] = np.zeros((2, weights[1].shape[1]), np.float32)

    def step(state: dict[str, Any], observation: jax.Array) -> tuple[dict[str, Any], jax.Array]:
        if one_hot := description["one_hot"]:
            observation = jax.nn.one_hot(observation - one_hot[0], one_hot[1])
        frames, state = _taken(observation, arrays["places"]), {**state}
        window = normalised(frames) if by_frame else frames
        if shown < count:
            window = jnp.concatenate([state["frames"], window])
            state["frames"] = window[1:]
        elif by_frame:
            so_far = np.tri(count, dtype=np.float32) @ abs(frames).sum(1, keepdims=True)
            window = jnp.where((so_far == 0) & (np.arange(count)[:, None] < count - 1), 0, window)
        units = _taken(window if by_frame else normalised(window), arrays["order"])
        for depth, (name, weights) in enumerate(layers):
            if name == "lstm":
                state[f"lstm{depth}"] = _lstm(units, state[f"lstm{depth}"], *weights)
                units = state[f"lstm{depth}"][0]
            else:
                units = _LAYERS[name](units, *weights)
        return state, units

    return Recurrent(step, zeros) if zeros else lambda observation: step({}, observation)[1]


def _lstm(
    x: jax.Array, state: jax.Array, weight: np.ndarray, recurrence: np.ndarray, bias: np.ndarray
) -> jax.Array:
    """The state is the output above the cell. The gates are in PyTorch's order."""
    enter, keep, new, leave = jnp.split(x @ weight.T + state[0] @ recurrence.T + bias, 4)
    cell = jax.nn.sigmoid(keep) * state[1] + jax.nn.sigmoid(enter) * jnp.tanh(new)
    return jnp.stack([jax.nn.sigmoid(leave) * jnp.tanh(cell), cell])


def _taken(values: jax.Array, places: np.ndarray) -> jax.Array:
    in_order = (places.ravel() == np.arange(places.size)).all()
    return (values if in_order else values.ravel()[places.ravel()]).reshape(places.shape)
