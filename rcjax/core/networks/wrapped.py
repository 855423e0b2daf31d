"""g∘π₂∘h: a policy for task 2, wrapped in an encoder and a decoder to act in task 1."""

import itertools
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from rcjax.core.networks import balls, distributions
from rcjax.core.networks.coordinates import Coordinates, OneHot
from rcjax.core.networks.distributions import Categorical, Distribution, Gaussian, GaussianMixture
from rcjax.core.networks.function_spaces import MAX_RADIUS, Identity, NearIdentity
from rcjax.core.networks.maps import Map
from rcjax.core.networks.policies import Policy, as_taken
from rcjax.core.networks.products import product


class Adapter(struct.PyTreeNode):
    """The encoder h and the decoder g. `log_std` is the exploration noise added after g."""

    encoder: Map
    decoder: Map
    log_std: Any

    @property
    def trainable(self) -> bool:
        return self.encoder.trainable or self.decoder.trainable

    @property
    def parameters(self) -> Any:
        return self.encoder.weights, self.decoder.weights, self.log_std

    def with_parameters(self, parameters: Any) -> Self:
        encoder, decoder, log_std = parameters
        return self.replace(
            encoder=self.encoder.replace(weights=encoder),
            decoder=self.decoder.replace(weights=decoder),
            log_std=log_std,
        )

    def change(self) -> Any:
        """The weights of maps near the identity, as one vector."""
        leaves = [leaf.ravel() for leaf in jax.tree.leaves(self.parameters[:2])]
        return leaves[0].__array_namespace__().concatenate(leaves)

    def with_change(self, change: Any) -> Self:
        """`change` may have more axes, as with a column for each example."""
        leaves, structure = jax.tree.flatten(self.parameters[:2])
        for place, leaf in enumerate(leaves):
            leaves[place] = change[: leaf.size].reshape(*leaf.shape, *change.shape[1:])
            change = change[leaf.size :]
        return self.with_parameters((*jax.tree.unflatten(structure, leaves), self.log_std))

    def confined(self, *, training: bool = False) -> tuple[Map, Map]:
        """h and g as they act. If both have a radius, they share one ball."""
        maps = [self.encoder, self.decoder]
        radii = {
            place: each.space.radius
            for place, each in enumerate(maps)
            if isinstance(each.space, NearIdentity) and each.weights.ndim == 2
        }
        if radii:
            confine = balls.confine if training else balls.nearest
            inside = confine({at: maps[at].weights / radii[at] for at in radii})
            for at, radius in radii.items():
                maps[at] = maps[at].replace(weights=radius * inside[at])
        return maps[0], maps[1]

    def made_of(self, encoder: Map | None, decoder: Map | None) -> Self | None:
        """None if either is missing."""
        if encoder is None or decoder is None:
            return None
        return self.replace(encoder=encoder, decoder=decoder)

    def members(self, limit: int) -> list[Self] | None:
        """Every pair in H × G, if they can be listed and number at most `limit`."""
        encoders, decoders = self.encoder.count(), self.decoder.count()
        if encoders is None or decoders is None or encoders * decoders > limit:
            return None
        pairs = itertools.product(self.encoder.members(), self.decoder.members())
        return [self.replace(encoder=encoder, decoder=decoder) for encoder, decoder in pairs]


