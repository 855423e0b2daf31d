"""The deterministic policy in a checkpoint of brax's PPO or SAC, held to brax's own inference."""

import functools
import importlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError, one_of, summarise
from rcjax.core import backend
from rcjax.core.spaces import Box, Space
from rcjax.interop import samples

_CONFIGURATIONS = "*_network_config.json"
_ACTIVATIONS = (
    *("celu", "elu", "gelu", "hard_sigmoid", "hard_silu", "hard_swish", "hard_tanh", "leaky_relu"),
    *("mish", "relu", "relu6", "selu", "sigmoid", "silu", "soft_sign", "softplus", "swish", "tanh"),
)
# flax's default, which brax keeps.
_LAYER_NORM_EPSILON = 1e-6
TOLERANCE = 1e-3


def find(folder: Path) -> Path | None:
    """The configuration in a checkpoint's folder, or in the last of a folder of them."""
    found = [*folder.glob(_CONFIGURATIONS)] or folder.glob(f"[0-9]*/{_CONFIGURATIONS}")
    # Steps need not be written with as many digits each.
    return max(found, key=lambda path: (path.parent.name.zfill(32), path.name), default=None)


def read(configuration: Path) -> tuple[dict[str, Any], dict[str, np.ndarray], Callable[..., None]]:
    """A description and arrays for `function`, and what compares that function with brax's."""
    if (agent := configuration.name.partition("_")[0]) not in ("ppo", "sac"):
        # The checkpoint of behaviour cloning does not say whether tanh squashes the actions.
        raise InputError(
            f"{configuration} is of neither PPO nor SAC; pass brax's inference as a JAX function"
        )
    from rcjax.interop import mjx  # noqa: F401, I001  brax would import MJX aloud
    from brax.training import checkpoint

    try:
        # brax's own reader of this file fails on the defaults that brax writes there.
        saved = json.loads(configuration.read_bytes())
        options = saved["network_factory_kwargs"]
        normaliser, weights, *_ = checkpoint.load(configuration.parent.resolve())
        arrays = _layers(weights["params"])
        if saved["normalize_observations"]:
            for name in ("mean", "std"):
                values = getattr(normaliser, name)
                key = options.get("policy_obs_key", "state")
                arrays[name] = np.asarray(values[key] if isinstance(values, dict) else values)
        description = {
            "activation": one_of("activation", options["activation"], _ACTIVATIONS),
            "actions": saved["action_size"],
            "squashed": options.get("distribution_type", "tanh_normal") == "tanh_normal",
            "mean_clip": options.get("mean_clip_scale"),
        }
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"cannot read {configuration.parent} as a checkpoint of brax's feed-forward PPO or "
            f"SAC ({summarise(error)})"
        ) from error
    compare = functools.partial(_compare, agent, saved, (normaliser, weights))
    return description, arrays, compare


def _layers(weights: dict[str, Any]) -> dict[str, np.ndarray]:
    """With a plain normal distribution, the mean is a layer beside the MLP."""
    body = weights.get("MLP_0", weights)
    layers = [body[f"hidden_{i}"] for i in range(sum(key.startswith("hidden_") for key in body))]
    layers += [weights["Dense_0"]] if body is not weights else []
    arrays: dict[str, np.ndarray] = {}
    for depth, layer in enumerate(layers):
        norm = body.get(f"LayerNorm_{depth}", {})
        parts = {**layer, **{f"norm_{key}": value for key, value in norm.items()}}
        arrays |= {f"{depth}/{key}": np.asarray(value) for key, value in parts.items()}
    if not arrays:
        raise KeyError("hidden_0")
    return arrays


