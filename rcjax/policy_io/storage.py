"""A wrapped policy as arrays with a JSON description, and back again as a plain function."""

import functools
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
from rcjax.networks.function_spaces import Custom, FunctionSpace, Perceptron
from rcjax.networks.maps import Map
from rcjax.networks.policies import Actor, Policy
from rcjax.networks.wrapped import Adapter, Wrapped
from rcjax.policy_io import signatures
from rcjax.policy_io.imported import Function, Imported, adjusted, from_network
from rcjax.results.comparison import Comparison
from rcjax.results.stored_policy import StoredPolicy
from rcjax.results.transfer import Transfer
from rcjax.tasks.spaces import Box


def kept_by(result: Comparison | Transfer) -> StoredPolicy:
    if result._policy is None:
        raise InputError("this run found no policy to keep; its summary says why")
    return result._policy


def restore(stored: StoredPolicy, adapted: bool, **code: Any) -> "Acting":
    """`code` has what the user wrote of the `policy`, the `encoder` and the `decoder`."""
    policy = policy_in(stored, **code)
    if not adapted:
        return Acting(policy, policy.network.source, policy.network.target)
    adapter = adapter_in(stored, **code)
    return Acting(Wrapped(policy, adapter), adapter.encoder.source, adapter.decoder.target)


def policy_in(stored: StoredPolicy, **code: Any) -> Policy:
    found = _filled(policies.unrestricted(_blank(stored, "policy", code)), "policy", stored.arrays)
    _recognise(stored, "policy", found.network)
    return found


def adapter_in(stored: StoredPolicy, **code: Any) -> Adapter:
    h, g = _blank(stored, "encoder", code), _blank(stored, "decoder", code)
    adapter = _filled(Adapter(h, g, np.zeros((g.target.size, 1))), "adapter", stored.arrays)
    _recognise(stored, "encoder", adapter.encoder)
    _recognise(stored, "decoder", adapter.decoder)
    return adapter


def _blank(stored: StoredPolicy, role: str, code: dict[str, Any]) -> Map:
    described, name = stored.description[role], stored.description[role]["space"]
    source, target = (_coordinates(described[end]) for end in ("source", "target"))
    space: FunctionSpace
    misfit = None
    if "imported" in described:
        space = _imported(
            StoredPolicy(described["imported"], stored.within("imported/")), code.get(role)
        )
        misfit = space.misfit(source, target) if _is_code(space) else None
    elif not name.startswith("flax:"):
        space = function_spaces.parse(role, name, skip=described["skip"])
        space = function_spaces.fitted(space, source)
    elif isinstance(code.get(role), nn.Module):
        space = Custom(code[role])
        misfit = space.misfit(source.size, target.size)
    else:
        raise InputError(f"this run's {role} was the module {name}; pass it as {role}=")
    if misfit:
        raise InputError(f"{role}= is not this run's {name}: it {misfit}")
    return Map.random(space, source, target, Seed.of())


def _recognise(stored: StoredPolicy, role: str, network: Map) -> None:
    signature = stored.within(f"signatures/{role}/")
    # Older runs kept none, so for them any code of the right shapes passes.
    if signature and (difference := signatures.difference(network, signature)):
        name = stored.description[role]["space"]
        raise InputError(f"{role}= is not this run's {name}: it {difference}")


class Acting:
    """From one observation to one action, in the task's own units."""

    def __init__(self, actor: Actor, source: Coordinates, target: Coordinates) -> None:
        self._actor, self._source, self._target = actor, source, target
        self._act = jax.jit(lambda x: target.elements(actor.act(source.features(x[..., None]))))

    def __call__(self, observation: ArrayLike) -> jax.Array:
        with devices.numerics():
            array = jnp.asarray(observation)
            if array.shape != self._source.shape:
                raise InputError(
                    f"the policy takes one observation of shape {self._source.shape}, not "
                    f"{array.shape}; use jax.vmap for a batch"
                )
            return self._act(array)[..., 0]

    @functools.cached_property
    def encoder(self) -> "Acting":
        """From the target's observation to the one that the policy sees."""
        return self._part(0)

    @functools.cached_property
    def decoder(self) -> "Acting":
        """From the policy's action to the target's."""
        return self._part(1)

    def _part(self, index: int) -> "Acting":
        if not isinstance(self._actor, Wrapped):
            raise AttributeError("only an adapted policy has an encoder and a decoder")
        with devices.numerics():
            part = self._actor.adapter.confined()[index]
        return Acting(policies.unrestricted(part), part.source, part.target)


def store(wrapped: Wrapped) -> StoredPolicy:
    adapter = wrapped.adapter
    maps = {
        "policy": wrapped.policy.network,
        "encoder": adapter.encoder,
        "decoder": adapter.decoder,
    }
    description = {role: describe(each) for role, each in maps.items()}
    arrays = named("", wrapped)
    if isinstance(space := wrapped.policy.network.space, Imported):
        description["policy"]["imported"] = space.stored.description
        arrays |= {f"imported/{name}": array for name, array in space.stored.arrays.items()}
    for role, network in maps.items():
        if _is_code(network.space):
            arrays |= {f"signatures/{role}/{k}": v for k, v in signatures.take(network).items()}
    return StoredPolicy(description, arrays)


def named(prefix: str, tree: Any) -> dict[str, np.ndarray]:
    return {_name(prefix, path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


def _is_code(space: FunctionSpace) -> bool:
    if isinstance(space, Imported):
        return space.stored.description["kind"] == "function"
    return isinstance(space, Custom)


def _name(prefix: str, path: Any) -> str:
    return prefix + jax.tree_util.keystr(path, simple=True, separator="/")


def describe(network: Map) -> dict[str, Any]:
    def outline(space: Coordinates) -> dict[str, Any]:
        if isinstance(space, OneHot):
            return {"discrete": space.size} | ({"start": space.start} if space.start else {})
        return {"shape": list(space.shape), "bounded": space.bounded}

    return {
        "space": network.space.name,
        "skip": isinstance(network.space, Perceptron) and network.space.skip,
        "source": outline(network.source),
        "target": outline(network.target),
    }


def _coordinates(outline: dict[str, Any]) -> Coordinates:
    """With the structure that `outline` gives, and meaningless numbers."""
    if "discrete" in outline:
        return OneHot(outline["discrete"], outline.get("start", 0))
    bound = np.full(outline["shape"], 1.0 if outline["bounded"] else np.inf)
    return coordinates.unscaled(Box(-bound, bound))


def _imported(stored: StoredPolicy, code: Any) -> Imported:
    description, weights = stored.description, stored.within("network/")
    kind, name = description["kind"], description["name"]
    function: Function
    if kind == "rcjax":
        function = restore(StoredPolicy(description["network"], weights), description["adapted"])
    elif kind != "function":
        function = from_network(kind, description["network"], weights)
    elif (function := code) is None:
        raise InputError(
            f"this run's policy was the function {name}, and code is never stored; pass it to "
            "rcjax.load_policy as policy=, without options, and use the function that this gives"
        )
    return Imported(adjusted(function, description, stored.arrays), name, stored=stored)


def _filled(blank: Any, part: str, arrays: dict[str, np.ndarray]) -> Any:
    def stored(path: Any, leaf: Any) -> np.ndarray:
        name = _name(f"{part}/", path)
        if name not in arrays or arrays[name].shape != np.shape(leaf):
            raise InputError(f"the stored policy has no array {name} of shape {np.shape(leaf)}")
        return arrays[name]

    return jax.tree.map_with_path(stored, blank)
