"""Pools in processes of their own, one for each core, since Python steps one environment at a time.

A worker builds each environment from a recipe in JSON, and exchanges bare arrays through its
standard streams. It ends when its input closes, so it never outlives the run.
"""

import atexit
import contextlib
import functools
import json
import os
import signal
import struct
import subprocess
import sys
import threading
from typing import IO, Any

import gymnasium
import numpy as np

from rcjax._errors import InputError, summarise
from rcjax.interop.gymnasium.guard import Guard
from rcjax.interop.gymnasium.pool import SEED, Pool
from rcjax.user_code.functions import imported

# An environment's module may start JAX, and each worker would then take most of a GPU's RAM.
NO_GPU = {"JAX_PLATFORMS": "cpu"}
# A worker has this long to close its environments.
GRACE_SECONDS = 2.0
_LENGTH = struct.Struct("<Q")

_workers: list[subprocess.Popen] = []
_turns: list[threading.Lock] = []
_starting = threading.Lock()


class Failure(Exception):
    """What went wrong in a worker, in words."""


def explained(error: BaseException) -> str:
    if isinstance(error, Failure | InputError):
        return str(error)
    return f"it raised {summarise(error)}; correct its reset or step"


def ask(
    count: int, recipe: bytes, width: int, rows: np.ndarray, histories: np.ndarray | None
) -> np.ndarray:
    """As a `Pool` would, whose answers have this `width`. An episode's seed picks its worker."""
    with _starting:
        command = [sys.executable, "-m", __name__]
        paths = {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        while len(_workers) < count:
            # A session of its own keeps Ctrl-C from it, so that the run can still save.
            worker = subprocess.Popen(
                command, env=os.environ | paths | NO_GPU, start_new_session=True, **pipes
            )
            _settle(worker.pid, len(_workers), count)
            _workers.append(worker)
            _turns.append(threading.Lock())
        team: list[Any] = [*zip(_workers, _turns, strict=True)]
    answers, owners = np.empty((len(rows), width), np.uint32), rows[:, SEED] % count
    held: list[Any] = []
    try:
        for owner, (worker, turn) in enumerate(team):
            if (own := owners == owner).any():
                turn.acquire()
                held.append((worker, turn, own))
                past = b"" if histories is None else histories[own].tobytes()
                _send(worker.stdin, recipe, _LENGTH.pack(own.sum()), rows[own].tobytes(), past)
        while held:
            worker, turn, own = held[0]
            fault, data = _receive(worker.stdout, 2)
            if fault:
                raise Failure(fault.decode())
            answers[own] = np.frombuffer(data, np.uint32).reshape(-1, answers.shape[1])
            held.pop(0)[1].release()
    except (EOFError, OSError, ValueError) as error:
        with contextlib.suppress(subprocess.TimeoutExpired):
            worker.wait(GRACE_SECONDS)
        cause = f"its worker process died with status {worker.returncode}"
        raise Failure(f"{cause}; step the environment by itself to find the crash") from error
    finally:
        if held:
            stop()
        for _, turn, _ in held:
            turn.release()
    return answers


@atexit.register
def stop() -> None:
    with _starting:
        for stream in (each for worker in _workers for each in (worker.stdin, worker.stdout)):
            with contextlib.suppress(OSError):
                stream.close()  # type: ignore[union-attr]
        for worker in _workers:
            with contextlib.suppress(subprocess.TimeoutExpired):
                worker.wait(GRACE_SECONDS)
            worker.kill()
            worker.wait()
            # Its environments may have started simulators. Windows has no groups of processes.
            with contextlib.suppress(OSError, AttributeError):
                os.killpg(worker.pid, signal.SIGKILL)
        _workers.clear()
        _turns.clear()


def _settle(process: int, index: int, count: int) -> None:
    """Linux would wake each worker on the core that asks it, so that they took turns there."""
    with contextlib.suppress(OSError, AttributeError):
        os.sched_setscheduler(process, os.SCHED_BATCH, os.sched_param(0))
        os.sched_setaffinity(process, sorted(os.sched_getaffinity(0))[index::count])


def _send(stream: IO[bytes], *parts: bytes) -> None:
    stream.write(b"".join(_LENGTH.pack(len(part)) + part for part in parts))
    stream.flush()


def _receive(stream: IO[bytes], count: int) -> list[bytes]:
    def read(size: int) -> bytes:
        if len(data := stream.read(size)) < size:
            raise EOFError
        return data

    return [read(_LENGTH.unpack(read(_LENGTH.size))[0]) for _ in range(count)]


@functools.cache
def _pool(recipe: bytes) -> Pool:
    asked = json.loads(recipe)
    named = "source" in asked and imported(asked["source"], asked["function"])
    with named or contextlib.nullcontext(gymnasium.make) as function:
        make = functools.partial(function, **asked["options"])
        guard = Guard(make, asked["horizon"], asked.get("own", False))
    if guard.digest != asked["digest"]:
        raise InputError("it has changed since the run began; start again")
    return guard.live


def _serve(questions: IO[bytes], answers: IO[bytes]) -> None:
    while True:
        recipe, count, rows, past = _receive(questions, 4)
        try:
            pool, [length] = _pool(recipe), _LENGTH.unpack(count)
            shape, dtype = pool.history()
            histories = np.frombuffer(past, dtype).reshape(length, *shape) if past else None
            answered = pool(np.frombuffer(rows, np.uint32).reshape(length, -1), histories)
            fault, data = b"", answered.tobytes()
        except Exception as error:
            fault, data = explained(error).encode(errors="replace"), b""
        _send(answers, fault, data)


if __name__ == "__main__":
    _answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what an environment prints is no answer
    with contextlib.suppress(EOFError, BrokenPipeError):
        _serve(sys.stdin.buffer, _answers)
