"""The user's flax module, of either API, as a function space."""

import copy
import dataclasses
import functools
import sys
from typing import TYPE_CHECKING, Any, Self, TypeGuard

import jax
import jax.numpy as jnp
from flax import linen

from rcjax._errors import summarise
from rcjax.core import backend
from rcjax.core.fingerprints import fingerprint
from rcjax.core.networks import states
from rcjax.core.networks.coordinates import Coordinates
from rcjax.core.networks.mlp import forward
from rcjax.core.networks.perceptrons import Perceptron
from rcjax.core.seeds import Seed, TracedSeed

if TYPE_CHECKING:
    from flax import nnx

    Module = linen.Module | nnx.Module
else:
    Module = linen.Module  # only for signatures; `is_module` knows both kinds

_READOUT = "rcjax_readout"


def is_module(value: object) -> TypeGuard[Module]:
    return isinstance(value, linen.Module) or bool(_nnx() and isinstance(value, _nnx().Module))


def _nnx() -> Any:
    """It is slow to import, and whoever has made one of its modules has done so."""
    return sys.modules.get("flax.nnx")


@dataclasses.dataclass(frozen=True, repr=False)
class Custom:
    """From one vector of features to one of features or logits. Weights have flax's own layout.

    A module can be edited, so it says nothing of which programs are equal. Its `identity` does,
    which is unique until the function space is `fitted`.
    """

    module: Module = dataclasses.field(compare=False)
    identity: object = dataclasses.field(default_factory=object)

    def __post_init__(self) -> None:
        if not isinstance(self.module, linen.Module):  # a later edit must not reach this copy
            # JAX's arrays cannot be edited, and to copy one would compile a program.
            graph, state = _nnx().split(self.module)
            state = jax.tree.map(lambda x: x if isinstance(x, jax.Array) else copy.copy(x), state)
            object.__setattr__(self, "module", _nnx().merge(copy.deepcopy(graph), state))

    def fitted(self, source: Coordinates) -> Self:
        """Equal where modules of one class start and compute alike on these features."""
        try:
            return dataclasses.replace(self, identity=(type(self.module), self.fingerprint(source)))
        except Exception:  # `misfit` says why
            return self

    def __repr__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        return f"flax:{type(self.module).__name__}"

    @property
    def is_recurrent(self) -> bool:
        """Like flax's cells, it then takes a carry and features, and gives a carry and outputs."""
        return hasattr(self.module, "initialize_carry")

    def memory_size(self, inputs: int) -> int:
        return states.size(self._carry(inputs))

    def init(self, seed: Seed, inputs: int, outputs: int) -> Any:
        """A bare cell's outputs are its units, so it gets an affine readout."""
        with backend.numerics():
            weights = self._drawn(seed.key(), inputs)
        if self.is_recurrent and (units := self._traced(inputs).out_info[1][1].size) != outputs:
            weights = {"cell": weights, _READOUT: Perceptron(()).init(seed, units, outputs)}
        return weights if isinstance(seed, TracedSeed) else jax.device_get(weights)

    def apply(
        self, weights: Any, inputs: jax.Array, source: Coordinates, target: Coordinates
    ) -> jax.Array:
        outputs = self._stepped(weights, inputs, source)[1]
        return forward(weights[_READOUT], outputs) if _READOUT in weights else outputs

    def remember(
        self, weights: Any, inputs: jax.Array, action: jax.Array, source: Coordinates
    ) -> jax.Array:
        return self._stepped(weights, inputs, source)[0]

    def _stepped(self, weights: Any, inputs: jax.Array, source: Coordinates) -> tuple[Any, Any]:
        start, own = self._carry(source.size), weights["cell"] if _READOUT in weights else weights

        def one(column: jax.Array) -> tuple[jax.Array, jax.Array]:
            carry = states.restored(start, column[source.size :])
            carry, outputs = self._call(own, carry, column[: source.size])
            return states.flat(start, carry), outputs

        return jax.vmap(one, 1, 1)(inputs)

    def fingerprint(self, source: Coordinates) -> str:
        """Of how the module starts, and of what it computes."""
        with backend.numerics():
            return fingerprint(self._traced(source.size))

    def misfit(self, source: Coordinates, target: Coordinates) -> str | None:
        """Why the module is no map between these sets, if it is not."""
        try:
            with backend.numerics():
                weights, (carry, result) = self._traced(source.size).out_info
        except Exception as error:
            return f"module fails on a vector of {source.size} features ({summarise(error)})"
        if reason := states.misfit(self._carry(source.size), carry):
            return f"module {reason}"
        shape = getattr(result, "shape", ())
        if shape != (target.size,) and not (self.is_recurrent and len(shape) == 1):
            return f"module must map a vector of {source.size} features to one of {target.size}"
        nnx, is_nnx = _nnx(), not isinstance(self.module, linen.Module)
        if nnx.split_state(weights, nnx.Param, ...)[1] if is_nnx else set(weights) - {"params"}:
            return "module keeps state besides its parameters; use one without"
        return None

    def _traced(self, inputs: int) -> Any:
        def start(key: jax.Array, features: jax.Array) -> tuple[Any, Any]:
            weights = self._drawn(key, inputs)
            return weights, self._call(weights, self._carry(inputs), features)

        features = jax.ShapeDtypeStruct((inputs,), jnp.float32)
        return jax.jit(start).trace(jax.eval_shape(Seed.of().key), features)

    def _drawn(self, key: jax.Array, inputs: int) -> Any:
        if isinstance(self.module, linen.Module):
            carry = [self._carry(inputs)] * self.is_recurrent
            return jax.tree.map(_float32, self.module.init(key, *carry, jnp.zeros(inputs)))
        # An nnx module keeps no initialisers, so each array is drawn with the spread that it has.
        leaves, structure = jax.tree.flatten(jax.tree.map(_float32, _nnx().state(self.module)))
        return jax.tree.unflatten(structure, map(_like, jax.random.split(key, len(leaves)), leaves))

    def _call(self, weights: Any, carry: Any, features: jax.Array) -> tuple[Any, Any]:
        if isinstance(self.module, linen.Module):
            call: Any = functools.partial(self.module.apply, weights)
        else:
            call = _nnx().merge(_nnx().graphdef(self.module), weights, copy=True)
        carry, outputs = call(carry, features) if self.is_recurrent else ((), call(features))
        return carry, jax.tree.map(_float32, outputs)

    def _carry(self, inputs: int) -> Any:
        return initial_carry(self.module, (inputs,)) if self.is_recurrent else ()


def initial_carry(cell: Any, shape: tuple[int, ...]) -> Any:
    with jax.core.eval_context(), backend.numerics():
        if isinstance(cell, linen.Module):
            return jax.device_get(cell.initialize_carry(jax.random.key(0), shape))
        from flax import nnx

        return jax.device_get(cell.initialize_carry(shape, nnx.Rngs(0)))


def _float32(array: jax.Array) -> jax.Array:
    """In a shorter type, most of an optimiser's small steps would round to nothing."""
    return array.astype(jnp.float32) if jnp.issubdtype(array.dtype, jnp.floating) else array


def _like(key: jax.Array, array: jax.Array) -> jax.Array:
    if not jnp.issubdtype(array.dtype, jnp.floating):
        return array
    return array.mean() + array.std() * jax.random.normal(key, array.shape, array.dtype)
