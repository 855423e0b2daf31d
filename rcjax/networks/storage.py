"""A wrapped policy as arrays with a JSON description, and back again as a plain function."""

import os
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from rcjax._errors import InputError
from rcjax.engine import devices
from rcjax.engine.seeds import Seed
from rcjax.networks import coordinates, function_spaces, policies
from rcjax.networks.coordinates import Coordinates, OneHot
from rcjax.networks.function_spaces import Perceptron
from rcjax.networks.maps import Map
from rcjax.networks.policies import Actor
from rcjax.networks.wrapped import Adapter, Wrapped
from rcjax.results import folder
from rcjax.results.comparison import Comparison, StoredPolicy
from rcjax.tasks.spaces import Box


def load_policy(
    run: Comparison | str | os.PathLike[str],
    *,
    adapted: bool = True,
    encoder: nn.Module | None = None,
    decoder: nn.Module | None = None,
) -> Callable[[ArrayLike], jax.Array]:
    """A comparison's hardest policy, as a function from one observation to one action.

    Args:
        run: a result, or the folder in which it was saved.
        adapted: with its best adapter, for task 1; or, if false, alone, for task 2.
        encoder: the flax module that H was, if it was one: code is never stored.
        decoder: likewise for G.
    """
    result = folder.load(run) if isinstance(run, str | os.PathLike) else run
    if not isinstance(result, Comparison):
        raise InputError("only a run of compare keeps a policy; compare the pair that you need")
    stored = result._policy
    if stored is None:
        raise InputError("this run found no policy to keep; its reason says why")
    maps, arrays = stored.description, stored.arrays

    network = _blank(maps["policy"], "policy", None)
    policy = _filled(policies.unrestricted(network), "policy", arrays)
    if not adapted:
        return as_function(policy, policy.network.source, policy.network.target)
    modules = {"encoder": encoder, "decoder": decoder}
    h, g = (_blank(maps[role], role, module) for role, module in modules.items())
    adapter = _filled(Adapter(h, g, np.zeros((g.target.size, 1))), "adapter", arrays)
    return as_function(Wrapped(policy, adapter), adapter.encoder.source, adapter.decoder.target)


def as_function(
    actor: Actor, source: Coordinates, target: Coordinates
) -> Callable[[ArrayLike], jax.Array]:
    """From one observation to one action, in the task's own units."""

    @jax.jit
    def act(observation: jax.Array) -> jax.Array:
        return target.elements(actor.act(source.features(observation[..., None])))[..., 0]

    def policy_function(observation: ArrayLike) -> jax.Array:
        with devices.numerics():
            array = jnp.asarray(observation)
            if array.shape != source.shape:
                raise InputError(
                    f"the policy takes one observation of shape {source.shape}, not "
                    f"{array.shape}; use jax.vmap for a batch"
                )
            return act(array)

    return policy_function


def store(wrapped: Wrapped) -> StoredPolicy:
    adapter = wrapped.adapter
    maps = {
        "policy": wrapped.policy.network,
        "encoder": adapter.encoder,
        "decoder": adapter.decoder,
    }
    return StoredPolicy(
        description={role: _describe(each) for role, each in maps.items()},
        arrays={
            _name("", path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(wrapped)
        },
    )


def _name(prefix: str, path: Any) -> str:
    return prefix + jax.tree_util.keystr(path, simple=True, separator="/")


def _describe(network: Map) -> dict[str, Any]:
    def outline(space: Coordinates) -> dict[str, Any]:
        if isinstance(space, OneHot):
            return {"discrete": space.size}
        return {"shape": list(space.shape), "bounded": space.bounded}

    return {
        "space": network.space.name,
        "skip": isinstance(network.space, Perceptron) and network.space.skip,
        "source": outline(network.source),
        "target": outline(network.target),
    }


def _blank(description: dict[str, Any], role: str, module: nn.Module | None) -> Map:
    """A map with the structure that `description` gives, and meaningless numbers."""

    def space_of(outline: dict[str, Any]) -> Coordinates:
        if "discrete" in outline:
            return OneHot(outline["discrete"])
        bound = np.full(outline["shape"], 1.0 if outline["bounded"] else np.inf)
        return coordinates.unscaled(Box(-bound, bound))

    name = description["space"]
    if name.startswith("flax:") and module is None:
        raise InputError(f"this run's {role} was the module {name}; pass it as {role}=")
    space = function_spaces.parse(
        role, name if module is None else module, skip=description["skip"]
    )
    source, target = space_of(description["source"]), space_of(description["target"])
    return Map.random(space, source, target, Seed.of())


def _filled(blank: Any, part: str, arrays: dict[str, np.ndarray]) -> Any:
    def stored(path: Any, leaf: Any) -> np.ndarray:
        name = _name(f"{part}/", path)
        if name not in arrays or arrays[name].shape != np.shape(leaf):
            raise InputError(f"the stored policy has no array {name} of shape {np.shape(leaf)}")
        return arrays[name]

    return jax.tree.map_with_path(stored, blank)
