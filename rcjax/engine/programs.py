"""Code for one cell as a program for a block of them: vmapped, and spread over devices.

Loop bounds are traced, so more steps neither compile anything nor change any rounding. A program
is traced when it is made, and compiled when it is first called. Any thread may do either.
"""

import functools
import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import chex
import jax
import jax.numpy as jnp
import numpy as np

from rcjax.core import backend
from rcjax.core.networks import products
from rcjax.engine import compiler, footprint, host_faults, rewriting, traces
from rcjax.engine.blocks import RECURRING_WIDTHS, Block, Row
from rcjax.engine.tree_specs import TreeSpec, named

KEPT_PROGRAMS = 64
LARGE_ARRAY = 2**20


class Algorithm(Protocol):
    """An iteration for one cell. Equal algorithms share programs, and have equal `repr`s.

    It may also have `figures(report)`, the numbers that a callback is to hear of, and
    `one_per_device`, as any node of a cell may.
    """

    def __hash__(self) -> int: ...

    def init(self, cell: Any) -> Any:
        """The state before the first step."""

    def step(self, cell: Any, state: Any, index: jax.Array) -> tuple[Any, Any]:
        """The next state, and a report on it."""


class Program:
    """`result` is the spec of what one cell gives."""

    result: TreeSpec
    state: TreeSpec | None = None
    shared_bytes = 0
    _is_brief = False
    _donated: tuple[int, ...] = ()

    def __init__(self, block: Block, identity: Any) -> None:
        self.block = block
        self._trace = traces.recall_or_make((type(self), block, identity), self._traced)
        arrays, self.multiplies = self._trace.working
        self.bytes_per_cell = max(0, arrays - self.shared_bytes) // block.layout.width
        self._compiling, self._compiled = threading.Lock(), None

    def _traced(self) -> tuple[Any, tuple, footprint.Footprint]:
        """The jitted function, its arguments, and the RAM that one device needs."""
        raise NotImplementedError

    def _arguments(self) -> tuple:
        raise NotImplementedError

    def _mapped(self, function: Callable, *axes: Any) -> Callable:
        """Over a device's cells. A single cell gets no axis, which would slow a CPU's sums."""
        width = self.block.layout.width
        return function if width == 1 else jax.vmap(function, axes, axis_size=width)

    def _stacked(self, function: Callable, *axes: Any) -> Callable:
        """What is made of `_mapped` functions, with the cells' axis even for a single cell."""

        def only_cell(axis: int | None, tree: Any) -> Any:
            return tree if axis is None else jax.tree.map(lambda leaf: leaf[0], tree)

        def alone(*arguments: Any) -> Any:
            own = jax.tree.map(only_cell, axes, arguments, is_leaf=lambda axis: axis is None)
            return jax.tree.map(lambda leaf: jnp.expand_dims(leaf, 0), function(*own))

        return alone if self.block.layout.width == 1 else function

    def _spread(self, function: Callable, arguments: tuple) -> Any:
        layout, specs = self.block.layout, jax.tree.map(lambda leaf: leaf.sharding.spec, arguments)
        is_narrow = backend.platform() == "gpu" and layout.width <= RECURRING_WIDTHS[0]
        function = rewriting.for_a_cpu(_with_few_launches(function) if is_narrow else function)
        if layout.devices == 1:  # partitioning would only take time to compile
            return jax.jit(function, out_shardings=layout.split)
        # Cells never communicate, so there is nothing for the check of varying axes to find.
        spread = jax.shard_map(
            function, mesh=layout.mesh, in_specs=specs, out_specs=layout.split.spec, check_vma=False
        )
        return jax.jit(spread, out_shardings=layout.split)

    @property
    def compiled(self) -> Any:
        with self._compiling:
            if self._compiled is None:
                self._compiled = self._compile()
            return self._compiled

    def _compile(self) -> Any:
        jitted = jax.jit(
            self._trace.function,
            out_shardings=self.block.layout.split,
            donate_argnums=self._donated,
            compiler_options=compiler.options(self._is_brief),
        )
        with backend.numerics():
            return jitted.lower(*self._arguments()).compile()

    def compile_unless_begun(self) -> None:
        if not self._compiling.locked():
            _ = self.compiled


class Application(Program):
    """`function` over a block."""

    def __init__(self, function: Callable[[Any], Any], block: Block) -> None:
        self._function = function
        # A cell that has a device to itself is too expensive to be brief.
        self._is_brief = hasattr(function, "is_brief") and block.layout.width > 1
        super().__init__(block, function)
        self.result = TreeSpec.of_rows(self._trace.results)

    def _arguments(self) -> tuple:
        layout = self.block.layout
        busy = jax.ShapeDtypeStruct((layout.devices,), bool, sharding=layout.split)
        return self.block.described(), busy

    def _traced(self) -> tuple[Any, tuple, footprint.Footprint]:
        block, needs = self.block, []

        def one(leaves: list[jax.Array]) -> Any:
            return self._function(block.cell.structure.unflatten(leaves))

        each = jax.jit(self._stacked(self._mapped(one, block.axes), block.axes))

        def apply(cells: Any, busy: jax.Array) -> Any:
            traced = each.trace(cells)
            needs.append(footprint.of(traced.jaxpr.jaxpr))
            if block.layout.devices == 1:  # a GPU would wait for the host to choose the branch
                return each(cells)
            return jax.lax.cond(busy[0], each, lambda _: _zeros(traced.out_info), cells)

        jitted = self._spread(apply, self._arguments())
        jitted.trace(*self._arguments())
        return jitted, self._arguments(), needs[0]

    def __call__(self, rows: Sequence[Row]) -> list[bytes]:
        arguments = self.block.stack(rows), self.block.layout.busy(len(rows))
        return self.result.encode(host_faults.run(self.compiled, *arguments), len(rows))


