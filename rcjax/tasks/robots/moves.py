"""JAX's primitives that only move numbers, or work out indices, for NumPy arrays of objects."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from jax import lax


def _broadcast(x: np.ndarray, shape: Any, broadcast_dimensions: Any, **_: Any) -> np.ndarray:
    new = [axis for axis in range(len(shape)) if axis not in broadcast_dimensions]
    return np.broadcast_to(np.expand_dims(x, new), shape)


def _slice(x: np.ndarray, start_indices: Any, limit_indices: Any, strides: Any) -> np.ndarray:
    ranges: Any = *map(slice, start_indices, limit_indices, strides or [1] * x.ndim), ...
    return x[ranges]


def _reshape(x: np.ndarray, new_sizes: Any, dimensions: Any, **_: Any) -> np.ndarray:
    return (x.transpose(dimensions) if dimensions else x).reshape(new_sizes)


def _gather(
    x: np.ndarray, indices: np.ndarray, dimension_numbers: Any, slice_sizes: Any, **params: Any
) -> np.ndarray:
    places, inside = _addresses(x.shape, indices, dimension_numbers, slice_sizes)
    if params["mode"] == lax.GatherScatterMode.FILL_OR_DROP:
        return np.where(inside, x.ravel()[places], np.array(params["fill_value"], object))
    return np.asarray(x.ravel()[places], object)


def scattered(
    x: np.ndarray, indices: np.ndarray, updates: np.ndarray, dimension_numbers: Any, **params: Any
) -> Iterator[tuple[int, Any]]:
    """Each update of a scatter, with its place in the flat `x`."""
    dropped = *dimension_numbers.inserted_window_dims, *dimension_numbers.operand_batching_dims
    window = (updates.shape[axis] for axis in dimension_numbers.update_window_dims)
    sizes = [1 if axis in dropped else next(window) for axis in range(x.ndim)]
    places, inside = _addresses(x.shape, indices, dimension_numbers, sizes)
    kept = inside | (params["mode"] == lax.GatherScatterMode.CLIP)
    return zip(places[kept], updates[kept], strict=True)


def _addresses(
    shape: Any, indices: np.ndarray, numbers: Any, sizes: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Where a gather or a scatter meets its flat operand, and whether that is within its bounds.

    `numbers` are its dimension numbers, which have the same order for both.
    """
    window_axes, dropped, indexed, batched, batched_indices = numbers
    batch = indices.shape[:-1]
    starts = np.zeros((*batch, len(shape)), int)
    starts[..., indexed] = known(indices)
    starts[..., batched] = np.moveaxis(np.indices(batch)[[*batched_indices]], 0, -1)
    clipped = np.clip(starts, 0, np.subtract(shape, sizes))
    flat = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    window = flat[*map(slice, sizes)].squeeze((*dropped, *batched))
    places = np.add.outer(flat[*np.moveaxis(clipped, -1, 0)], window)
    inside = np.logical_and.outer((clipped == starts).all(-1), window >= 0)
    last = range(len(batch), places.ndim)
    return np.moveaxis(places, last, window_axes), np.moveaxis(inside, last, window_axes)


def known(numbers: np.ndarray) -> np.ndarray:
    array = np.array(numbers.tolist()).reshape(numbers.shape)
    if array.dtype == object:
        raise NotImplementedError("a number that is not known beforehand")
    return array


MOVES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda *parts, dimension: np.concatenate(parts, dimension),
    "copy": lambda x: x,
    "device_put": lambda *arrays, **_: arrays,
    "gather": _gather,
    "iota": lambda shape, dimension, dtype, **_: np.indices(shape, dtype)[dimension],
    "reshape": _reshape,
    "slice": _slice,
    "split": lambda x, sizes, axis: np.split(x, np.cumsum(sizes)[:-1], axis),
    "squeeze": lambda x, dimensions: x.squeeze(dimensions),
    "stack": lambda *parts, axis: np.stack(parts, axis),
    "tile": lambda x, reps: np.tile(x, reps),
    "transpose": lambda x, permutation: x.transpose(permutation),
    "unstack": lambda x, axis: [*np.moveaxis(x, axis, 0)],
}
