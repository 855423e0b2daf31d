"""Distributions over a batch of actions, which are given as features, `[size, batch]`.

`noise` draws the randomness of many steps at once, which is far cheaper than a draw in each
step; `sample` turns one step's share of it into actions. `branches` gives weights, `[few, batch]`,
and actions, `[few, size, batch]`, whose weighted sums estimate expectations and pass gradients.
"""

import functools
import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from rcjax.core.networks.products import FEW_TERMS, few_launches
from rcjax.core.seeds import split

# Keeps the logarithm of an impossible event, and its gradient, finite.
TINY = 1e-18


def soft(logits: jax.Array) -> jax.Array:
    """The probabilities with which a network chooses while it trains."""
    if len(logits) > FEW_TERMS or not few_launches.value:
        return jax.nn.softmax(logits, axis=0)
    # Written out, it fuses with its neighbours.
    weights = jnp.exp(logits - jax.lax.stop_gradient(functools.reduce(jnp.maximum, logits)))
    return weights / functools.reduce(jnp.add, weights)


def greedy(logits: jax.Array) -> jax.Array:
    """The one-hot choice of the deterministic function that a network stands for."""
    return jax.nn.one_hot(jnp.argmax(logits, axis=0), len(logits), axis=0)


class Categorical(struct.PyTreeNode):
    probabilities: jax.Array

    def noise(self, key: jax.Array, steps: int) -> jax.Array:
        return jax.random.uniform(key, (steps, self.probabilities.shape[1]))

    def sample(self, noise: jax.Array) -> jax.Array:
        size = len(self.probabilities)
        if size > FEW_TERMS:
            sums: Any = self.probabilities.cumsum(0)
            return jax.nn.one_hot((sums <= noise * sums[-1]).sum(0), size, axis=0)
        sums = [*itertools.accumulate(self.probabilities)]
        return jax.nn.one_hot(sum(each <= noise * sums[-1] for each in sums), size, axis=0)

    def branches(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        size, batch = self.probabilities.shape
        return self.probabilities, jnp.broadcast_to(jnp.eye(size)[:, :, None], (size, size, batch))

    def log_probability(self, actions: jax.Array) -> jax.Array:
        return jnp.log((self.probabilities * actions).sum(0) + TINY)


class Gaussian(struct.PyTreeNode):
    mean: jax.Array
    log_std: jax.Array

    def noise(self, key: jax.Array, steps: int) -> jax.Array:
        return jax.random.normal(key, (steps, *self.mean.shape))

    def sample(self, noise: jax.Array) -> jax.Array:
        return self.mean + jnp.exp(self.log_std) * noise

    def branches(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        return jnp.ones_like(self.mean[:1]), self.sample(self.noise(key, 1))

    def log_probability(self, actions: jax.Array) -> jax.Array:
        deviation = (actions - self.mean) * jnp.exp(-self.log_std)
        return -(deviation**2 / 2 + self.log_std + math.log(2 * math.pi) / 2).sum(0)


class GaussianMixture(struct.PyTreeNode):
    """Noise around one of a few means, `[size, few]`, chosen with `shares`, `[few, batch]`."""

    shares: jax.Array
    means: jax.Array
    log_std: jax.Array

    def noise(self, key: jax.Array, steps: int) -> tuple[jax.Array, jax.Array]:
        choice_key, spread_key = split(key)
        spread = Gaussian(self.means @ self.shares, self.log_std).noise(spread_key, steps)
        return Categorical(self.shares).noise(choice_key, steps), spread

    def sample(self, noise: tuple[jax.Array, jax.Array]) -> jax.Array:
        choice, spread = noise
        chosen = Categorical(self.shares).sample(choice)
        return Gaussian(self.means @ chosen, self.log_std).sample(spread)

    def branches(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        spread = jax.random.normal(key, (len(self.means), self.shares.shape[1]))
        return self.shares, Gaussian(self.means.T[:, :, None], self.log_std).sample(spread)

    def log_probability(self, actions: jax.Array) -> jax.Array:
        components = Gaussian(self.means[:, :, None], self.log_std[:, :, None])
        joint = jnp.log(self.shares + TINY) + components.log_probability(actions[:, None])
        return jax.nn.logsumexp(joint, axis=0)


Distribution = Categorical | Gaussian | GaussianMixture
