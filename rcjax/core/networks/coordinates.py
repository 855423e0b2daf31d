"""How networks see observations and actions: one-hot for a Discrete, standardised for a Box."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from rcjax.core.networks.products import product
from rcjax.core.spaces import Box, Discrete, Space

# Directions in which standardised samples vary less than this are stretched no further.
MIN_VARIANCE = 1e-3


class OneHot(struct.PyTreeNode):
    size: int = struct.field(pytree_node=False)
    start: int = struct.field(pytree_node=False, default=0)

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    @property
    def last(self) -> int:
        return self.start + self.size - 1

    def features(self, elements: jax.Array) -> jax.Array:
        return jax.nn.one_hot(elements - self.start, self.size, axis=0)

    def elements(self, features: jax.Array) -> jax.Array:
        return (jnp.arange(self.size)[:, None] * features).sum(0).astype(jnp.int32) + self.start


class Standardised(struct.PyTreeNode):
    """features = whitening @ (element - centre), and `colouring` is the inverse matrix."""

    centre: np.ndarray
    whitening: np.ndarray
    colouring: np.ndarray
    low: np.ndarray
    high: np.ndarray
    shape: tuple[int, ...] = struct.field(pytree_node=False)
    bounded: bool = struct.field(pytree_node=False)
    diagonal: bool = struct.field(pytree_node=False, default=False)

    @classmethod
    def of(cls, box: Box, centre: np.ndarray, colouring: np.ndarray) -> Self:
        low, high = box.low.reshape(-1, 1), box.high.reshape(-1, 1)
        return cls(
            centre=centre.reshape(-1, 1).astype(np.float32),
            whitening=np.linalg.inv(colouring).astype(np.float32),
            colouring=colouring.astype(np.float32),
            low=low,
            high=high,
            shape=box.shape,
            bounded=bool(np.isfinite([low, high]).any()),
        )

    @property
    def size(self) -> int:
        return len(self.centre)

    @property
    def spread(self) -> Any:
        """Of each entry of an element, as a column."""
        return (self.colouring**2).sum(1, keepdims=True) ** 0.5

    def raw(self) -> Self:
        """The coordinates in which features are the elements themselves."""
        same = np.eye(self.size, dtype=np.float32)
        return self.replace(centre=np.zeros_like(self.centre), whitening=same, colouring=same)

    def features(self, elements: jax.Array) -> jax.Array:
        """Of the nearest elements of the Box, as a wrapped policy would receive them."""
        flat = elements.reshape(self.size, -1)
        inside = jnp.clip(flat, self.low, self.high) if self.bounded else flat
        return self._times(self.whitening, inside - self.centre)

    def elements(self, features: jax.Array) -> jax.Array:
        """The nearest elements of the Box."""
        flat = jnp.clip(self._times(self.colouring, features) + self.centre, self.low, self.high)
        return flat.reshape(*self.shape, -1)

    def confine(self, features: jax.Array, *, training: bool = True) -> jax.Array:
        """The features of the nearest elements of the Box, so that nothing else is passed on."""
        if not self.bounded:
            return features
        offsets = self._times(self.colouring, features)
        clip: Any = _clip if training else jnp.clip
        inside = clip(offsets, self.low - self.centre, self.high - self.centre)
        return self._times(self.whitening, inside)

    def _times(self, matrix: Any, columns: jax.Array) -> jax.Array:
        return matrix.sum(1, keepdims=True) * columns if self.diagonal else product(matrix, columns)


Coordinates = OneHot | Standardised


def unscaled(space: Space) -> Coordinates:
    if isinstance(space, Discrete):
        return OneHot(space.n, space.start)
    return Standardised.of(space, np.zeros(space.shape), np.eye(space.low.size))


def from_bounds(space: Space) -> Coordinates:
    """Bounded entries span [-1, 1]; the others keep their scale."""
    if isinstance(space, Discrete):
        return OneHot(space.n, space.start)
    low, high = (np.ravel(bound).astype(float) for bound in (space.low, space.high))
    spans = np.isfinite(low) & np.isfinite(high) & (low < high)
    start, end = np.where(spans, low, -1.0), np.where(spans, high, 1.0)
    centre, radii = np.clip((start + end) / 2, low, high), (end - start) / 2
    return Standardised.of(space, centre, np.diag(radii)).replace(diagonal=True)


def from_samples(box: Box, samples: np.ndarray) -> Standardised:
    """Coordinates in which `samples`, `[size, count]`, are centred and uncorrelated.

    Learning then goes alike however the task scales, offsets or mixes its observations.
    """
    centre, spread = samples.mean(1, dtype=float), samples.std(1, dtype=float)
    spread = np.where(spread > 1e-6 * np.abs(centre), spread, np.maximum(np.abs(centre), 1.0))
    standard = (samples - centre[:, None]) / spread[:, None]
    correlation = standard @ standard.T / samples.shape[1]
    np.fill_diagonal(correlation, 1.0)
    variances, axes = np.linalg.eigh(correlation)
    root = axes * np.sqrt(np.maximum(variances, MIN_VARIANCE)) @ axes.T
    return Standardised.of(box, centre, spread[:, None] * root)


@jax.custom_vjp
def _clip(values: jax.Array, low: jax.Array, high: jax.Array) -> jax.Array:
    """A clip that keeps the gradients which lead back inside, so that saturation can be undone."""
    return jnp.clip(values, low, high)


def _clip_forward(
    values: jax.Array, low: jax.Array, high: jax.Array
) -> tuple[jax.Array, jax.Array]:
    clipped = jnp.clip(values, low, high)
    return clipped, values - clipped


def _clip_backward(excess: jax.Array, gradient: jax.Array) -> tuple[jax.Array, None, None]:
    return jnp.where(excess * gradient >= 0, gradient, 0.0), None, None


_clip.defvjp(_clip_forward, _clip_backward)
