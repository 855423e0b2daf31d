"""A wrapped policy as arrays with a JSON description, and back again as a plain function.

Code is never stored. A run keeps its *signature*, a few outputs by which to know the code again.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rcjax._errors import InputError
from rcjax.core import backend
from rcjax.core.networks import coordinates, function_spaces, policies
from rcjax.core.networks.coordinates import Coordinates, OneHot
from rcjax.core.networks.function_spaces import FunctionSpace, Perceptron
from rcjax.core.networks.maps import Map
from rcjax.core.networks.modules import Custom, is_module
from rcjax.core.networks.wrapped import Adapter, Wrapped
from rcjax.core.seeds import Seed
from rcjax.core.spaces import Box
from rcjax.interop import samples
from rcjax.policies.acting import Acting, acting
from rcjax.policies.imported import Function, Imported, adjusted, from_network
from rcjax.results.stored_policy import StoredPolicy

# In the target's coordinates. Another device rounds otherwise.
TOLERANCE = 1e-3


def restore(stored: StoredPolicy, adapted: bool, **code: Any) -> Acting:
    """`code` has what the user wrote of the `policy`, the `encoder` and the `decoder`."""
    policy = _filled(policies.unrestricted(_blank(stored, "policy", code)), "policy", stored.arrays)
    _recognise(stored, "policy", policy.network)
    if not adapted:
        return acting(policy)
    h, g = _blank(stored, "encoder", code), _blank(stored, "decoder", code)
    adapter = _filled(Adapter(h, g, np.zeros((g.target.size, 1))), "adapter", stored.arrays)
    _recognise(stored, "encoder", adapter.encoder)
    _recognise(stored, "decoder", adapter.decoder)
    return acting(Wrapped(policy, adapter))


def _blank(stored: StoredPolicy, role: str, code: dict[str, Any]) -> Map:
    described, name = stored.description[role], stored.description[role]["space"]
    source, target = (_coordinates(described[end]) for end in ("source", "target"))
    space: FunctionSpace
    misfit = None
    if "imported" in described:
        inner = StoredPolicy(described["imported"], stored.within("imported/"))
        space = _imported(inner, code.get(role))
        misfit = space.misfit(source, target) if _is_code(space) else None
    elif not name.startswith("flax:"):
        space = function_spaces.parse(role, name, skip=described["skip"])
        actions = stored.description["policy" if role == "policy" else "decoder"]["target"]
        space = function_spaces.fitted(space, source, _coordinates(actions))
    elif is_module(code.get(role)):
        space = Custom(code[role])
        misfit = space.misfit(source, target)
    else:
        raise InputError(f"this run's {role} was the module {name}; pass it as {role}=")
    if misfit:
        raise InputError(f"{role}= is not this run's {name}: it {misfit}")
    return Map.random(space, source, target, Seed.of())


def _recognise(stored: StoredPolicy, role: str, network: Map) -> None:
    signature = stored.within(f"signatures/{role}/")
    if signature and (difference := _difference(network, signature)):
        name = stored.description[role]["space"]
        raise InputError(f"{role}= is not this run's {name}: it {difference}")


def store(wrapped: Wrapped, like: Wrapped | None = None) -> StoredPolicy:
    """With `like`, its first member, it is a table: every array has two more axes in front."""
    one = like or wrapped
    maps = {
        "policy": one.policy.network,
        "encoder": one.adapter.encoder,
        "decoder": one.adapter.decoder,
    }
    description = {role: _describe(each) for role, each in maps.items()}
    arrays = {
        _name("", path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(wrapped)
    }
    if isinstance(space := wrapped.policy.network.space, Imported):
        description["policy"]["imported"] = space.stored.description
        arrays |= {f"imported/{name}": array for name, array in space.stored.arrays.items()}
    for role, network in maps.items():
        if _is_code(network.space):
            signature, axes = _signature(network), (None, None) if like else ()
            arrays |= {f"signatures/{role}/{k}": v[axes] for k, v in signature.items()}
    return StoredPolicy(description, arrays)


def _is_code(space: FunctionSpace) -> bool:
    if isinstance(space, Imported):
        return space.stored.description["kind"] == "function"
    return isinstance(space, Custom)


def _name(prefix: str, path: jax.tree_util.KeyPath) -> str:
    return prefix + jax.tree_util.keystr(path, simple=True, separator="/")


def _describe(network: Map) -> dict[str, Any]:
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
            f"this run's policy was the function {name}, and a run stores no code; name it again, "
            "as in rcjax export --policy file.py:function or rcjax.load_policy(run, policy=...)"
        )
    return Imported(adjusted(function, description, stored.arrays), name, stored=stored)


def _filled(blank: Any, part: str, arrays: dict[str, np.ndarray]) -> Any:
    def stored(path: jax.tree_util.KeyPath, leaf: Any) -> np.ndarray:
        name = _name(f"{part}/", path)
        if name not in arrays or arrays[name].shape != np.shape(leaf):
            raise InputError(f"the stored policy has no array {name} of shape {np.shape(leaf)}")
        return arrays[name]

    return jax.tree.map_with_path(stored, blank)


def _signature(network: Map) -> dict[str, np.ndarray]:
    """In the source's coordinates, small offsets are observations like the task's own."""
    size, discrete = network.source.size, isinstance(network.source, OneHot)
    # Of a discrete set, all elements, and as their numbers: one-hot, they would take size².
    inputs = np.arange(size, dtype=np.int32) if discrete else samples.offsets((size,)).T
    return {"inputs": inputs, "outputs": _outputs(network, inputs)}


def _difference(network: Map, signature: dict[str, np.ndarray]) -> str | None:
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
    with backend.numerics(), jax.core.eval_context():
        return np.asarray(jax.jit(apply)(inputs))
