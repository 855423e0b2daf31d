"""The layers from a Stable-Baselines3 policy's inputs to what its `predict` gives."""

import re
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rcjax._errors import InputError
from rcjax.core.spaces import combinations
from rcjax.interop.gymnasium.spaces import choices
from rcjax.interop.stable_baselines.file import Saved
from rcjax.interop.stable_baselines.network import ACTIVATIONS

# A layer's name in `network.function`, and then its arrays.
Layer = tuple[Any, ...]


class _Family(NamedTuple):
    """The modules from features to an action, and the defaults of their policy."""

    modules: tuple[str, ...]
    activation: str = "ReLU"
    squashes: bool = False


# Up to release 1.7, an actor and its critic could share their first layers.
_ON_POLICY = _Family(("mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"), "Tanh")
_SOFT = _Family(("actor.latent_pi", "actor.mu"), squashes=True)
_FAMILIES = {
    "stable_baselines3.common.policies": _ON_POLICY,
    "stable_baselines3.sac.policies": _SOFT,
    "stable_baselines3.td3.policies": _Family(("actor.mu",), squashes=True),
    "stable_baselines3.dqn.policies": _Family(("q_net.q_net",)),
    "sb3_contrib.common.maskable.policies": _ON_POLICY,
    "sb3_contrib.common.recurrent.policies": _ON_POLICY,
    "sb3_contrib.tqc.policies": _SOFT,
    "sb3_contrib.crossq.policies": _SOFT,
    "sb3_contrib.qrdqn.policies": _Family(("quantile_net.quantile_net",)),
    "sb3_contrib.ars.policies": _Family(("action_net",)),
}
# Weights that only training or exploring uses.
_IDLE = r"(\w+\.)?(\w*critic|\w+_target|value_net|log_std|(vf|sde)_features_extractor)(\..*)?"
_FLATTENING = r"<class 'stable_baselines3\.common\.torch_layers\.(Flatten|Combined)Extractor'>"
_LSTM = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
_RENORM_EPSILON = 0.001


def is_on_policy(saved: Saved) -> bool:
    return _FAMILIES.get(saved.module) is _ON_POLICY


def is_image(space: Any) -> bool:
    """As Stable-Baselines3 tells one."""
    is_bytes = isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) == 3
    return is_bytes and not space.low.any() and bool((space.high == 255).all())


def unreadable(saved: Saved, cause: str) -> InputError:
    """With the cure that suits its observations and actions."""
    kinds = spaces.Box | spaces.Discrete if "" in saved.seen else spaces.Box
    is_plain = all(isinstance(each, kinds) for each in saved.seen.values())
    if any(name.startswith("lstm_actor.") for name in saved.weights):
        return InputError(f"{cause}; write it in JAX, as an rcjax.Recurrent")
    if is_plain and isinstance(saved.actions, spaces.Box | spaces.Discrete):
        return InputError(f"{cause}; export it to ONNX, as docs/policies.md shows")
    return InputError(f"{cause}; write it as a JAX function")


def read(saved: Saved) -> list[Layer]:
    """Every weight is either used, or known to have no part in acting."""
    options, family = saved.options, _FAMILIES.get(saved.module)
    if family is None:
        raise unreadable(saved, f"its policy's class is from {saved.module}, which is not known")
    extractor = options.get("features_extractor_class")
    if extractor and not re.fullmatch(_FLATTENING, extractor):
        raise unreadable(saved, f"its features come from {extractor}")
    named = options.get("activation_fn", f"<class 'torch.nn.{family.activation}'>")
    activation = re.sub(r"^<class 'torch\.nn\.(\w+\.)*(\w+)'>$", r"\2", named)
    if activation not in ACTIVATIONS:
        raise unreadable(saved, f"its activation is {named}")

    layers: list[Layer] = []
    if is_image(saved.seen.get("")) and options.get("normalize_images", True):
        layers.append(("scale", 0, 1 / 255, 0))
    left = {name: each for name, each in saved.weights.items() if not re.fullmatch(_IDLE, name)}
    for depth in range(sum(name.startswith("lstm_actor.weight_ih") for name in left)):
        own = [left.pop(f"lstm_actor.{name}_l{depth}", 0) for name in _LSTM]
        layers.append(("lstm", own[0], own[1], own[2] + own[3]))
    paths = [
        path
        for module in family.modules
        for path in dict.fromkeys(name.rpartition(".")[0] for name in left)
        if re.fullmatch(rf"{re.escape(module)}(\.\d+)?", path)
    ]
    for path in paths:
        layers += _module(left, path, options, activation, path == paths[-1])
    if left or not paths:
        raise unreadable(saved, f"rcjax does not know its layers, such as {next(iter(left), None)}")
    if isinstance(saved.actions, spaces.Box):
        return layers + _bounding(saved, family)
    return layers + _choosing(saved.actions, len(layers[-1][1]))


def _module(
    left: dict[str, np.ndarray], path: str, options: dict[str, Any], activation: str, is_last: bool
) -> list[Layer]:
    """Its weights are taken out of `left`, if it is of a known kind."""
    own = {
        name.rpartition(".")[2]: each
        for name, each in left.items()
        if name.rpartition(".")[0] == path
    }
    layers: list[Layer]
    if own.keys() == {"scale", "bias", "ra_mean", "ra_var", "steps"}:
        spread = np.sqrt(own["ra_var"] + float(options.get("batch_norm_eps", _RENORM_EPSILON)))
        layers = [("scale", own["ra_mean"], own["scale"] / spread, own["bias"])]
    elif own.keys() - {"bias"} == {"weight"} and own["weight"].ndim == 2:
        layers = [("affine", own["weight"], own.get("bias", 0))]
        if not is_last and activation != "PReLU":
            layers.append((activation,))
    elif own.keys() == {"weight"} and activation == "PReLU":
        layers = [("PReLU", own["weight"])]
    else:
        return []
    for name in own:
        del left[f"{path}.{name}"]
    return layers


def _bounding(saved: Saved, family: _Family) -> list[Layer]:
    options, layers = saved.options, []
    stretches = family.squashes or options.get("squash_output", saved.name == "ARSPolicy")
    if family is _ON_POLICY:
        # Up to release 2.1, squash_output without gSDE stretched the mean as it was.
        squashes = stretches and options["use_sde"]
    else:
        squashes = stretches or (saved.name == "ARSPolicy" and saved.version < (1, 7))
    if family is _SOFT and options["use_sde"] and (most := float(options.get("clip_mean", 2))) > 0:
        layers.append(("clip", -most, most))
    low, high = (bound.ravel().astype(float) for bound in (saved.actions.low, saved.actions.high))
    last = ("scale", 0, (high - low) / 2, (high + low) / 2) if stretches else ("clip", low, high)
    return [*layers, ("Tanh",), last] if squashes else [*layers, last]


def _choosing(space: spaces.Space, outputs: int) -> list[Layer]:
    """To a logit for each combination of choices, in the task's order. It is the sum of theirs."""
    counts = choices(space)
    if len(counts) == 1 and outputs > counts[0]:  # the mean of QR-DQN's quantiles
        quantiles = outputs // counts[0]
        return [("affine", np.tile(np.eye(counts[0]), quantiles) / quantiles, 0)]
    if outputs < sum(counts):  # a logit for each bit
        return [("affine", combinations(counts)[:, 1::2], 0)]
    return [("affine", combinations(counts), 0)] if len(counts) > 1 else []
