"""The structure and shapes of a pytree. Trees of one spec share programs and a byte layout."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax
import numpy as np

from rcjax.core.fingerprints import as_bits, is_key
from rcjax.results.folder import slug


@dataclasses.dataclass(frozen=True)
class TreeSpec:
    structure: Any
    shapes: tuple[tuple[int, ...], ...]
    dtypes: tuple[Any, ...]

    @classmethod
    def of_rows(cls, stacked: Any) -> Self:
        """Of one cell, from arrays or their descriptions with a leading axis of cells."""
        leaves, structure = jax.tree.flatten(stacked)
        shapes = tuple(leaf.shape[1:] for leaf in leaves)
        return cls(structure, shapes, tuple(leaf.dtype for leaf in leaves))

    @classmethod
    def of(cls, tree: Any) -> "TreeSpec":
        return next(iter(grouped([tree])))

    @functools.cached_property
    def record(self) -> np.dtype:
        """One tree as a NumPy record. A random key is held as its bits."""
        leaves = map(jax.ShapeDtypeStruct, self.shapes, self.dtypes)
        plain = [jax.eval_shape(as_bits, leaf) if is_key(leaf.dtype) else leaf for leaf in leaves]
        fields = [(str(index), leaf.dtype, leaf.shape) for index, leaf in enumerate(plain)]
        return np.dtype(fields, align=True)

    def described(self, count: int | None, sharding: Any) -> Any:
        """What a program is traced with, in place of `count` stacked trees, or of one alone."""
        return self.structure.unflatten(
            jax.ShapeDtypeStruct((count, *shape) if count else shape, dtype, sharding=sharding)
            for shape, dtype in zip(self.shapes, self.dtypes, strict=True)
        )

    def stacked(self, saved: Mapping[str, np.ndarray], count: int) -> dict[str, Any]:
        """A flat dictionary of `count` rows. Copies of the last pad it; with none it is zeros."""
        found = {}
        for name, index in self.structure.unflatten(range(len(self.shapes))).items():
            field, dtype = self.record[index], self.dtypes[index]
            rows: Any = (
                saved[name] if name in saved else np.zeros((count, *field.shape), field.base)
            )
            if len(rows) < count:
                rows = rows[np.minimum(np.arange(count), len(rows) - 1)]
            found[name] = jax.random.wrap_key_data(rows, dtype=dtype) if is_key(dtype) else rows
        return found

    def apart(self, runs: Sequence[bytes], prefix: str) -> dict[str, np.ndarray]:
        """From equally many encoded trees for each cell, each leaf as `[cells, trees, …]`."""
        records = np.frombuffer(b"".join(runs), self.record).reshape(
            len(runs), -1 if runs[0] else 0
        )
        return {name: records[str(index)] for index, name in enumerate(self._names(prefix))}

    def joined(self, saved: Mapping[str, np.ndarray], prefix: str) -> list[bytes]:
        """The reverse of `apart`, or nothing if that had no trees."""
        leaves = {
            str(i): saved[name] for i, name in enumerate(self._names(prefix)) if name in saved
        }
        records = np.zeros(next((leaf.shape[:2] for leaf in leaves.values()), 0), self.record)
        for field, leaf in leaves.items():
            records[field] = leaf
        return [records[row : row + 1].tobytes() for row in range(len(records))]

    def _names(self, prefix: str) -> list[str]:
        return [*named(prefix, self.structure.unflatten(range(len(self.shapes))))]

    def encode(self, stacked: Any, count: int) -> list[bytes]:
        """The first `count` rows."""
        records = np.zeros(count, self.record)
        for index, leaf in enumerate(jax.tree.leaves(stacked)):
            records[str(index)] = np.asarray(as_bits(leaf))[:count]
        return [records[row : row + 1].tobytes() for row in range(count)]

    def decode(self, data: bytes) -> list[Any]:
        """The trees that were encoded one after another. Their leaves are read-only views."""
        records = np.frombuffer(data, self.record)
        columns = [records[str(index)] for index in range(len(self.shapes))]
        return [self.structure.unflatten(x[row] for x in columns) for row in range(len(records))]


def named(prefix: str, tree: Any) -> dict[str, Any]:
    """Each leaf under its number and its path, in characters that suit a file's name."""
    paths = enumerate(jax.tree.leaves_with_path(tree))
    return {
        f"{prefix}-{index}-{slug(jax.tree_util.keystr(path, simple=True, separator='-'))}": leaf
        for index, (path, leaf) in paths
    }


def grouped(cells: Sequence[Any]) -> dict[TreeSpec, dict[int, list[np.ndarray]]]:
    """The leaves of each cell under its place, among the cells with the same spec."""
    groups: dict[tuple, dict[int, list[np.ndarray]]] = {}
    for place, cell in enumerate(cells):
        leaves, structure = jax.tree.flatten(cell)
        arrays = [np.asarray(leaf) for leaf in leaves]
        shapes = tuple([array.shape for array in arrays])
        dtypes = tuple([_NARROWED.get(array.dtype, array.dtype) for array in arrays])
        groups.setdefault((structure, shapes, dtypes), {})[place] = arrays
    return {TreeSpec(*spec): members for spec, members in groups.items()}


_NARROWED = {np.dtype(f"{kind}8"): np.dtype(f"{kind}4") for kind in "fiu"}
