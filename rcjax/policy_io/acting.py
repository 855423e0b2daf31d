"""A network of rcjax as the plain function that users get."""

import functools
from typing import Any, Self

import jax
import jax.numpy as jnp
from numpy.typing import ArrayLike

from rcjax._errors import InputError
from rcjax.engine import devices
from rcjax.networks import products
from rcjax.networks.coordinates import Coordinates
from rcjax.networks.policies import Policy, unrestricted
from rcjax.networks.wrapped import Wrapped


@jax.tree_util.register_pytree_node_class
class Acting:
    """From one observation to one action, in the task's own units. It is a pytree."""

    def __init__(self, actor: Policy | Wrapped) -> None:
        self._actor = actor

    @property
    def _source(self) -> Coordinates:
        actor = self._actor
        return (actor.adapter.encoder if isinstance(actor, Wrapped) else actor.network).source

    @property
    def _target(self) -> Coordinates:
        actor = self._actor
        return (actor.adapter.decoder if isinstance(actor, Wrapped) else actor.network).target

    def __call__(self, observation: ArrayLike) -> jax.Array:
        with devices.numerics(), products.forward_mode(True):
            array = jnp.asarray(observation)
            if array.shape != self._source.shape:
                raise InputError(
                    f"the policy takes one observation of shape {self._source.shape}, not "
                    f"{array.shape}; use jax.vmap for a batch"
                )
            return self._jitted(array)

    @functools.cached_property
    def _jitted(self) -> Any:
        return jax.jit(lambda observation: self._batch(observation[..., None])[..., 0])

    def _batch(self, observations: jax.Array) -> jax.Array:
        """With the examples last, which is faster than `jax.vmap` of a call."""
        return self._target.elements(self._actor.act(self._source.features(observations)))

    @property
    def weights(self) -> Any:
        """In flax's layout for a flax module. An adapted policy has those of its three parts."""
        if isinstance(self._actor, Wrapped):
            return {part: getattr(self, part).weights for part in ("encoder", "policy", "decoder")}
        return self._actor.folded().weights

    @functools.cached_property
    def encoder(self) -> "Acting":
        """From the target's observation to the one that the policy sees."""
        return self._part(0)

    @functools.cached_property
    def decoder(self) -> "Acting":
        """From the policy's action to the target's."""
        return self._part(1)

    @functools.cached_property
    def policy(self) -> "Acting":
        return Acting(self._actor.policy) if isinstance(self._actor, Wrapped) else self

    def _part(self, index: int) -> "Acting":
        if not isinstance(self._actor, Wrapped):
            raise AttributeError("only an adapted policy has an encoder and a decoder")
        with devices.numerics():
            return Acting(unrestricted(self._actor.adapter.confined()[index]))

    def tree_flatten(self) -> tuple[tuple[Any], None]:
        return (self._actor,), None

    @classmethod
    def tree_unflatten(cls, _: None, parts: tuple[Any]) -> Self:
        return cls(*parts)
