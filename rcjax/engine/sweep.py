"""Runs code written for one cell over many: vmapped in blocks, and spread over devices."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from rcjax.engine import blocks, devices, progress

SOLITARY_PIECES = 20


class Algorithm(Protocol):
    """An iteration for one cell. It is hashable, and equal algorithms share compiled programs."""

    def __hash__(self) -> int: ...

    def init(self, cell: Any) -> Any:
        """The state before the first step."""

    def step(self, cell: Any, state: Any, index: jax.Array) -> tuple[Any, Any]:
        """The next state, and a report on it."""


@dataclasses.dataclass(frozen=True)
class Outcome:
    """One cell's run: the report of the last step of each chunk."""

    reports: list[Any]

    @property
    def failed(self) -> bool:
        return not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(self.reports))


def run(
    algorithm: Algorithm,
    cells: Sequence[Any],
    *,
    steps: int,
    chunks: int,
    label: str,
    solitary: bool = False,
) -> list[Outcome]:
    """Take `steps` steps in every cell, in `chunks` nearly equal chunks.

    `solitary` cells get a device each, for work so dear that vmap gains less than padding costs.
    """
    mesh = devices.mesh()
    init, advance = _iteration_programs(algorithm, mesh)
    # Long chunks are taken in pieces, so that progress shows and an interrupt is heard.
    ends = np.linspace(0, steps, chunks + 1).astype(np.int32)
    pieces = np.linspace(0, steps, (SOLITARY_PIECES if solitary else 1) + 1).astype(np.int32)
    edges = np.union1d(ends, pieces)
    packed = _pack(cells, mesh, solitary)
    outcomes = [Outcome([]) for _ in cells]

    with devices.numerics(), progress.track(label, len(packed) * (len(edges) - 1)) as tick:
        for block in packed:
            stacked, busy = _place(block, mesh), block.occupied(mesh.size)
            state = init(stacked)
            for start, stop in itertools.pairwise(edges):
                state, reports = advance(stacked, state, start, np.where(busy, stop, start))
                for place, report in zip(block.places, block.unstack(reports), strict=True):
                    if stop in ends:
                        outcomes[place].reports.append(report)
                tick()
    return outcomes


def apply(
    function: Callable[[Any], Any], cells: Sequence[Any], *, label: str, solitary: bool = False
) -> list[Any]:
    """`function(cell)` for every cell."""
    mesh = devices.mesh()
    program = _function_program(function, mesh)
    packed = _pack(cells, mesh, solitary)
    results: list[Any] = [None] * len(cells)

    with devices.numerics(), progress.track(label, len(packed)) as tick:
        for block in packed:
            outputs = block.unstack(program(block.stack(), block.occupied(mesh.size)))
            for place, output in zip(block.places, outputs, strict=True):
                results[place] = output
            tick()
    return results


def _pack(cells: Sequence[Any], mesh: Mesh, solitary: bool) -> list[blocks.Block]:
    return blocks.pack(cells, mesh.size * (1 if solitary else devices.block_width()))


def _place(block: blocks.Block, mesh: Mesh) -> Any:
    return jax.device_put(block.stack(), NamedSharding(mesh, PartitionSpec(devices.AXIS)))


def _spread(function: Callable[..., Any], mesh: Mesh, *per_cell: bool) -> Callable[..., Any]:
    """`per_cell` says of each argument whether it is split among the devices or given to all."""
    split, whole = PartitionSpec(devices.AXIS), PartitionSpec()
    in_specs = tuple(split if flag else whole for flag in per_cell)
    # Cells never communicate, so there is nothing for the check of varying axes to find.
    spread = jax.shard_map(function, mesh=mesh, in_specs=in_specs, out_specs=split, check_vma=False)
    return jax.jit(spread, compiler_options=devices.compiler_options())


@functools.cache
def _function_program(function: Callable[[Any], Any], mesh: Mesh) -> Callable[..., Any]:
    each = jax.jit(jax.vmap(function))

    def where_busy(cells: Any, busy: jax.Array) -> Any:
        blank = jax.tree.map(jnp.zeros_like, each.eval_shape(cells))
        return jax.lax.cond(busy[0], each, lambda _: blank, cells)

    return _spread(where_busy, mesh, True, True)


@functools.cache
def _iteration_programs(
    algorithm: Algorithm, mesh: Mesh
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    # Jitted so that asking for the report's shape does not trace the step a second time.
    step = jax.jit(jax.vmap(algorithm.step, in_axes=(0, 0, None)))

    def advance(cells: Any, state: Any, start: jax.Array, stop: jax.Array) -> tuple[Any, Any]:
        blank = jax.tree.map(jnp.zeros_like, step.eval_shape(cells, state, start)[1])
        # The bounds are traced, so chunks of every length share one program.
        return jax.lax.fori_loop(
            start, stop[0], lambda index, carry: step(cells, carry[0], index), (state, blank)
        )

    init = _spread(jax.vmap(algorithm.init), mesh, True)
    return init, _spread(advance, mesh, True, True, False, True)
