"""One process's cells of one spec, taken through a program block by block."""

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from rcjax.core.fingerprints import as_bits
from rcjax.engine import context, progress
from rcjax.engine.blocks import Row
from rcjax.engine.checkpoints import Arrays
from rcjax.engine.programs import Application, Iteration, Program

if TYPE_CHECKING:
    from rcjax.engine.stages import Stage

# A call lasts about this long, so that progress shows and a signal is heard.
SECONDS_PER_CALL = 2.0
SHORTEST_CALL = 0.1
REPORTS = "reports"
Key = Any


@dataclasses.dataclass
class Batch:
    """A cell's result is its reports at the stage's `ends`, as bytes.

    One that stops early repeats its last.
    """

    program: Program
    stage: "Stage"
    clock: progress.Clock
    note: Callable[[Key, bytes], Any]

    @functools.cached_property
    def _shared(self) -> Any:
        return jax.device_put(self.stage.shared, self.program.block.layout.whole)

    def complete(self, rows: dict[Key, Row], results: dict[Key, bytes]) -> None:
        """Adds to `results` block by block, so that an error loses none that has finished."""
        program, size = self.program, self.program.block.layout.size
        book = context.current().journal
        for key in rows:
            if book and key not in results and (stored := book.store.get(key)) is not None:
                results[key] = stored
                self.clock.skip(self.stage.ends[-1])
        due = {key: row for key, row in rows.items() if key not in results}

        def finish(keys: list[Key], step: int, saved: Arrays) -> None:
            block = {key: due.pop(key) for key in keys}
            if isinstance(program, Application):
                found = program([*block.values()])
                self.clock.tick(len(block), self._figures(found))
            else:
                assert isinstance(program, Iteration)
                found = self._iterate(program, block, step, saved)
            results.update(zip(keys, found, strict=True))
            if book:
                for key in keys:
                    book.store.put(key, results[key], self.note(key, results[key]))
                book.save_or_stop()

        while book and program.state and (restored := book.checkpoints.restore(due, size)):
            step, keys, arrays = restored
            progress.announce(
                f"  A checkpoint was found; resuming {len(keys)} runs at step {step:,}"
            )
            self.clock.skip(step * len(keys))
            finish(keys, step, arrays)
        keys = [*due]
        for first in range(0, len(keys), size):
            finish(keys[first : first + size], 0, {})
        if book and not keys:
            book.save_or_stop()

    def _iterate(
        self, program: Iteration, rows: dict[Key, Row], step: int, saved: Arrays
    ) -> list[bytes]:
        """A cell's checkpoint is its state, and its reports so far."""
        book, ends = context.current().journal, self.stage.ends
        count, state_bytes = len(rows), len(rows) * program.state.record.itemsize
        cells, state = (self._shared, program.block.place([*rows.values()])), program.placed(saved)
        reports = program.result.joined(saved, REPORTS) if saved else []
        reports = reports or [b""] * count
        saved.clear()  # the states may be large

        def running() -> tuple[int, list[Key], Arrays]:
            arrays = {name: np.asarray(as_bits(leaf))[:count] for name, leaf in state.items()}
            return step, [*rows], arrays | program.result.apart(reports, REPORTS)

        period = book.period if book else SECONDS_PER_CALL
        seconds = min(SECONDS_PER_CALL, max(SHORTEST_CALL, period))
        for end in (each for each in ends if each > step):
            latest = [*map(self._final, reports)]
            if all(latest):
                self.clock.skip(count * (end - step))
                step = end
            while step < end:
                reached = min(end, step + program.steps_in(seconds))
                state, report = program.advance(cells, state, count, step, reached)
                new = program.result.encode(report, count)
                self.clock.tick(count * (reached - step), self._figures(new))
                step = reached
                if step == end:
                    latest = [old or each for old, each in zip(latest, new, strict=True)]
                elif book:
                    book.save_or_stop(running, state_bytes)
            reports = [head + tail for head, tail in zip(reports, latest, strict=True)]
            if book and step < ends[-1]:
                book.save_or_stop(running, state_bytes)
        return reports

    def _final(self, reports: bytes) -> bytes:
        """The last of these reports if the cell stops with it, and else nothing."""
        last = reports[-self.program.result.record.itemsize :]
        until = self.stage.until
        return last if until and last and until(self.program.result.decode(last)[0]) else b""

    def _figures(self, reports: list[bytes]) -> list[progress.Figures]:
        """Of each cell, if anyone listens."""
        if not (self.stage.figures and context.current().callback):
            return []
        return [self.stage.figures(*self.program.result.decode(each)) for each in reports]
