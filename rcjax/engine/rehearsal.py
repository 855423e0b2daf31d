"""Looking at a stage before its time: to compile it in the background, or to forecast its length.

A rehearsal is the stage's own call, made with stand-ins for what is not known yet, and it ends on
reaching its first stage. So it cannot describe the program otherwise than the stage does, and it
stores nothing.
"""

import contextlib
import contextvars
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import jax

from rcjax.core import backend, purity
from rcjax.engine import context, hosts, limits, ram, stages
from rcjax.engine.blocks import Layout
from rcjax.engine.programs import Iteration

MAX_THREADS = 8
# A forecast calls the program for about so long. The first call also shows how long a step is.
TIMED_SECONDS = (0.0, 0.3, 1.0)

Call = Callable[[], object]


@contextlib.contextmanager
def ahead(calls: Iterable[Call]) -> Iterator[None]:
    """Compile the first stage of each call, in their order, while the code inside runs."""
    # Each compilation holds some hundred megabytes, for which a low limit has no room.
    tight = backend.on_cpu() and ram.limit() < ram.ROOM_TO_REHEARSE
    pool = ThreadPoolExecutor(min(max(1, limits.cores() - 1), MAX_THREADS), "rcjax-compiler")
    for call in () if tight else calls:
        # An error stays in its future: the stage itself will meet it too, and report it.
        pool.submit(contextvars.copy_context().run, _compile, call)
    try:
        yield
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    pool.shutdown(cancel_futures=True)


@dataclasses.dataclass(frozen=True)
class Forecast:
    """How a stage's cells would run, and the seconds that one block would take for all steps."""

    layout: Layout
    need: ram.Need
    seconds_per_block: float

    def seconds(self, cells: int) -> float:
        return -(-cells // (self.layout.size * hosts.count())) * self.seconds_per_block


def forecast(call: Call) -> Forecast:
    """Of the call's first stage, from a few steps of its largest cells."""
    stage = _first_stage(call)
    group = max(stage.groups, key=lambda each: each.spec.record.itemsize)
    with purity.aside(), backend.numerics():
        program = stage.program(group)
        assert isinstance(program, Iteration)
        layout, rows = program.block.layout, [*group.members.values()]
        given = jax.device_put(stage.shared, layout.whole), program.block.place(rows[: layout.size])
        state, step = program.placed({}), 0
        for seconds in TIMED_SECONDS:
            stop = step + program.steps_in(seconds)
            (state, _), step = program.advance(given, state, layout.size, step, stop), stop
    need = ram.Need.of(program, len(stage.cells), len(stage.ends))
    return Forecast(layout, need, stage.ends[-1] * program.seconds_per_step)


def _compile(call: Call) -> None:
    stage = _first_stage(call)
    with purity.aside(), backend.numerics():
        for group in stage.groups:
            stage.program(group).compile_unless_begun()


def _first_stage(call: Call) -> stages.Stage:
    try:
        with context.changed(console=None, callback=None, rehearsing=True):
            call()
    except stages.Reached as reached:
        return reached.stage
    raise LookupError("the call has no stage")
