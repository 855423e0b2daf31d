"""Runs code written for one cell over many, in blocks that fit in RAM. Cells that the journal
holds are not computed again, and those that it holds in part go on from there."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from rcjax.core import backend, purity
from rcjax.core.fingerprints import digest
from rcjax.engine import blocks, context, hosts, programs, progress, ram, tree_specs
from rcjax.engine.batch import Batch
from rcjax.engine.blocks import Block, Layout, Row
from rcjax.engine.programs import Algorithm, Application, Iteration, Program
from rcjax.engine.progress import Figures
from rcjax.engine.tree_specs import TreeSpec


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
    block: int | None = None,
    until: Callable[[Any], Any] | None = None,
    names: Sequence[Any] | None = None,
    shared: Any = None,
) -> list[Outcome]:
    """Take `steps` steps in every cell, in `chunks` nearly equal chunks.

    Args:
        block: the cells in an accelerator's block, for stages that share a program; else all.
        until: a cell ends early with the first report of which this is true.
        names: cells that have them are listed in the run folder as they finish.
        shared: large data to hold once on each device. The algorithm gets `(shared, cell)`.
    """
    ends = np.unique(np.linspace(0, steps, chunks + 1).astype(int))[1:].tolist()
    description = f"{algorithm!r}{ends}{digest(shared)}{until and _name(until)}"
    figures = getattr(algorithm, "figures", None)
    stage = Stage(algorithm, cells, label, description, block, figures, ends, until, names, shared)
    return [Outcome(_up_to(until, reports) if until else reports) for reports in stage.complete()]


def apply(
    function: Callable[[Any], Any],
    cells: Sequence[Any],
    *,
    label: str,
    block: int | None = None,
    figures: Callable[[Any], Figures] | None = None,
) -> list[Any]:
    """`function(cell)` for every cell. The journal knows the function by its name alone."""
    stage = Stage(function, cells, label, _name(function), block, figures)
    return [result for [result] in stage.complete()]


class Group(NamedTuple):
    """A stage's cells with one spec, by their places, and which of their leaves are `common`."""

    spec: TreeSpec
    members: Mapping[int, Row]
    common: tuple[bool, ...]
    one_per_device: bool


@dataclasses.dataclass(frozen=True)
class Stage:
    """An algorithm with the `ends` of its chunks, or a function, which takes one step."""

    work: Any
    cells: Sequence[Any]
    label: str
    description: str
    block: int | None
    figures: Callable[[Any], Figures] | None
    ends: Sequence[int] = (1,)
    until: Callable[[Any], Any] | None = None
    names: Sequence[Any] | None = None
    shared: Any = None

    @functools.cached_property
    def groups(self) -> list[Group]:
        found = []
        for spec, members in tree_specs.grouped(self.cells).items():
            cell = self.cells[next(iter(members))]
            common = blocks.common_leaves(cell, [*members.values()])
            alone = blocks.one_per_device(self.work, cell, self.shared)
            found.append(Group(spec, members, common, alone))
        return found

    def program(self, group: Group, recorded: Layout | None = None) -> Program:
        """For this process's share of the group. A `recorded` layout is kept if it fits."""

        def build(layout: Layout) -> Program:
            block = Block(group.spec, layout, group.common)
            if callable(self.work):
                return programs.program(Application, self.work, block)
            return programs.program(Iteration, self.work, TreeSpec.of(self.shared), block)

        size = self.block or -(-len(group.members) // hosts.count())
        layout = recorded or blocks.usual_layout(size, group.one_per_device)
        return ram.fitted(build, layout, size, len(self.cells), len(self.ends))

    def complete(self) -> list[list[Any]]:
        """Each cell's reports."""
        if context.current().rehearsing:
            raise Reached(self)
        results: dict[int, list[Any]] = {}
        own = sum(len(hosts.share([*group.members])) for group in self.groups)
        tracked = progress.track(self.label, own * self.ends[-1])
        with purity.aside(), backend.numerics(), tracked as clock:
            for group in self.groups:
                results.update(zip(group.members, self._reports(group, clock), strict=True))
        return [results[place] for place in range(len(self.cells))]

    def _reports(self, group: Group, clock: progress.Clock) -> list[list[Any]]:
        """This process computes its share of them."""
        book, places = context.current().journal, hosts.share([*group.members])
        rows = [group.members[place] for place in places]
        keys: Sequence[Any] = book.keys(self.description, group.spec, rows) if book else places
        program = self.program(group, book.layout(keys) if book else None)
        named = {k: self.names[p] for k, p in zip(keys, places, strict=True)} if self.names else {}

        def note(key: Any, data: bytes) -> dict[str, Any] | None:
            if key not in named:
                return None
            return {"cell": named[key], "failed": Outcome(program.result.decode(data)).failed}

        def own() -> list[bytes]:
            found: dict[Any, bytes] = {}
            narrowed = program
            while True:
                if book:
                    book.keep_layout(keys, narrowed.block.layout)
                batch = Batch(narrowed, self, clock, note)
                try:
                    batch.complete(dict(zip(keys, rows, strict=True)), found)
                    return [found[key] for key in keys]
                except jax.errors.JaxRuntimeError as error:
                    layout = ram.narrower(narrowed.block.layout, error)
                narrowed = self.program(group, layout)

        return [*map(program.result.decode, hosts.pooled(own, len(group.members)))]


class Reached(BaseException):
    """Ends a rehearsal at its first stage."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage


def _name(function: Callable) -> str:
    return f"{function.__module__}.{function.__qualname__}"


def _up_to(is_last: Callable[[Any], Any], reports: list[Any]) -> list[Any]:
    return reports[: next((n for n, each in enumerate(reports, 1) if is_last(each)), None)]