def function(
    description: dict[str, Any], arrays: dict[str, np.ndarray]
) -> Callable[[jax.Array], jax.Array]:
    activation = getattr(jax.nn, one_of("activation", description["activation"], _ACTIVATIONS))
    depths = sum(name.endswith("/kernel") for name in arrays)

    def act(observation: jax.Array) -> jax.Array:
        if (size := len(arrays["0/kernel"])) != observation.size:
            raise InputError(f"the network takes {size} observations, not {observation.size}")
        units = (observation.ravel() - arrays.get("mean", 0.0)) / arrays.get("std", 1.0)
        for depth in range(depths):
            units = units @ arrays[f"{depth}/kernel"] + arrays[f"{depth}/bias"]
            units = activation(units) if depth < depths - 1 else units
            if f"{depth}/norm_scale" in arrays:
                units = jax.nn.standardize(units, epsilon=_LAYER_NORM_EPSILON)
                units = units * arrays[f"{depth}/norm_scale"] + arrays[f"{depth}/norm_bias"]
        mean = units[: description["actions"]]
        if description["squashed"]:
            return jnp.tanh(mean)
        clip = description["mean_clip"]
        return clip * jax.nn.soft_sign(mean) if clip else mean

    return act


def _compare(
    agent: str,
    saved: dict[str, Any],
    params: tuple[Any, Any],
    function: Callable[[jax.Array], jax.Array],
    space: Space,
) -> None:
    """Raises `InputError` unless `function` acts as brax does with this configuration."""
    normaliser, weights = params
    key = saved["network_factory_kwargs"].get("policy_obs_key", "state")
    keyed = isinstance(normaliser.mean, dict)
    observations = _observations(space, normaliser, key, saved["normalize_observations"])
    with backend.numerics():
        try:
            library, networks = _networks(agent, saved, observations.shape[1])
            described = jax.eval_shape(lambda: networks.policy_network.init(jax.random.key(0)))
        except Exception as error:
            raise InputError(
                f"brax cannot build the network of its configuration ({summarise(error)}); "
                "write a network of your own as a JAX function"
            ) from error
        _check_layers(described, weights)
        policy = library.make_inference_fn(networks)((normaliser, weights), deterministic=True)

        def both(observation: jax.Array) -> tuple[jax.Array, jax.Array]:
            given = {key: observation} if keyed else observation
            return function(observation), policy(given, None)[0]

        found, expected = map(np.asarray, jax.jit(jax.vmap(both))(observations))
    agree = np.isclose(found, expected, TOLERANCE, TOLERANCE, equal_nan=True)
    if not agree.all():
        row, entry = np.argwhere(~agree)[0]
        raise InputError(
            f"its layers are read as in brax, yet entry {entry} of an action is "
            f"{found[row, entry]:.6g} here and {expected[row, entry]:.6g} in brax's own inference; "
            "pass that inference as a JAX function"
        )


def _observations(space: Space, normaliser: Any, key: str, normalised: bool) -> np.ndarray:
    """Flat, and like those of its training, since most others would saturate the network."""
    if not (normalised and isinstance(space, Box)):
        found = samples.observations(space)
        return found.reshape(len(found), -1).astype(np.float32)
    mean, std = (x[key] if isinstance(x, dict) else x for x in (normaliser.mean, normaliser.std))
    return np.ravel(mean) + np.ravel(std) * samples.offsets((space.low.size,))


def _networks(agent: str, saved: dict[str, Any], size: int) -> tuple[Any, Any]:
    """brax's own `load_policy` fails on the initialisers that it saves. No action needs them."""
    from brax.training.acme import running_statistics
    from brax.training.networks import ACTIVATION

    library = importlib.import_module(f"brax.training.agents.{agent}.networks")
    options = {
        name: ACTIVATION[value] if name == "activation" else value
        for name, value in saved["network_factory_kwargs"].items()
        if "kernel_init" not in name and not name.startswith(("value_", "q_"))
    }
    if saved["normalize_observations"]:
        options["preprocess_observations_fn"] = running_statistics.normalize
    factory = getattr(library, f"make_{agent}_networks")
    return library, factory(size, saved["action_size"], **options)


def _check_layers(described: Any, weights: Any) -> None:
    wanted, held = (
        {
            jax.tree_util.keystr(path, simple=True, separator="/"): f"of shape {leaf.shape}"
            for path, leaf in jax.tree.leaves_with_path(tree["params"])
        }
        for tree in (described, weights)
    )
    for name in wanted | held:
        if wanted.get(name) != held.get(name):
            raise InputError(
                f"the weight {name} is {held.get(name, 'absent')} in the checkpoint, but "
                f"{wanted.get(name, 'absent')} in the network that brax builds from its "
                "configuration; write a network of your own as a JAX function"
            )
