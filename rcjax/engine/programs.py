"""Code for one cell as a program for a block of them: vmapped, and spread over devices.

Blocks have one size and loop bounds are traced, so more cells or steps neither compile anything nor
change any rounding. A program is traced when it is made, and compiled when it is first called.
"""

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from rcjax.engine import devices
from rcjax.engine.outlines import Outline

KEPT_PROGRAMS = 64
_SPLIT, _WHOLE = PartitionSpec(devices.AXIS), PartitionSpec()


class Algorithm(Protocol):
    """An iteration for one cell. Equal algorithms share programs, and have equal `repr`s."""

    def __hash__(self) -> int: ...

    def init(self, cell: Any) -> Any:
        """The state before the first step."""

    def step(self, cell: Any, state: Any, index: jax.Array) -> tuple[Any, Any]:
        """The next state, and a report on it."""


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
        return Mesh(np.array(jax.local_devices()[: self.devices]), (devices.AXIS,))

    @property
    def split(self) -> NamedSharding:
        return NamedSharding(self.mesh, _SPLIT)

    @property
    def whole(self) -> NamedSharding:
        return NamedSharding(self.mesh, _WHOLE)

    def place(self, outline: Outline, rows: Sequence[Sequence[np.ndarray]]) -> Any:
        return jax.device_put(outline.stack(rows, self.size), self.split)

    def busy(self, count: int) -> np.ndarray:
        """Which devices hold more than padding, in a block of `count` cells. The others rest."""
        return np.arange(self.devices) * self.width < count


class _Spread:
    def __init__(self, function: Callable, layout: Layout, *arguments: Any, **options: Any) -> None:
        specs = jax.tree.map(lambda leaf: leaf.sharding.spec, arguments)
        # Cells never communicate, so there is nothing for the check of varying axes to find.
        spread = jax.shard_map(
            function, mesh=layout.mesh, in_specs=specs, out_specs=_SPLIT, check_vma=False
        )
        options.update(compiler_options=devices.compiler_options(), out_shardings=layout.split)
        jitted = jax.jit(spread, **options)
        self.traced = jitted.trace(*arguments)

    @functools.cached_property
    def compiled(self) -> Callable[..., Any]:
        return self.traced.lower().compile()


class Application:
    """`function` over a block. `result` is the outline of what it gives for one cell."""

    state, shared_bytes = None, 0

    def __init__(self, function: Callable[[Any], Any], cell: Outline, layout: Layout) -> None:
        each = jax.jit(jax.vmap(function))

        def where_busy(cells: Any, busy: jax.Array) -> Any:
            blank = jax.tree.map(jnp.zeros_like, each.eval_shape(cells))
            return jax.lax.cond(busy[0], each, lambda _: blank, cells)

        busy = jax.ShapeDtypeStruct((layout.devices,), bool, sharding=layout.split)
        self.cell, self.layout = cell, layout
        self.main = _Spread(where_busy, layout, cell.described(layout.size, layout.split), busy)
        self.result = Outline.of_rows(self.main.traced.out_info)

    def __call__(self, rows: Sequence[Sequence[np.ndarray]]) -> list[bytes]:
        cells = self.cell.stack(rows, self.layout.size)
        return self.result.encode(self.main.compiled(cells, self.layout.busy(len(rows))), len(rows))


class Iteration:
    """An algorithm over a block. `state` and `result` outline one cell's state and report.

    It is called with `(shared, cells)`. If something is shared, a cell is `(shared, its own part)`.
    """

    def __init__(
        self, algorithm: Algorithm, shared: Outline, cell: Outline, layout: Layout
    ) -> None:
        def own(given: tuple[Any, Any]) -> Any:
            return given if shared.shapes else given[1]

        init = jax.vmap(lambda given: algorithm.init(own(given)), [(None, 0)])
        # Jitted so that asking for the report's shape does not trace the step a second time.
        step = jax.jit(
            jax.vmap(lambda given, *rest: algorithm.step(own(given), *rest), [(None, 0), 0, None])
        )

        def advance(cells: Any, state: Any, start: jax.Array, stop: jax.Array) -> tuple[Any, Any]:
            blank = jax.tree.map(jnp.zeros_like, step.eval_shape(cells, state, start)[1])
            return jax.lax.fori_loop(
                start, stop[0], lambda index, carry: step(cells, carry[0], index), (state, blank)
            )

        self.cell, self.layout = cell, layout
        self.shared_bytes = shared.record.itemsize
        cells = shared.described(None, layout.whole), cell.described(layout.size, layout.split)
        self.init = _Spread(init, layout, cells)
        self.state = Outline.of_rows(self.init.traced.out_info)
        state = self.state.described(layout.size, layout.split)
        start = jax.ShapeDtypeStruct((), np.int32, sharding=layout.whole)
        stops = jax.ShapeDtypeStruct((layout.devices,), np.int32, sharding=layout.split)
        self.main = _Spread(advance, layout, cells, state, start, stops, donate_argnums=1)
        self.result = Outline.of_rows(self.main.traced.out_info[1])
        self.seconds_per_step = math.inf

    def steps_in(self, seconds: float) -> int:
        """At the pace of the last call."""
        return max(1, int(seconds / self.seconds_per_step))

    def advance(self, cells: Any, state: Any, count: int, start: int, stop: int) -> tuple[Any, Any]:
        """The state and the report at step `stop`. The given state is used up."""
        program = self.main.compiled
        stops = np.where(self.layout.busy(count), stop, start).astype(np.int32)
        began = time.perf_counter()
        state, report = jax.block_until_ready(program(cells, state, np.int32(start), stops))
        self.seconds_per_step = (time.perf_counter() - began) / (stop - start)
        return state, report


application = functools.lru_cache(KEPT_PROGRAMS)(Application)
iteration = functools.lru_cache(KEPT_PROGRAMS)(Iteration)
Program = Application | Iteration