class Iteration(Program):
    """An algorithm over a block. `state` describes one cell's state, and `result` its report.

    It is called with `(shared, leaves)`. If anything is shared, a cell is `(shared, its part)`.
    """

    state: TreeSpec
    _donated = (1,)

    def __init__(self, algorithm: Algorithm, shared: TreeSpec, block: Block) -> None:
        self._algorithm, self._shared, self.shared_bytes = algorithm, shared, shared.record.itemsize
        super().__init__(block, (algorithm, shared))
        self.state, self.result = map(TreeSpec.of_rows, self._trace.results)
        self.seconds_per_step = math.inf

    def _arguments(self) -> tuple:
        layout = self.block.layout
        start = jax.ShapeDtypeStruct((), np.int32, sharding=layout.whole)
        stops = jax.ShapeDtypeStruct((layout.devices,), np.int32, sharding=layout.split)
        return self._cells(), self.state.described(layout.size, layout.split), start, stops

    def _cells(self) -> tuple:
        return self._shared.described(None, self.block.layout.whole), self.block.described()

    def _over_cells(self, function: Callable, *axes: int | None) -> Any:
        """Jitted, so that asking for the shapes of its results does not trace it again."""
        block = self.block

        def one(given: tuple[Any, list[jax.Array]], *rest: Any) -> Any:
            cell = block.cell.structure.unflatten(given[1])
            return function((given[0], cell) if self._shared.shapes else cell, *rest)

        return jax.jit(self._mapped(one, (None, block.axes), *axes))

    def _traced(self) -> tuple[Any, tuple, footprint.Footprint]:
        """Outside the program a state is a plain dictionary, with each array under its path."""
        init = self._over_cells(self._algorithm.init)
        step, needs = self._over_cells(self._algorithm.step, 0, None), []

        def advance(cells: Any, saved: Any, start: jax.Array, stop: jax.Array) -> tuple[Any, Any]:
            state = _started(start == 0, lambda: init(cells), saved)
            traced = step.trace(cells, state, start)
            chex.assert_trees_all_equal_structs(traced.out_info[0], state)
            needs.append(footprint.of(traced.jaxpr.jaxpr))
            state, report = jax.lax.fori_loop(
                start,
                stop[0],
                lambda index, carry: step(cells, carry[0], index),
                (state, _zeros(traced.out_info[1])),
            )
            return _by_path(state), report

        axes = None, self.block.axes
        first = self._stacked(lambda cells: _by_path(init(cells)), axes)
        started = self._spread(first, (self._cells(),))
        self.state = TreeSpec.of_rows(started.eval_shape(self._cells()))
        jitted = self._spread(self._stacked(advance, axes, 0, None, None), self._arguments())
        jitted.trace(*self._arguments())
        return jitted, self._arguments(), needs[0]

    def placed(self, saved: Mapping[str, np.ndarray]) -> Any:
        """The block's state from its cells' saved arrays. With none it is a blank, for step 0."""
        layout = self.block.layout
        return jax.device_put(self.state.stacked(saved, layout.size), layout.split)

    def steps_in(self, seconds: float) -> int:
        """At the pace of the last call."""
        return max(1, int(seconds / self.seconds_per_step))

    def advance(self, cells: Any, state: Any, count: int, start: int, stop: int) -> tuple[Any, Any]:
        """The state and the report at step `stop`. The given state is used up."""
        program = self.compiled
        stops = np.where(self.block.layout.busy(count), stop, start).astype(np.int32)
        began = time.perf_counter()
        state, report = host_faults.run(program, cells, state, np.int32(start), stops)
        self.seconds_per_step = (time.perf_counter() - began) / (stop - start)
        return state, report


def _with_few_launches(function: Callable) -> Callable:
    def traced(*arguments: Any) -> Any:
        with products.few_launches(True):
            return function(*arguments)

    return traced


def _started(is_new: jax.Array, init: Callable[[], Any], saved: dict[str, jax.Array]) -> Any:
    """The state to go on from. Making the first one here spares a second program."""
    # A branch copies what it passes on. A selection works in place, but is a kernel to compile.
    large = {path for path, leaf in saved.items() if leaf.size >= LARGE_ARRAY}

    def small(state: dict[str, jax.Array]) -> dict[str, jax.Array]:
        return {path: leaf for path, leaf in state.items() if path not in large}

    chosen = jax.lax.cond(is_new, lambda: small(_by_path(init())), lambda: small(saved))
    new = init()
    chosen |= {path: jnp.where(is_new, _by_path(new)[path], saved[path]) for path in sorted(large)}
    return jax.tree.unflatten(jax.tree.structure(new), [chosen[path] for path in _by_path(new)])


def _by_path(state: Any) -> dict[str, jax.Array]:
    return named("state", state)


def _zeros(described: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), described)


@functools.lru_cache(KEPT_PROGRAMS)
def _made(kind: Callable[..., Program], *arguments: Any) -> Program:
    return kind(*arguments)


# Tracing holds Python's own lock, so threads that took turns at it would all finish late.
_tracing = threading.Lock()


@functools.lru_cache(KEPT_PROGRAMS)
def program(kind: Callable[..., Program], *arguments: Any) -> Program:
    """One for equal arguments, also if two threads ask at once.

    This outer cache gives a known program without waiting for another thread's trace.
    """
    with _tracing:
        return _made(kind, *arguments)
