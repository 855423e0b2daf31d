"""A long command in its run folder: claimed, saved as it goes, and taken up again."""

import contextlib
import dataclasses
import json
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

import jax

from rcjax import _errors
from rcjax.engine import blocks, devices, host_faults, hosts, journal, memory, progress
from rcjax.engine.digests import code_digest
from rcjax.results import files, folder, loading
from rcjax.results.claim import claim
from rcjax.results.manifest import Manifest

RECORDED_PACKAGES = ("rcjax", "jax", "jaxlib", "flax", "optax", "mujoco", "gymnasium")


class Result(Protocol):
    def _write(self, place: Path) -> None: ...


R = TypeVar("R", bound=Result)


@dataclasses.dataclass(frozen=True)
class Resources:
    """Where a run is kept and what it may use. None of this defines the answer."""

    out: folder.Location | None = None
    memory: int | None = None
    checkpoint_every: float | None = None

    @classmethod
    def checked(cls, out: Any, size: str | int | None, checkpoint_every: float | None) -> Self:
        if checkpoint_every is not None:
            checkpoint_every = _errors.quantity(
                "checkpoint_every", checkpoint_every, may_vanish=True
            )
        return cls(out, memory.parse(size), checkpoint_every)


def run_in_folder(
    wanted: Callable[[], Manifest], resources: Resources, compute: Callable[[], R]
) -> R:
    """The result of `compute`, saved; or the folder's own, if it has finished this very run."""
    if resources.out is None:
        with memory.limited(resources.memory):
            return compute()
    with contextlib.closing(claim(resources.out, wanted(), [0])) as taken:
        if taken.manifest.finished:
            with contextlib.suppress(_errors.InputError):  # a damaged result is written again
                result = loading.load_result(taken.place)
                progress.announce(f"This run has finished before, in {taken.place}")
                return result
        with recorded(taken.place, "0", taken.manifest, resources, on_refusal=taken.withdraw):
            result = compute()
            with files.saving_in(taken.place, result):
                save_journal()
                result._write(taken.place)
                taken.finish()
    return result


@contextlib.contextmanager
def recorded(
    place: Path,
    writer: str,
    wanted: Manifest,
    resources: Resources,
    on_refusal: Callable[[], None] = lambda: None,
) -> Iterator[None]:
    """Stages inside keep their work in `place`, also if they end in an error."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(memory.limited(resources.memory))
        if wanted.resumable:
            book = journal.Journal(place / files.WORK, writer, resources.checkpoint_every)
            stack.enter_context(journal.kept(book))
        else:
            progress.announce("A task with a host callback cannot be resumed; saving at the end")
        try:
            yield
        except (KeyboardInterrupt, files.Unsaved):
            host_faults.interruptions.append(None)
            raise
        except Exception as error:
            if isinstance(error, _errors.InputError):
                on_refusal()
            if (place / folder.MANIFEST).exists():
                with contextlib.suppress(OSError):
                    save_journal()
            raise


def save_journal() -> None:
    if book := journal.current():
        book.save()


def manifest(command: str, *, comparisons: Any = (), representations: Any = ()) -> Manifest:
    recorded = versions()
    recorded["rcjax"] += f"+{code_digest()[:8]}"
    # Through JSON, so that it equals its saved copy.
    comparisons, representations = json.loads(json.dumps([comparisons, representations]))
    machines = [{**hardware(), "processes": hosts.count()}]
    return Manifest(command, comparisons, recorded, machines, representations=representations)


def versions() -> dict[str, str]:
    return {each: metadata.version(each) for each in RECORDED_PACKAGES}


def hardware() -> dict[str, str | int]:
    return {
        "device": devices.kind(),
        "devices": jax.local_device_count(),
        "block_width": blocks.widest(),
        "precision": f"float32, {devices.PRECISION}",
    }


def machine() -> dict[str, Any]:
    return {**hardware(), **versions()}
