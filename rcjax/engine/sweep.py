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
    algorithm: Algorithm, cells: Sequence[Any], *, steps: int, chunks: int, label: str
) -> list[Outcome]:
    """Take `steps` steps in every cell, in `chunks` nearly equal chunks."""
    mesh = devices.mesh()
    init, advance = _iteration_programs(algorithm, mesh)
    edges = np.unique(np.linspace(0, steps, chunks + 1).astype(np.int32))
    packed = blocks.pack(cells, mesh.size * devices.block_width())
    outcomes = [Outcome([]) for _ in cells]

    with devices.numerics(), progress.track(label, len(packed) * (len(edges) - 1)) as tick:
        for block in packed:
            stacked = _place(block, mesh)
            state = init(stacked)
            for start, stop in itertools.pairwise(edges):
                state, reports = advance(stacked, state, start, stop)
                for place, report in zip(block.places, block.unstack(reports), strict=True):
                    outcomes[place].reports.append(report)
                tick()
    return outcomes


def apply(function: Callable[[Any], Any], cells: Sequence[Any], *, label: str) -> list[Any]:
    """`function(cell)` for every cell."""
    mesh = devices.mesh()
    program = _function_program(function, mesh)
    packed = blocks.pack(cells, mesh.size * devices.block_width())
    results: list[Any] = [None] * len(cells)

    with devices.numerics(), progress.track(label, len(packed)) as tick:
        for block in packed:
            outputs = block.unstack(program(block.stack()))
            for place, output in zip(block.places, outputs, strict=True):
                results[place] = output
            tick()
    return results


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
    return _spread(jax.vmap(function), mesh, True)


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
            start, stop, lambda index, carry: step(cells, carry[0], index), (state, blank)
        )

    return _function_program(algorithm.init, mesh), _spread(advance, mesh, True, True, False, False)
