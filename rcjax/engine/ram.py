"""What a stage will need, before anything compiles, and the largest block that fits."""

import dataclasses
import re
from collections.abc import Callable, Iterator

import jax

from rcjax._errors import InputError
from rcjax.core import backend
from rcjax.engine import blocks, context, devices, limits, progress
from rcjax.engine.blocks import Layout
from rcjax.engine.programs import Program

# On a CPU the cells share their RAM with Python, JAX, the compiler and the compiled programs.
RUNTIME = 10**9
# Below this, a CPU's programs compile one at a time.
ROOM_TO_REHEARSE = 3 * RUNTIME
# Saving a checkpoint copies the state: into records, into bytes, and inside orbax.
STATE_COPIES = 3
# Results are held as bytes, and as trees of small arrays that cost about as much again.
RESULT_COPIES = 2
# An accelerator's RAM is in pieces, so a plan leaves some of it free.
USABLE = 0.9
# On a GPU, XLA pads and copies some arrays, and gives cuBLAS 32 MiB to work in.
PADDING = 1.15
WORKSPACE = 40 * 2**20
_POWERS = {"m": 2, "g": 3, "t": 4}


def parse(size: str | int | None) -> int | None:
    """Bytes, from a number of them or from text such as `2GB` or `1.5 GiB`."""
    if size is None or (isinstance(size, int) and not isinstance(size, bool) and size > 0):
        return size
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) *([mgt])(i?)b?", str(size).strip().lower())
    if not match or not float(match[1]):
        raise InputError(f"cannot read memory {size!r}; give a size such as 2GB or 1500MB")
    return round(float(match[1]) * (1024 if match[3] else 1000) ** _POWERS[match[2]])


def stated(size: float) -> str:
    return f"{size / 1e9:,.2f} GB" if size >= 1e8 else f"{size / 1e6:.2g} MB"


def limit() -> int:
    """For the process on a CPU, and for each device otherwise. Never what happens to be free."""
    whole = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 0)
    return context.current().ram or int(USABLE * whole) or limits.ram()


def narrower(layout: Layout, error: Exception) -> Layout:
    """Half of a block for which the device had no room. Any other `error` is raised again."""
    if "RESOURCE_EXHAUSTED" not in str(error) and "out of memory" not in str(error).lower():
        raise error
    if layout.width == 1:
        raise OSError(
            "the device has no room for even one run; free some of its RAM, and repeat the command"
        )
    progress.announce(
        f"  The device ran out of RAM; going on with {layout.width // 2:,} runs at once"
    )
    return Layout(layout.devices, layout.width // 2)


@dataclasses.dataclass(frozen=True)
class Need:
    """In bytes: for each cell of the running block, and whatever the block's size."""

    per_cell: int
    fixed: int

    @classmethod
    def of(cls, program: Program, cells: int, reports: int) -> "Need":
        per_cell = program.bytes_per_cell
        if not backend.on_cpu():
            workspace = WORKSPACE * program.multiplies
            return cls(round(PADDING * per_cell), program.shared_bytes + workspace)
        kept = RESULT_COPIES * reports * program.result.record.itemsize
        if program.state is not None:  # such cells have starting networks of their own
            kept += program.block.cell.record.itemsize
        copies = 1 + len(devices.local())
        fixed = RUNTIME + copies * program.shared_bytes + cells * kept
        return cls(per_cell + _to_save(program), fixed)

    def total(self, layout: Layout) -> int:
        return self.fixed + self.per_cell * (layout.size if backend.on_cpu() else layout.width)


def fitted(
    build: Callable[[Layout], Program],
    wanted: Layout,
    size: int,
    cells: int,
    reports: int,
) -> Program:
    """The program for the `wanted` block of `size` cells, or else for the largest that fits."""
    program = build(wanted)
    need, layout = Need.of(program, cells, reports), wanted
    for layout in _narrowing(wanted, size):
        to_save = layout.size * _to_save(program) if context.current().journal else 0
        can_save = layout.size == 1 or to_save <= limits.ram()
        if need.total(layout) <= limit() and can_save:
            return build(layout)
    raise InputError(
        f"these {cells:,} runs need {stated(need.total(layout))} of RAM even one at a time, but "
        f"the limit is {stated(limit())}; allow more with --memory, or use fewer seeds"
    )


def _narrowing(layout: Layout, cells: int) -> Iterator[Layout]:
    yield layout
    while layout.width > 1:
        if backend.accelerated():
            layout = blocks.evenly(cells, Layout(layout.devices, layout.width - 1))
        else:
            layout = Layout(layout.devices, layout.width // 2)
        yield layout
    yield from (Layout(fewer, 1) for fewer in range(layout.devices - 1, 0, -1))


def _to_save(program: Program) -> int:
    """The host's bytes for each cell while it saves a checkpoint."""
    return STATE_COPIES * program.state.record.itemsize if program.state else 0
