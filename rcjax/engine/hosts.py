"""Several processes on one run. Each replays the whole estimator, and computes a share of cells."""

import atexit
import contextlib
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from typing import TypeVar

import jax

from rcjax._errors import InputError, Stopped, TaskFault, summarise, whole_number
from rcjax.engine import context, slurm
from rcjax.engine.exchange import Deserted, Exchange

MAX_PROCESSES = 4096
# A process that ends waits for the others, which may be hours into a stage.
SECONDS_TO_PART = 7 * 24 * 3600

T = TypeVar("T")


def join(coordinator: str | None, processes: int | None, process: int | None) -> None:
    """Start JAX's distributed runtime, if these or Slurm name several processes."""
    if jax.distributed.is_initialized():
        return
    given = [each is not None for each in (coordinator, processes, process)]
    if any(given):
        if not all(given):
            raise InputError("give --coordinator, --processes and --process together")
        count = whole_number("processes", processes, low=1, high=MAX_PROCESSES)
        whole_number("process", process, low=0, high=count - 1)
        _, colon, port = str(coordinator).rpartition(":")
        if not (colon and port.isdecimal()):
            raise InputError(f"cannot read coordinator {coordinator!r}; write it as HOST:PORT")
    elif not slurm.has_several_tasks():
        return
    # That service would take SIGTERM for itself, and no checkpoint would be written.
    jax.config.update("jax_enable_preemption_service", False)
    # No program spans processes, and Gloo would need each host to reach every other by name.
    jax.config.update("jax_cpu_collectives_implementation", None)
    has_chosen = any(given) or "JAX_LOCAL_DEVICE_IDS" in os.environ
    # In a thread, since the main one could not hear Ctrl-C while it waits in native code.
    with futures.ThreadPoolExecutor(1) as thread:
        thread.submit(
            jax.distributed.initialize,
            coordinator,
            processes,
            process,
            local_device_ids=None if has_chosen else slurm.own_gpus(),
            cluster_detection_method="deactivate" if any(given) else "slurm",
            shutdown_timeout_seconds=SECONDS_TO_PART,
        ).result()
    atexit.register(signal.signal, signal.SIGINT, signal.SIG_DFL)  # likewise, while it parts
    jax.devices()  # they must all get here within two minutes of each other


@contextlib.contextmanager
def together() -> Iterator[None]:
    """Inside, JAX's processes all make the same calls, and divide the cells."""
    if context.current().exchange or not jax.distributed.is_initialized():
        yield
        return
    exchange = Exchange(jax.process_index(), jax.process_count())
    try:
        with context.changed(exchange=exchange):
            yield
    except Deserted:
        raise
    except BaseException as error:
        exchange.leave(_cause(error))
        raise
    else:
        exchange.leave("it had finished")


def _cause(error: BaseException) -> str:
    if isinstance(error, Stopped):
        return f"signal {error.signal}"
    return str(error) if isinstance(error, InputError | OSError) else summarise(error)


def count() -> int:
    return jax.process_count() if context.current().exchange else 1


def rank() -> int:
    return jax.process_index() if context.current().exchange else 0


def share(work: Sequence[T]) -> Sequence[T]:
    return work[rank() :: count()]


def pooled(own: Callable[[], list[bytes]], total: int) -> list[bytes]:
    """From each process's results for its `share`, those for the whole work. They have one size.

    A fault of a task is raised in every process, so that all go on from it alike.
    """
    if count() == 1:
        return own()
    results, messages = [b""] * total, _gather(lambda: b"".join(own()), TaskFault)
    size = sum(map(len, messages)) // total
    for sender, message in enumerate(messages):
        results[sender :: count()] = [message[i : i + size] for i in range(0, len(message), size)]
    return results


def by_first(action: Callable[[], bytes]) -> bytes:
    """The first process acts, and all get its answer or its refusal."""
    if count() == 1:
        return action()
    return _gather(action if rank() == 0 else lambda: b"", InputError)[0]


def _gather(own: Callable[[], bytes], refusal: type[InputError]) -> list[bytes]:
    """What `own` gives in each process. If it raises `refusal` in one, all raise that."""
    exchange, book = context.current().exchange, context.current().journal
    assert exchange is not None
    try:
        message = b"+" + own()
    except refusal as error:
        message = b"-" + os.fsencode(str(error))
    messages = exchange.gather(message, meanwhile=book.save_or_stop if book else lambda: None)
    if causes := [each[1:] for each in messages if each.startswith(b"-")]:
        raise refusal(os.fsdecode(causes[0]))
    return [each[1:] for each in messages]
