"""How a stage's cells are packed into blocks, and laid on the devices."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from rcjax.core import backend
from rcjax.engine import devices
from rcjax.engine.tree_specs import TreeSpec

# Few enough for a core's cache. It never varies, so a cell rounds alike in any grid.
CPU_WIDTH = 4
# On an accelerator, stages that recur with other numbers of cells use one of these widths, since
# each width compiles anew. The first is too narrow to occupy a GPU, so its padding costs no time.
RECURRING_WIDTHS = (32, 320, 3200)
MAX_WIDTH = 4096
# What a cell holds in a field of this name describes its world, and is often the same in all.
COMMON_FIELD = "params"

Row = Sequence[np.ndarray]


@dataclasses.dataclass(frozen=True)
class Layout:
    """A block has `width` cells on each of so many devices."""

    devices: int
    width: int

    @property
    def size(self) -> int:
        return self.devices * self.width

    @functools.cached_property
    def mesh(self) -> Mesh:
        return Mesh(np.array(devices.local()[: self.devices]), (devices.AXIS,))

    @property
    def split(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec(devices.AXIS))

    @property
    def whole(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec())

    def busy(self, count: int) -> np.ndarray:
        """Which devices hold more than padding, in a block of `count` cells. The others rest."""
        return np.arange(self.devices) * self.width < count


@dataclasses.dataclass(frozen=True)
class Block:
    """The leaves of a block's cells. The `common` ones are held once, and the rest stacked."""

    cell: TreeSpec
    layout: Layout
    common: tuple[bool, ...]

    @property
    def axes(self) -> list[int | None]:
        return [None if common else 0 for common in self.common]

    def described(self) -> list[jax.ShapeDtypeStruct]:
        layout, cell = self.layout, self.cell
        return [
            jax.ShapeDtypeStruct(shape, dtype, sharding=layout.whole)
            if common
            else jax.ShapeDtypeStruct((layout.size, *shape), dtype, sharding=layout.split)
            for shape, dtype, common in zip(cell.shapes, cell.dtypes, self.common, strict=True)
        ]

    def stack(self, rows: Sequence[Row]) -> list[np.ndarray]:
        """Copies of the last row pad the block."""
        columns = zip(*rows, *[rows[-1]] * (self.layout.size - len(rows)), strict=True)
        return [
            np.array(column[0] if common else column, dtype)
            for column, dtype, common in zip(columns, self.cell.dtypes, self.common, strict=True)
        ]

    def place(self, rows: Sequence[Row]) -> list[jax.Array]:
        return jax.device_put(self.stack(rows), [leaf.sharding for leaf in self.described()])


def one_per_device(*trees: Any) -> bool:
    """Whether some node's work is so expensive that vmap gains less than padding costs."""
    nodes = jax.tree.leaves(trees, is_leaf=lambda node: hasattr(node, "one_per_device"))
    return any(getattr(node, "one_per_device", False) for node in nodes)


def widest(one_per_device: bool = False) -> int:
    """The most cells that one device takes at once."""
    return 1 if one_per_device else MAX_WIDTH if backend.accelerated() else CPU_WIDTH


def usual_layout(cells: int, one_per_device: bool) -> Layout:
    """An accelerator's time follows a program's depth, so its blocks are as wide as the work."""
    count, width = len(devices.local()), widest(one_per_device)
    return evenly(cells, Layout(count, width)) if backend.accelerated() else Layout(count, width)


def evenly(cells: int, largest: Layout) -> Layout:
    """The narrowest layout that takes the cells in as few blocks as `largest` does."""
    blocks = -(-cells // largest.size)
    return Layout(largest.devices, -(-cells // (blocks * largest.devices)))


def recurring(cells: int) -> int:
    """The size of block for a stage of so many cells, if its program is to serve others too.

    Beyond the narrowest, at most half of the blocks' places are padding.
    """
    return next((size for size in RECURRING_WIDTHS if cells <= 5 * size), RECURRING_WIDTHS[-1])


def common_leaves(cell: Any, rows: Sequence[Row]) -> tuple[bool, ...]:
    """Which leaves are equal in all the rows. A CPU copies all, lest a grid change its rounding."""
    if not backend.accelerated():
        return (False,) * len(rows[0])
    field = jax.tree_util.GetAttrKey(COMMON_FIELD)
    return tuple(
        field in path and all(each is first or each.tobytes() == first.tobytes() for each in rest)
        for (path, _), (first, *rest) in zip(
            jax.tree.leaves_with_path(cell), zip(*rows, strict=True), strict=True
        )
    )
