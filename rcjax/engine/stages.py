"""Runs code written for one cell over many, in blocks that fit the memory. Cells that the journal
holds are not computed again, and those that it holds in part go on from there."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from rcjax.engine import (
    blocks,
    devices,
    hosts,
    journal,
    memory,
    programs,
    progress,
    purity,
    rehearsal,
    tree_specs,
)
from rcjax.engine.batch import Batch
from rcjax.engine.blocks import Block, Layout, Row
from rcjax.engine.digests import digest
from rcjax.engine.programs import Algorithm, Application, Iteration, Program
from rcjax.engine.tree_specs import TreeSpec

TRIAL_SECONDS = (0.0, 0.3, 1.0)


@dataclasses.dataclass(frozen=True)
class Outcome:
    """One cell's run: the report of the last step of each chunk."""

    reports: list[Any]

    @functools.cached_property
    def failed(self) -> bool:
        return not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(self.reports))


def run(
    algorithm: Algorithm,
    cells: Sequence[Any],
    *,
    steps: int,
    chunks: int,
    label: str,
    one_per_device: bool = False,
    block: int | None = None,
    until: Callable[[Any], Any] | None = None,
    names: Sequence[Any] | None = None,
    shared: Any = None,
) -> list[Outcome]:
    """Take `steps` steps in every cell, in `chunks` nearly equal chunks.

    Args:
        one_per_device: for work so dear that vmap gains less than padding costs.
        block: the cells in an accelerator's block, for stages that share a program; else all.
        until: a cell ends early with the first report of which this is true.
        names: cells that have them are listed in the run folder as they finish.
        shared: large data to hold once on each device. The algorithm gets `(shared, cell)`.
    """
    ends = np.unique(np.linspace(0, steps, chunks + 1).astype(int))[1:].tolist()
    description = f"{algorithm!r}{ends}{digest(shared)}{until and _name(until)}"
    stage = _Stage(algorithm, description, ends, one_per_device, block, until, shared)
    runs = stage.complete(cells, label, names)
    return [Outcome(_up_to(until, reports) if until else reports) for reports in runs]


def apply(
    function: Callable[[Any], Any],
    cells: Sequence[Any],
    *,
    label: str,
    one_per_device: bool = False,
    block: int | None = None,
) -> list[Any]:
    """`function(cell)` for every cell. The journal knows the function by its name alone."""
    stage = _Stage(function, _name(function), None, one_per_device, block)
    return [result for [result] in stage.complete(cells, label, None)]


@dataclasses.dataclass(frozen=True)
class Trial:
    """How cells would run, and the `seconds` that one step of a block takes."""

    layout: Layout
    need: memory.Need
    seconds: float

    def total(self, count: int, steps: int) -> float:
        """The seconds for so many cells and steps."""
        return -(-count // self.layout.size) * steps * self.seconds


def trial(
    algorithm: Algorithm,
    cells: Sequence[Any],
    *,
    count: int,
    steps: int,
    chunks: int,
    one_per_device: bool,
    shared: Any = None,
) -> Trial:
    """Of a run of `count` cells like the first of these. It takes a few steps."""
    spec, members = next(iter(tree_specs.grouped(cells).items()))
    rows = [*members.values()]
    stage = _Stage(algorithm, "", [steps] * chunks, one_per_device, shared=shared)
    with purity.aside(), devices.numerics():
        program = stage.program(spec, blocks.common_leaves(cells[0], rows), count, count)
        assert isinstance(program, Iteration)
        layout = program.block.layout
        given = jax.device_put(shared, layout.whole), program.block.place(rows[: layout.size])
        state, step = program.placed({}), 0
        for seconds in TRIAL_SECONDS:
            stop = step + program.steps_in(seconds)
            (state, _), step = program.advance(given, state, layout.size, step, stop), stop
    return Trial(layout, memory.Need.of(program, count, chunks), program.seconds_per_step)


@dataclasses.dataclass(frozen=True)
class _Stage:
    """An algorithm with the `ends` of its chunks, or a function with none."""

    work: Any
    description: str
    ends: list[int] | None
    one_per_device: bool
    block: int | None = None
    until: Callable[[Any], Any] | None = None
    shared: Any = None

    def complete(
        self, cells: Sequence[Any], label: str, names: Sequence[Any] | None
    ) -> list[list[Any]]:
        results: list[Any] = [None] * len(cells)
        groups, steps = tree_specs.grouped(cells), self.ends[-1] if self.ends else 1
        own = sum(len(hosts.share([*members])) for members in groups.values())
        with purity.aside(), devices.numerics(), progress.track(label, own * steps) as clock:
            for spec, members in groups.items():
                common = blocks.common_leaves(cells[next(iter(members))], [*members.values()])
                found = self._group(spec, members, common, len(cells), names, clock)
                for place, reports in zip(members, found, strict=False):
                    results[place] = reports
        if rehearsal.under_way():
            raise rehearsal.Compiled
        return results

    def _group(
        self,
        spec: TreeSpec,
        members: Mapping[int, Row],
        common: tuple[bool, ...],
        total: int,
        names: Sequence[Any] | None,
        clock: progress.Clock,
    ) -> list[list[Any]]:
        """The reports of cells with one spec, of which this process computes its share."""
        book, places = journal.current(), hosts.share([*members])
        rows = [members[place] for place in places]
        keys: Sequence[Any] = book.keys(self.description, spec, rows) if book else places
        share = -(-len(members) // rehearsal.processes())
        program = self.program(spec, common, share, total, book.layout(keys) if book else None)
        if rehearsal.under_way():
            program.compile_unless_begun()
            return []
        if book:
            book.keep_layout(keys, program.block.layout)
        named = {k: names[p] for k, p in zip(keys, places, strict=True)} if names else {}

        def note(key: Any, data: bytes) -> dict[str, Any] | None:
            if key not in named:
                return None
            return {"cell": named[key], "failed": Outcome(program.result.decode(data)).failed}

        def own() -> list[bytes]:
            found: dict[Any, bytes] = {}
            narrowed = program
            while True:
                batch = Batch(narrowed, self.ends or [1], self.until, self.shared, clock, note)
                try:
                    batch.complete(dict(zip(keys, rows, strict=True)), found)
                    return [found[key] for key in keys]
                except jax.errors.JaxRuntimeError as error:
                    layout = memory.narrower(narrowed.block.layout, error)
                narrowed = self.program(spec, common, share, total, layout)
                if book:
                    book.keep_layout(keys, narrowed.block.layout)

        return [*map(program.result.decode, hosts.pooled(own, len(members)))]

    def program(
        self,
        spec: TreeSpec,
        common: tuple[bool, ...],
        count: int,
        total: int,
        recorded: Layout | None = None,
    ) -> Program:
        """For `count` cells, in a stage of `total`. A `recorded` layout is kept if it fits."""

        def build(layout: Layout) -> Program:
            block = Block(spec, layout, common)
            if self.ends is None:
                return programs.program(Application, self.work, block)
            return programs.program(Iteration, self.work, TreeSpec.of(self.shared), block)

        size = self.block or count
        layout = recorded or blocks.usual_layout(size, self.one_per_device)
        return memory.fitted(build, layout, size, total, len(self.ends or [1]), rehearsal.saving())


def _name(function: Callable) -> str:
    return f"{function.__module__}.{function.__qualname__}"


def _up_to(is_last: Callable[[Any], Any], reports: list[Any]) -> list[Any]:
    return reports[: next((n for n, each in enumerate(reports, 1) if is_last(each)), None)]
