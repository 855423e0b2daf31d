"""A network of rcjax as the plain function that users get."""

import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from rcjax._errors import InputError
from rcjax.core import backend
from rcjax.core.networks import products
from rcjax.core.networks.coordinates import Coordinates, OneHot
from rcjax.core.networks.policies import Policy, unrestricted
from rcjax.core.networks.recurrent import Recurrent
from rcjax.core.networks.wrapped import Wrapped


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
        return self._stepped(np.zeros(0, np.float32), observation)[1]

    def _stepped(self, memory: ArrayLike, observation: ArrayLike) -> tuple[jax.Array, jax.Array]:
        with backend.numerics(), products.forward_mode(True):
            array, memory = jnp.asarray(observation), jnp.asarray(memory)
            if array.shape != self._source.shape:
                raise InputError(
                    f"the policy takes one observation of shape {self._source.shape}, not "
                    f"{array.shape}; use jax.vmap for a batch"
                )
            if memory.shape != (self._actor.memory_size,):
                raise InputError(
                    "an encoder with memory needs the actions too, so call the whole policy"
                    if type(self) is Acting
                    else f"the state has shape {memory.shape}, which does not fit the policy; "
                    "start from the policy's initial_state"
                )
            if _is_outside(self._source, array):
                raise InputError(
                    f"the policy takes an observation from {_span(self._source)}, not {array}"
                )
            memory, action = self._jitted(memory, array)
        if _is_outside(self._target, action):
            raise InputError(
                f"the policy chooses outside {_span(self._target)} or gives NaN, where it sees "
                f"{np.asarray(array).tolist()!s:.200}; make it choose one of those actions"
            )
        return memory, action

    @functools.cached_property
    def _jitted(self) -> Callable[..., tuple[jax.Array, jax.Array]]:
        def step(memory: jax.Array, observation: jax.Array) -> tuple[jax.Array, jax.Array]:
            inputs = self._source.features(observation[..., None])
            inputs = jnp.concatenate([inputs, memory[:, None]]) if memory.size else inputs
            action = self._actor.act(inputs)
            memory = self._actor.remember(inputs, action)[:, 0] if memory.size else memory
            element = self._target.elements(action)[..., 0]
            if isinstance(self._target, OneHot):  # a whole number cannot be NaN
                element = jnp.where(jnp.isnan(action).any(), self._target.start - 1, element)
            return memory, element

        return jax.jit(step)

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
        return acting(self._actor.policy) if isinstance(self._actor, Wrapped) else self

    def _part(self, index: int) -> "Acting":
        if not isinstance(self._actor, Wrapped):
            raise AttributeError("only an adapted policy has an encoder and a decoder")
        with backend.numerics():
            return Acting(unrestricted(self._actor.adapter.confined()[index]))

    def tree_flatten(self) -> tuple[tuple[Any], None]:
        return (self._actor,), None

    @classmethod
    def tree_unflatten(cls, _: None, parts: tuple[Any]) -> Self:
        return cls(*parts)


@jax.tree_util.register_pytree_node_class
class Remembering(Acting, Recurrent):
    """With memory. Its state is one vector, and zeros start an episode."""

    def __init__(self, actor: Policy | Wrapped) -> None:
        vars(self)["_actor"] = actor

    def __call__(self, state: Any, observation: Any) -> tuple[Any, Any]:  # type: ignore[override]
        return self._stepped(state, observation)

    step = __call__

    @property
    def initial_state(self) -> np.ndarray:
        return np.zeros(self._actor.memory_size, np.float32)


def _is_outside(space: Coordinates, element: jax.Array) -> bool:
    """Of a discrete set. An element that is being traced has no value yet."""
    if isinstance(element, jax.core.Tracer) or not isinstance(space, OneHot):
        return False
    return element.item() not in range(space.start, space.last + 1)


def _span(space: Any) -> str:
    return f"{space.start} to {space.last}"


def acting(actor: Policy | Wrapped) -> Acting:
    return (Remembering if actor.memory_size else Acting)(actor)
