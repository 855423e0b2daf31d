"""An accelerator's plan, which any device can follow."""

import dataclasses
import signal
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct

from rcjax._errors import Stopped
from rcjax.engine import blocks, context, journal, programs, rehearsal, stages

pytestmark = pytest.mark.usefixtures("accelerated")


class Cell(struct.PyTreeNode):
    params: Any
    start: float


@dataclasses.dataclass(frozen=True)
class Climb:
    """Its buffer is large enough to be started in place."""

    def init(self, cell):
        return jnp.full(programs.LARGE_ARRAY, cell.start), cell.start

    def step(self, cell, state, index):
        buffer, height = state
        height += cell.params["table"].sum() * cell.params["slope"] + buffer[index]
        return (buffer.at[index + 1].add(1), height), height


def climb(count):
    table = np.ones(3, np.float32)
    cells = [Cell({"table": table.copy(), "slope": float(i)}, 1.0) for i in range(count)]
    outcomes = stages.run(Climb(), cells, steps=4, chunks=4, label="")
    return [outcome.reports[-1] for outcome in outcomes]


@pytest.fixture
def used(monkeypatch):
    """The block of each call."""
    found, advance = [], programs.Iteration.advance

    def noted(program, *arguments):
        found.append(program.block)
        return advance(program, *arguments)

    monkeypatch.setattr(programs.Iteration, "advance", noted)
    return found


def test_a_block_is_as_wide_as_its_cells_and_holds_what_they_share_once(used):
    assert climb(10) == [1 + 12 * slope + 7 for slope in range(10)]
    [block] = set(used)
    assert block.layout.size == 10
    assert block.common == (False, True, False)  # the slope, the table, and the start
    assert block.described()[1].shape == (3,)


@pytest.mark.parametrize(
    ("cells", "largest", "width"), [(600, 4096, 600), (600, 500, 300), (601, 300, 201)]
)
def test_cells_that_need_several_blocks_fill_them_evenly(cells, largest, width):
    assert blocks.evenly(cells, blocks.Layout(1, largest)).width == width


def test_a_resumed_run_keeps_the_width_with_which_it_began(used, tmp_path):
    need = rehearsal.forecast(lambda: climb(12)).need
    narrow = blocks.Layout(jax.local_device_count(), 3)
    book = journal.Journal(tmp_path / "work", "0", 3600)
    book.hear(signal.SIGTERM, None)
    with (
        pytest.raises(Stopped),
        journal.kept(book),
        context.changed(ram=need.total(narrow) + 10**6),
    ):
        climb(12)
    used.clear()
    with journal.kept(journal.Journal(tmp_path / "work", "0", 3600)):
        resumed = climb(12)
    assert {block.layout for block in used} == {narrow}
    assert resumed == climb(12)
    assert used[-1].layout.size == 12
