import dataclasses
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest

from rcjax.engine import context, footprint, ram, rehearsal, stages
from tests import probes

MEGABYTE = 10**6


@dataclasses.dataclass(frozen=True)
class Hoard:
    """Holds a buffer of one megabyte."""

    def init(self, cell):
        return jnp.full(MEGABYTE // 4, cell)

    def step(self, cell, buffer, index):
        return buffer.at[index].add(1), buffer[:3].sum()


def trial():
    return rehearsal.forecast(lambda: stages.run(Hoard(), [0.0] * 10, steps=2, chunks=1, label=""))


@pytest.mark.parametrize(
    ("text", "size"),
    [("2GB", 2 * 10**9), (" 1.5 gib", 3 * 2**29), ("500M", 500 * MEGABYTE), (4096, 4096)],
)
def test_sizes_as_people_write_them(text, size):
    assert ram.parse(text) == size


@pytest.mark.parametrize("text", ["2", "lots", "-1GB", "0GB", "1,5GB", 0, True])
def test_a_size_that_is_unclear_is_refused(text):
    with pytest.raises(ValueError, match="such as 2GB"):
        ram.parse(text)


@probes.cpu_only
def test_blocks_narrow_and_then_leave_devices_out_until_they_fit():
    need = trial().need
    assert 4 * MEGABYTE <= need.per_cell <= 7 * MEGABYTE  # the buffer, and its copies in a save
    for room, layout in ((8, (2, 4)), (7, (2, 2)), (3, (2, 1)), (1, (1, 1))):
        with context.changed(ram=need.fixed + room * need.per_cell):
            assert dataclasses.astuple(trial().layout) == layout
            outcomes = stages.run(Hoard(), [*map(float, range(10))], steps=2, chunks=1, label="")
        assert [each.reports[0] for each in outcomes] == [3 * cell + 1 for cell in range(10)]


def test_what_cannot_fit_is_refused_before_it_compiles(compilations):
    with context.changed(ram=2 * 10**9), pytest.raises(ValueError, match="even one at a time"):
        stages.apply(lambda cell: jnp.sort(jnp.full(10**9, cell))[0], [1.0], label="")
    assert compilations == []


HUNGRY = """
import resource, psutil, jax.numpy as jnp
from rcjax.engine import context, progress, stages

def hungry(cell):
    return jnp.full(6 * 10**7, cell).at[cell.astype(int)].add(1)[:9].max()

stages.apply(lambda cell: -cell, [0.0], label="")
room = psutil.Process().memory_info().data + 7 * 10**8
resource.setrlimit(resource.RLIMIT_DATA, (room, room))
with context.changed(console=progress.new_console()):
    print(*stages.apply(hungry, [0.0, 1.0, 2.0, 3.0], label=""))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it limits memory as Linux does")
def test_a_block_for_which_the_device_has_no_room_is_narrowed_and_loses_nothing():
    own = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1"}
    done = subprocess.run([sys.executable, "-c", HUNGRY], env=own, capture_output=True, text=True)
    assert done.stdout.split() == ["1.0", "2.0", "3.0", "4.0"], done.stderr
    assert "ran out of RAM" in done.stderr


def test_a_forecast_leaves_out_what_is_fused_or_changed_in_place():
    def step(buffer, row):
        summed = (row[:, None] * row[None]).clip(0, 1).sum(0)
        return jax.jit(lambda x: x.at[0].set(summed))(buffer)

    buffer, row = jnp.zeros((1000, 1000)), jnp.zeros(1000)
    found = footprint.of(jax.make_jaxpr(step)(buffer, row).jaxpr)
    assert 4 * MEGABYTE < found.arrays < 4.1 * MEGABYTE
    assert not found.multiplies
    assert footprint.of(jax.make_jaxpr(jnp.matmul)(buffer, buffer).jaxpr) == (12 * MEGABYTE, True)
