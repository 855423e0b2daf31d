"""Inputs on which two forms of one policy are compared."""

import numpy as np
from numpy.typing import ArrayLike

from rcjax.core.seeds import Seed
from rcjax.core.spaces import Discrete, Space

COUNT = 64
NUDGES, NUDGE = 16, 1e-5
# Libraries write the largest float for "unbounded", so a wider range says nothing of the scale.
MAX_RANGE = 1e6


def offsets(shape: tuple[int, ...]) -> np.ndarray:
    """`[COUNT, *shape]`, from small, where no unit saturates, to large, where clips take hold."""
    scales = np.geomspace(0.01, 10, COUNT).reshape(-1, *[1] * len(shape))
    draws = Seed.of("samples").generator().normal(size=(COUNT, *shape))
    return (scales * draws).astype(np.float32)


def corners(size: int) -> np.ndarray:
    """`[COUNT, size]` of small whole numbers and zeros, which random draws never hit."""
    draws = Seed.of("corners").generator().choice([-2, -1, 0, 0, 0, 1, 2], (COUNT, size))
    return (draws * (np.arange(COUNT) > 0)[:, None]).astype(np.float32)


def nudged(inputs: np.ndarray) -> list[np.ndarray]:
    """Copies that differ by little more than rounding, in opposite pairs."""
    signs = Seed.of("nudges").generator().choice([-1, 1], (NUDGES // 2, *inputs.shape))
    return [*(inputs + NUDGE * (1 + abs(inputs)) * np.vstack([signs, -signs])).astype(np.float32)]


def observations(space: Space, centre: ArrayLike = 0.0, spread: ArrayLike = 1.0) -> np.ndarray:
    """All of a Discrete. Of a Box, some round `centre`, some across its bounds, and some whole."""
    if isinstance(space, Discrete):
        return space.start + np.arange(space.n, dtype=np.int32)
    low, high = space.low.astype(float), space.high.astype(float)
    found = np.clip(centre, low, high) + spread * offsets(space.shape)
    narrow = high - low < MAX_RANGE
    start, end = (np.where(narrow, bound, 0.0) for bound in (low, high))
    across = Seed.of("bounds").generator().uniform(start, end, found[::2].shape)
    found[::2] = np.where(narrow, across, found[::2])
    found[::7] = found[::7].round()
    return found.clip(low, high).astype(np.float32)
