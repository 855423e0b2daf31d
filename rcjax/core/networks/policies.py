"""Policies for one task. Each can be confined to part of the action space by a mask."""

from typing import Any, Protocol, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from rcjax.core.networks import distributions
from rcjax.core.networks.coordinates import Coordinates, OneHot
from rcjax.core.networks.distributions import Categorical, Distribution, Gaussian
from rcjax.core.networks.function_spaces import FunctionSpace, Perceptron
from rcjax.core.networks.maps import Map
from rcjax.core.networks.modules import Custom
from rcjax.core.networks.products import product
from rcjax.core.seeds import Seed

INITIAL_LOG_STD = -0.5
# A new policy is nearly uniform, so that it explores.
INITIAL_SCALE = 0.01


class Actor(Protocol):
    """Anything that acts in a task: a policy, or one wrapped for another task.

    Its `inputs` are the features of an observation, and below them its memory. The episode loop
    carries that memory, and zeros start an episode.
    """

    @property
    def parameters(self) -> Any:
        """What training changes."""

    @property
    def memory_size(self) -> int: ...

    def with_parameters(self, parameters: Any) -> Self: ...

    def distribution(self, inputs: jax.Array) -> Distribution:
        """How it acts while training."""

    def act(self, inputs: jax.Array) -> jax.Array:
        """How it acts when scored: deterministically."""

    def remember(self, inputs: jax.Array, action: jax.Array) -> jax.Array:
        """Its memory once `action` has been taken."""


class Memoryless:
    memory_size = 0

    def remember(self, inputs: jax.Array, action: jax.Array) -> jax.Array:
        return inputs[:0]


AnyActor = TypeVar("AnyActor", bound=Actor)


class _OfNetwork(struct.PyTreeNode):
    network: Map

    @property
    def memory_size(self) -> int:
        return self.network.memory_size

    def remember(self, inputs: jax.Array, action: jax.Array) -> jax.Array:
        return self.network.remember(inputs, as_taken(self.network.target, action))


def as_taken(space: Coordinates, action: jax.Array) -> jax.Array:
    """The features of the action that reaches the task."""
    return action if isinstance(space, OneHot) else space.confine(action, training=False)


class DiscretePolicy(_OfNetwork):
    """Chooses among the actions whose `mask` is 1. `sharpness` does not change `act`."""

    mask: np.ndarray
    sharpness: Any = np.float32(1.0)

    @property
    def parameters(self) -> Any:
        return self.network.weights

    def with_parameters(self, parameters: Any) -> Self:
        return self.replace(network=self.network.replace(weights=parameters))

    @property
    def log_std(self) -> np.ndarray:
        """It explores by its logits alone."""
        return np.zeros((1, 1), np.float32)

    def with_weights(self, weights: Any, log_std: Any) -> Self:
        return self.with_parameters(weights)

    def __call__(self, features: jax.Array) -> jax.Array:
        return jnp.where(self.mask > 0, self.sharpness * self.network(features), -jnp.inf)

    def distribution(self, features: jax.Array) -> Distribution:
        return Categorical(distributions.soft(self(features)))

    def act(self, features: jax.Array) -> jax.Array:
        """NaN where a logit is, since a choice among them would pass for an action."""
        logits = self(features)
        return jnp.where(jnp.isnan(logits).any(0), jnp.nan, distributions.greedy(logits))

    def constant(self, action: np.ndarray) -> Self:
        return self.replace(mask=action.astype(np.float32))

    def folded(self) -> Map:
        return self.network


class ContinuousPolicy(_OfNetwork):
    """Acts in an affine subspace with as many dimensions as `mask` has ones."""

    mask: np.ndarray
    basis: Any
    origin: Any
    log_std: Any

    @property
    def parameters(self) -> Any:
        return self.network.weights, self.basis, self.origin, self.log_std

    def with_parameters(self, parameters: Any) -> Self:
        weights, basis, origin, log_std = parameters
        network = self.network.replace(weights=weights)
        return self.replace(network=network, basis=basis, origin=origin, log_std=log_std)

    def with_weights(self, weights: Any, log_std: Any) -> Self:
        return self.with_parameters((weights, self.basis, self.origin, log_std))

    def __call__(self, features: jax.Array) -> jax.Array:
        basis, origin = self.basis, self.origin
        if isinstance(self.network.space, Custom):  # unconfined, the module alone is the policy
            free = self.mask.all()
            basis, origin = jnp.where(free, jnp.eye(len(basis)), basis), jnp.where(free, 0, origin)
        return origin + product(basis, self.mask * self.network(features))

    def distribution(self, features: jax.Array) -> Distribution:
        return Gaussian(self(features), self.log_std)

    def act(self, features: jax.Array) -> jax.Array:
        return self(features)

    def constant(self, action: np.ndarray) -> Self:
        return self.replace(mask=0 * self.mask, origin=action.astype(np.float32))

    def folded(self) -> Map:
        """The network, which if it is a perceptron takes the subspace into its last layers."""
        if not isinstance(self.network.space, Perceptron):
            return self.network
        return self.network.then(self.basis * self.mask.T, self.origin)


Policy = DiscretePolicy | ContinuousPolicy


def acts_affinely(policy: Policy) -> bool:
    """Whether it has no hidden units, or none that reach its output."""
    space, weights = policy.network.space, policy.network.weights
    return type(space) is Perceptron and not (space.hidden and weights["output"]["kernel"].any())


def new_policy(
    space: FunctionSpace, observations: Coordinates, actions: Coordinates, seed: Seed
) -> Policy:
    return unrestricted(Map.random(space, observations, actions, seed).rescaled(INITIAL_SCALE))


def unrestricted(network: Map) -> Policy:
    """The policy that acts as `network` says."""
    ones = np.ones((network.target.size, 1), np.float32)
    if isinstance(network.target, OneHot):
        return DiscretePolicy(network, ones)
    return ContinuousPolicy(network, ones, np.diag(ones[:, 0]), 0 * ones, INITIAL_LOG_STD * ones)
