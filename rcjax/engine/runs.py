"""A long command in its run folder: claimed, saved as it goes, and taken up again."""

import contextlib
import dataclasses
import json
import numbers
import os
import time
from collections.abc import Callable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

from rcjax import _errors
from rcjax.core import backend
from rcjax.engine import (
    blocks,
    caches,
    context,
    devices,
    host_faults,
    hosts,
    journal,
    progress,
    ram,
)
from rcjax.engine.digests import code_digest
from rcjax.results import files, folder, loading
from rcjax.results.claim import Claim, claim
from rcjax.results.manifest import Manifest

RECORDED_PACKAGES = ("rcjax", "jax", "jaxlib", "flax", "optax", "mujoco", "gymnasium")


R = TypeVar("R", bound=folder.Result)


class Run:
    """One call of a verb: where it is kept, and what it may use. Neither defines the answer."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.out: Any = options.get("out")
        self._ram = ram.parse(options.get("memory"))
        self._shown, self._started = options.get("progress", True), time.monotonic()
        self._callback = options.get("callback")
        if callable(self._shown):
            raise _errors.InputError("progress is True or False; give a function as callback=")
        if not (self._callback is None or callable(self._callback)):
            raise _errors.InputError(f"callback must be a function, not {self._callback!r}")
        period = options.get("checkpoint_every")
        self._period = period and _errors.quantity("checkpoint_every", period, may_vanish=True)

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Stages inside show their progress, keep their programs and stay within the RAM limit."""
        is_first = hosts.rank() == 0
        console = progress.new_console() if self._shown and is_first else None
        callback = self._callback if is_first else None
        own = context.changed(console=console, callback=callback, ram=self._ram)
        with own, caches.compiled_programs():
            yield

    def result(
        self,
        wanted: Callable[[], Manifest] | None,
        compute: Callable[[], R],
        parts: range = range(1),
    ) -> R:
        """That of `compute`, saved; or the folder's own, if it has finished this very run.

        Args:
            wanted: what the folder is to hold. Without that, the work is not kept or resumed.
            parts: those of a sweep's that this shard does.
        """
        with hosts.together(), self.working():
            if self.out is None:
                result = self._timed(compute)
            else:
                result = self._saved(wanted() if wanted else None, compute, parts)
            public = {name: x for name, x in vars(result).items() if not name.startswith("_")}
            figures = {name: x for name, x in public.items() if isinstance(x, numbers.Real)}
            progress.tell("Finished", 1.0, [figures])
            return result

    def _timed(self, compute: Callable[[], Any]) -> Any:
        result = compute()
        seconds = round(time.monotonic() - self._started, 1)
        return dataclasses.replace(result, seconds=seconds) if "seconds" in vars(result) else result

    def _saved(self, wanted: Manifest | None, compute: Callable[[], R], parts: range) -> R:
        """Of several processes, the first holds the folder and writes the result."""
        with contextlib.ExitStack() as stack:
            held: Claim | None = None

            def take() -> bytes:
                nonlocal held
                held = stack.enter_context(claim(self.out, wanted, parts if wanted else None))
                is_finished = bool(held.manifest and held.manifest.finished)
                return bytes([is_finished]) + os.fsencode(held.place)

            try:
                answer = hosts.by_first(take)
            except files.Unsaved as error:
                error.result = None if wanted else self._timed(compute)  # such work is brief
                raise
            place = Path(os.fsdecode(answer[1:]))
            if answer[0] and (result := _stored(place)) is not None:
                if held:
                    with files.saving_in(place, result):
                        held.restore(result)
                return result
            if wanted and wanted.resumable:
                writer = f"{parts.start}-{hosts.rank()}"
                book = journal.Journal(place / files.WORK, writer, self._period)
                stack.enter_context(journal.kept(book))
            elif wanted:
                progress.announce(
                    "A task with a host callback cannot be resumed, so the run is saved only at "
                    "its end"
                )
            # A shard that is refused must leave the folder to the others.
            with _keeping_work(place, held if parts.step == 1 else None):
                result = self._timed(compute)
                with files.saving_in(place, result):
                    save_journal()
                    hosts.by_first(bytes)  # all have saved
                    if held:
                        held.write(result)
            return result


def _stored(place: Path) -> Any:
    """None if it is damaged, or is a sweep's, whose comparisons are each looked at anew."""
    try:
        result = loading.load_result(place)
    except _errors.InputError:
        return None
    progress.announce(f"This run is already finished, so its result is read from {place}")
    return result


@contextlib.contextmanager
def _keeping_work(place: Path, withdrawn_on_refusal: Claim | None) -> Iterator[None]:
    """What has finished is saved also if the run ends in an error."""
    try:
        yield
    except (KeyboardInterrupt, files.Unsaved):
        host_faults.interruptions.append(None)
        raise
    except Exception as error:
        if withdrawn_on_refusal and isinstance(error, _errors.InputError):
            withdrawn_on_refusal.withdraw()
        if (place / folder.MANIFEST).exists():
            with contextlib.suppress(OSError):
                save_journal()
        raise


def save_journal() -> None:
    if book := context.current().journal:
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
        "devices": len(devices.local()),
        "block_width": blocks.widest(),
        "precision": f"float32, {backend.PRECISION}",
    }


def machine() -> dict[str, Any]:
    return {**hardware(), **versions()}
