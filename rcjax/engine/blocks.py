"""Packs cells into blocks of one size, so that more cells neither recompile nor change rounding."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np


@dataclasses.dataclass(frozen=True)
class Block:
    """Cells of one structure, with their places in the sweep."""

    places: list[int]
    leaves: list[list[Any]]
    structure: Any
    size: int

    def stack(self) -> Any:
        """One pytree with a leading axis of `size`. Copies of the last cell pad it."""
        padding = itertools.repeat(self.leaves[-1], self.size - len(self.leaves))
        columns = zip(*self.leaves, *padding, strict=True)
        return self.structure.unflatten([np.array(column) for column in columns])

    def occupied(self, parts: int) -> np.ndarray:
        """Which of this many equal parts hold more than padding. The others can rest."""
        return np.arange(parts) * (self.size // parts) < len(self.places)

    def unstack(self, stacked: Any) -> list[Any]:
        """One NumPy pytree for each real cell."""
        leaves, structure = jax.tree.flatten(jax.device_get(stacked))
        rows = range(len(self.places))
        return [jax.tree.unflatten(structure, [leaf[row] for leaf in leaves]) for row in rows]


def pack(cells: Sequence[Any], size: int) -> list[Block]:
    """Cells share a block only if their static parts and their shapes are equal."""
    groups: dict[tuple[Any, Any], list[tuple[int, list[Any]]]] = {}
    for place, cell in enumerate(cells):
        leaves, structure = jax.tree.flatten(cell)
        groups.setdefault((structure, tuple(map(np.shape, leaves))), []).append((place, leaves))

    blocks = []
    for (structure, _), members in groups.items():
        for first in range(0, len(members), size):
            places, rows = zip(*members[first : first + size], strict=True)
            blocks.append(Block(list(places), list(rows), structure, size))
    return blocks
