"""One member of a function space, and the members that can be written down."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, Self

import chex
import jax
import numpy as np
from flax import struct

from rcjax.core.networks.coordinates import Coordinates, OneHot, Standardised
from rcjax.core.networks.function_spaces import (
    Diagonal,
    FunctionSpace,
    Identity,
    NearIdentity,
    Perceptron,
    Permutation,
    Written,
    holds,
    memory_size,
)
from rcjax.core.seeds import Seed

# The logit of a table's chosen entry: decided, yet soft enough for gradients to revise.
TABLE_LOGIT = 3.0


class Map(struct.PyTreeNode):
    """From features of `source` to features of `target`, or to logits if that is discrete."""

    space: FunctionSpace = struct.field(pytree_node=False)
    weights: Any
    source: Coordinates
    target: Coordinates

    @classmethod
    def random(
        cls, space: FunctionSpace, source: Coordinates, target: Coordinates, seed: Seed
    ) -> Self:
        return cls(space, space.init(seed, source.size, target.size), source, target)

    @property
    def memory_size(self) -> int:
        return memory_size(self.space, self.source)

    def remember(self, inputs: jax.Array, action: jax.Array) -> jax.Array:
        if not self.memory_size:
            return inputs[:0]
        space: Any = self.space
        return space.remember(self.weights, inputs, action, self.source)

    def __call__(self, features: jax.Array) -> jax.Array:
        """Below the features stands its memory, if it has any."""
        chex.assert_shape(features, (self.source.size + self.memory_size, None))
        outputs = self.space.apply(self.weights, features, self.source, self.target)
        chex.assert_shape(outputs, (self.target.size, features.shape[1]))
        return outputs

    def redrawn(self, seed: Seed) -> Self:
        return self.random(self.space, self.source, self.target, seed)

    @property
    def trainable(self) -> bool:
        return bool(jax.tree.leaves(self.weights))

    def rescaled(self, factor: float, offset: np.ndarray | float = 0.0) -> Self:
        """A perceptron's outputs times `factor`, plus `offset`. Other maps stay as they are."""
        if not isinstance(self.space, Perceptron):
            return self
        return self._changed_outputs(lambda part: np.float32(factor) * part, offset)

    def then(self, matrix: np.ndarray, offset: np.ndarray) -> Self:
        """The perceptron that gives `matrix @ outputs + offset`."""
        return self._changed_outputs(lambda part: (matrix @ part).astype(np.float32), offset)

    def _changed_outputs(self, change: Callable, offset: np.ndarray | float) -> Self:
        weights = dict(self.weights)
        for name in weights.keys() & {"output", "skip"}:
            weights[name] = {key: change(part) for key, part in weights[name].items()}
        weights["output"]["bias"] = (weights["output"]["bias"] + offset).astype(np.float32)
        return self.replace(weights=weights)

    def after(self, matrix: np.ndarray, shift: np.ndarray) -> Self:
        """The perceptron that first takes its features to `matrix @ features + shift`."""
        weights = dict(self.weights)
        first = "hidden0" if "hidden0" in weights else "output"
        for reader, biased in ((first, first), ("skip", "output")):
            if reader in weights:
                kernel, bias = weights[reader]["kernel"], weights[biased]["bias"]
                weights[reader] = {**weights[reader], "kernel": kernel @ matrix}
                weights[biased] = {**weights[biased], "bias": bias + kernel @ shift}
        return self.replace(weights=jax.tree.map(lambda part: part.astype(np.float32), weights))

    def rebased(self, source: Standardised) -> Self:
        """The same perceptron of a Box's elements, which it now takes as features of `source`."""
        old = self.source
        assert isinstance(old, Standardised)
        matrix = old.whitening @ source.colouring
        shift = old.whitening @ (source.centre - old.centre)
        return self.after(matrix, shift).replace(source=source)

    def affine(self, matrix: np.ndarray, offset: np.ndarray | float = 0.0) -> Self | None:
        """The member `matrix @ features + offset`, if the function space is known to hold it."""
        if not (isinstance(self.space, Perceptron) and self.space.holds_affine):
            return None
        weights = self.rescaled(0.0, offset).weights
        layer = "skip" if self.space.hidden else "output"
        # A history's newest steps come first, so a shorter one is padded.
        missing = weights[layer]["kernel"].shape[1] - matrix.shape[1]
        kernel = np.pad(matrix, ((0, 0), (0, missing))).astype(np.float32)
        weights[layer] = {**weights[layer], "kernel": kernel}
        return self.replace(weights=weights)

    @property
    def holds_constants(self) -> bool:
        return isinstance(self.space, Perceptron)

    def constant(self, features: np.ndarray) -> Self:
        """The member that always gives these features of the target. Needs `holds_constants`."""
        return self.rescaled(0.0, features * (TABLE_LOGIT if _discrete(self.target) else 1.0))

    def identity(self) -> Self | None:
        """The member that leaves each element as it is, if the function space holds it."""
        source, target = self.source, self.target
        if isinstance(self.space, Identity):
            return self
        if isinstance(self.space, NearIdentity | Diagonal):
            return self.replace(weights=np.zeros_like(self.weights))
        if isinstance(source, Standardised) and isinstance(target, Standardised):
            alike = source.shape == target.shape
            return self.in_own_units(np.eye(source.size), 0.0) if alike else None
        same_set = _discrete(source) and _discrete(target) and source == target
        return self.table(range(source.size)) if same_set else None

    def in_own_units(self, matrix: np.ndarray, offset: np.ndarray | float) -> Self | None:
        """Between Boxes, the member that takes a flat element x to `matrix @ x + offset`."""
        source, target = self.source, self.target
        assert isinstance(source, Standardised)
        assert isinstance(target, Standardised)
        if isinstance(self.space, Diagonal):
            if (matrix - np.diag(np.diag(matrix))).any():
                return None
            gains = np.diag(matrix)[:, None] - 1
            shifts = (gains * target.centre + np.reshape(offset, (-1, 1))) / target.spread
            return self.replace(weights=np.hstack([gains, shifts], dtype=np.float32))
        shift = matrix @ source.centre + np.reshape(offset, (-1, 1)) - target.centre
        return self.affine(target.whitening @ matrix @ source.colouring, target.whitening @ shift)

    def own_units(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The matrix and the offset of an affine map between Boxes, for flat elements."""
        source, target, space = self.source, self.target, self.space
        if not (isinstance(source, Standardised) and isinstance(target, Standardised)):
            return None
        if isinstance(space, Identity):
            return np.eye(source.size), np.zeros(source.size)
        if isinstance(space, Diagonal):
            gains, shifts = np.asarray(self.weights, float).T
            offset = shifts * target.spread[:, 0] - gains * target.centre[:, 0]
            return np.diag(1 + gains), offset
        if isinstance(space, NearIdentity):
            weights, origin = np.asarray(self.weights, float), target
            matrix, bias = np.eye(target.size) + weights[:, :-1], weights[:, -1:]
        elif isinstance(space, Perceptron) and not (space.hidden or self.memory_size):
            layer, origin = self.weights["output"], source
            matrix, bias = np.asarray(layer["kernel"], float), layer["bias"]
        else:
            return None
        matrix = target.colouring @ matrix @ origin.whitening
        return matrix, (target.centre + target.colouring @ bias - matrix @ origin.centre)[:, 0]

    def table(self, images: Any) -> Self | None:
        """Between discrete sets, the member that takes i to `images[i]`, if there is one."""
        images = list(images)
        logits = TABLE_LOGIT * np.eye(self.target.size, dtype=np.float32)[:, images]
        if isinstance(self.space, Identity):
            return self if images == [*range(self.source.size)] else None
        if isinstance(self.space, Permutation):
            one_to_one = len(set(images)) == len(images)
            return self.replace(weights={"logits": logits}) if one_to_one else None
        return self.affine(logits)

    def lifted(self, other: Self) -> Self | None:
        """The function `other` as a member of this function space, if that is known to hold it."""
        if other.space == self.space:
            return other
        if isinstance(other.space, Identity):
            return self.identity()
        if isinstance(other.space, NearIdentity) and isinstance(self.space, NearIdentity):
            return self.replace(weights=other.weights) if holds(self.space, other.space) else None
        if isinstance(other.space, NearIdentity | Diagonal):
            own_units = other.own_units()
            return own_units and self.in_own_units(*own_units)
        is_affine = isinstance(other.space, Perceptron) and not other.space.hidden
        if is_affine and holds(self.space, other.space):
            return self.affine(other.weights["output"]["kernel"], other.weights["output"]["bias"])
        return None

    def count(self) -> int | None:
        """The number of distinct members of the function space, if `members` can list them."""
        if isinstance(self.space, Identity | Written):
            return 1
        if isinstance(self.space, Permutation):
            return math.factorial(self.source.size)
        is_table = _discrete(self.source) and _discrete(self.target) and not self.memory_size
        if is_table and isinstance(self.space, Perceptron) and self.space.holds_affine:
            return self.target.size**self.source.size
        return None

    def members(self) -> Iterator[Self]:
        images = range(self.target.size)
        if isinstance(self.space, Identity | Written):
            yield self
        elif isinstance(self.space, Permutation):
            yield from filter(None, map(self.table, itertools.permutations(images)))
        else:
            tables = itertools.product(images, repeat=self.source.size)
            yield from filter(None, map(self.table, tables))


def _discrete(coordinates: Coordinates) -> bool:
    return isinstance(coordinates, OneHot)
