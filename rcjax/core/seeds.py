"""Randomness that follows from what a cell is, never from its place in a grid."""

import hashlib
import json
import zlib
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from rcjax._errors import InputError

# Named, so that runs do not depend on the caller's default. Philox is faster on a CPU, but
# jax 0.10 cannot lower it under shard_map, and `jax.random.poisson` refuses its keys.
GENERATOR = "threefry2x32"
# Odd, with well-mixed bits: the first digits of the roots of 2, 3, 5 and 7.
_ROUND_CONSTANTS = (0x6A09E667, 0xBB67AE85, 0x3C6EF373, 0xA54FF53B)


def fold(key: jax.Array, index: Any) -> jax.Array:
    """Another key for each `index`, which may be an array.

    On a CPU, `jax.random.fold_in` is a loop of a dozen kernels to compile and to run. Draws are
    hashed with their key, so keys need only differ, and a one-to-one scramble is enough.

    The index is added to the key, so `key` must come from a `Seed` or from here. Such keys lie far
    apart, while `jax.random.key(0)` and `key(1)` would share all but one of their children.
    """
    left, right = jax.random.key_data(key)
    right += jnp.asarray(index, jnp.uint32)
    for constant in _ROUND_CONSTANTS:
        mixed = (right ^ (right >> 15)) * np.uint32(constant) + np.uint32(constant)
        left, right = right, left ^ mixed ^ (mixed >> 16)
    return jax.random.wrap_key_data(jnp.stack([left, right], -1), impl=GENERATOR)


def split(key: jax.Array, count: int = 2) -> jax.Array:
    return fold(key, np.arange(count))


class Seed(struct.PyTreeNode):
    """A key's bits, held in NumPy so that thousands of cells are built without a device."""

    bits: Any

    @classmethod
    def of(cls, *identity: str | float) -> Self:
        digest = hashlib.sha256(json.dumps(identity).encode()).digest()
        return cls(np.frombuffer(digest[:8], "<u4"))

    def child(self, *identity: str | float) -> Self:
        """An independent seed for a named part of the work."""
        return self.of(*self.bits.tolist(), *identity)

    def key(self) -> jax.Array:
        return jax.random.wrap_key_data(jnp.asarray(self.bits), impl=GENERATOR)

    def step_key(self, index: jax.Array) -> jax.Array:
        """The key of one step. No state is carried, so chunks of any length give the same run."""
        return fold(self.key(), index + 1)

    def start_key(self) -> jax.Array:
        return fold(self.key(), 0)

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.bits)

    def normal(self, count: int) -> Any:
        """Drawn in NumPy, since JAX would compile a program for each count."""
        return self.generator().normal(size=count).astype(np.float32)


class TracedSeed(Seed):
    """The caller's key, inside a program of theirs."""

    @classmethod
    def of_key(cls, key: jax.Array) -> Self:
        """Of any generator, typed or not. It is scrambled, as callers' keys can be neighbours."""
        bits: Any = jax.random.key_data(key)
        if jnp.shape(key) != (() if bits.ndim > jnp.ndim(key) else bits.shape[-1:]):
            raise InputError("give one key, as from jax.random.key(0), and use jax.vmap for many")
        if bits.shape != (2,):
            bits = jax.random.bits(key, (2,), jnp.uint32)
        return cls(bits).child()

    def child(self, *identity: str | float) -> Self:
        index = np.uint32(zlib.crc32(json.dumps(identity).encode()))
        return self.replace(bits=jax.random.key_data(fold(self.key(), index)))

    def normal(self, count: int) -> Any:
        return jax.random.normal(self.key(), (count,))