class Wrapped(struct.PyTreeNode):
    """As an `Actor` it trains the adapter, around a frozen policy.

    There is no side channel: the policy receives an element of task 2's observation space, and
    the decoder one of its action space. Gradients pass a discrete element by the exact marginal,
    as in p(a₁|o) = Σ g(a₁|a₂) π₂(a₂|h(o)).
    """

    policy: Policy
    adapter: Adapter

    @property
    def parameters(self) -> Any:
        return self.adapter.parameters

    def with_parameters(self, parameters: Any) -> Self:
        return self.replace(adapter=self.adapter.with_parameters(parameters))

    @property
    def memory_size(self) -> int:
        """The encoder's memory comes first, and then the policy's."""
        return self.adapter.encoder.memory_size + self.policy.memory_size

    def remember(self, inputs: jax.Array, action: jax.Array) -> jax.Array:
        """The encoder learns of the action that reached the task, and the policy of its own."""
        encoder, own = self.adapter.confined()[0], inputs[: len(inputs) - self.policy.memory_size]
        memory = encoder.remember(own, as_taken(self.adapter.decoder.target, action))
        if not self.policy.memory_size:
            return memory
        seen = self._seen(encoder, inputs, training=False)[1]
        return jnp.concatenate([memory, self.policy.remember(seen, self.policy.act(seen))])

    def _seen(
        self, encoder: Map, inputs: jax.Array, *, training: bool
    ) -> tuple[jax.Array | None, jax.Array]:
        """The shares and the inputs of the policy."""
        if not self.policy.memory_size:
            return _hand_over(None, encoder(inputs), encoder.target, training)
        own, memory = jnp.split(inputs, [len(inputs) - self.policy.memory_size])
        outputs = encoder(own)
        if isinstance(encoder.target, OneHot):
            # A memory has no marginal. It gets the element, and gradients those of the shares.
            shares = distributions.soft(outputs)
            seen = distributions.greedy(outputs) + (shares - jax.lax.stop_gradient(shares))
        else:
            seen = encoder.target.confine(outputs, training=training)
        return None, jnp.concatenate([seen, memory])

    def distribution(self, features: jax.Array) -> Distribution:
        shares, outputs = self._route(features, training=True)
        if isinstance(self.adapter.decoder.target, OneHot):
            return Categorical(_mix(distributions.soft(outputs), shares))
        if shares is None:
            return Gaussian(outputs, self.adapter.log_std)
        return GaussianMixture(shares, outputs, self.adapter.log_std)

    def act(self, features: jax.Array) -> jax.Array:
        shares, outputs = self._route(features, training=False)
        if isinstance(self.adapter.decoder.target, OneHot):
            outputs = distributions.greedy(outputs)
        return _mix(outputs, shares)

    def tabulated(self) -> "Wrapped":
        """For use while the decoder stays as it is. A GPU would work it out anew in each step."""
        decoder = self.adapter.decoder
        if not (isinstance(decoder.source, OneHot) and isinstance(decoder.target, OneHot)):
            return self
        table = distributions.soft(decoder(jnp.eye(decoder.source.size)))
        return _Tabulated(self.policy, self.adapter, table)

    def _route(self, features: jax.Array, *, training: bool) -> tuple[jax.Array | None, jax.Array]:
        """The decoder's outputs, and each example's shares of them.

        Up to the first discrete set, a column is an example and there are no shares. After it,
        a column is an element of that set, and `shares`, `[elements, batch]`, weighs them.
        """
        encoder, decoder = self.adapter.confined(training=training)
        shares, observations = self._seen(encoder, features, training=training)
        shares, actions = _hand_over(shares, self.policy(observations), decoder.source, training)
        return shares, decoder(actions)


class _Tabulated(Wrapped):
    """`table` has the chances of the decoder's actions, with a column for each of the policy's."""

    table: jax.Array

    def distribution(self, features: jax.Array) -> Distribution:
        return Categorical(_mix(self.table, self._route(features, training=True)[0]))


def near_identity(policy: Policy, observations: Coordinates, actions: Coordinates) -> Wrapped:
    """As `unadapted`, but each map between Boxes is an identity that can be changed."""

    def identity(source: Coordinates, target: Coordinates) -> Map:
        if isinstance(target, OneHot):
            return Map(Identity(), {}, source, target)
        unchanged = np.zeros((target.size, target.size + 1), np.float32)
        return Map(NearIdentity(MAX_RADIUS), unchanged, source, target)

    maps = identity(observations, policy.network.source), identity(policy.network.target, actions)
    return Wrapped(policy, Adapter(*maps, np.zeros((actions.size, 1), np.float32)))


def unadapted(policy: Policy, observations: Coordinates, actions: Coordinates) -> Wrapped:
    """`policy` as it is, in a task whose observations and actions have the shapes of its own."""
    encoder = Map(Identity(), {}, observations, policy.network.source)
    decoder = Map(Identity(), {}, policy.network.target, actions)
    return Wrapped(policy, Adapter(encoder, decoder, np.zeros((actions.size, 1), np.float32)))


def _hand_over(
    shares: jax.Array | None, outputs: jax.Array, space: Coordinates, training: bool
) -> tuple[jax.Array | None, jax.Array]:
    if isinstance(space, OneHot):
        choose = distributions.soft if training else distributions.greedy
        return _mix(choose(outputs), shares), jnp.eye(space.size)
    return shares, space.confine(outputs, training=training)


def _mix(columns: jax.Array, shares: jax.Array | None) -> jax.Array:
    return columns if shares is None else product(columns, shares)
