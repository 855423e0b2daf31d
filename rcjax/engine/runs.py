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
from rcjax.engine import (
    blocks,
    caches,
    context,
    devices,
    host_faults,
    hosts,
    journal,
    memory,
    progress,
)
from rcjax.engine.digests import code_digest
from rcjax.results import files, folder, loading
from rcjax.results.claim import claim
from rcjax.results.manifest import Manifest

RECORDED_PACKAGES = ("rcjax", "jax", "jaxlib", "flax", "optax", "mujoco", "gymnasium")


T = TypeVar("T")
R = TypeVar("R", bound=folder.Result)


class Run:
    """One call of a verb: where it is kept, and what it may use. Neither defines the answer."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.out: Any = options.get("out")
        self._memory = memory.parse(options.get("memory"))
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
        """Stages inside show their progress, keep their programs and stay within the memory."""
        is_first = hosts.rank() == 0
        console = progress.new_console() if self._shown and is_first else None
        callback = self._callback if is_first else None
        own = context.changed(console=console, callback=callback, memory=self._memory)
        with own, caches.compiled_programs():
            yield

    def timed(self, result: Any) -> Any:
        seconds = round(time.monotonic() - self._started, 1)
        return dataclasses.replace(result, seconds=seconds) if "seconds" in vars(result) else result

    def told(self, result: T) -> T:
        """The callback's last event has the result's own numbers."""
        public = {name: x for name, x in vars(result).items() if not name.startswith("_")}
        figures = {name: x for name, x in public.items() if isinstance(x, numbers.Real)}
        with context.changed(callback=self._callback if hosts.rank() == 0 else None):
            progress.tell("Finished", 1.0, [figures])
        return result

    def result(self, wanted: Callable[[], Manifest], compute: Callable[[], R]) -> R:
        """That of `compute`, saved; or the folder's own, if it has finished this very run."""
        with hosts.together(), self.working(), contextlib.ExitStack() as stack:
            if self.out is None:
                return self.told(self.timed(compute()))
            manifest, claims = wanted(), []

            def take() -> bytes:
                claims.append(
                    stack.enter_context(contextlib.closing(claim(self.out, manifest, [0])))
                )
                return bytes([claims[0].manifest.finished]) + os.fsencode(claims[0].place)

            # Of several processes, the first holds the folder and writes the result.
            answer = hosts.by_first(take)
            place = Path(os.fsdecode(answer[1:]))
            if answer[0]:
                with contextlib.suppress(_errors.InputError):  # damaged, so written again
                    result = loading.load_result(place)
                    progress.announce(f"This run has finished before, in {place}")
                    with files.saving_in(place, result):
                        for taken in claims:
                            taken.restore(result)
                    return self.told(result)
            refused = claims[0].withdraw if claims else lambda: None
            with self.recorded(place, str(hosts.rank()), manifest, on_refusal=refused):
                result = self.timed(compute())
                with files.saving_in(place, result):
                    save_journal()
                    hosts.by_first(bytes)  # all have saved
                    for taken in claims:
                        taken.write(result)
                        taken.finish()
            return self.told(result)

    @contextlib.contextmanager
    def recorded(
        self,
        place: Path,
        writer: str,
        wanted: Manifest,
        on_refusal: Callable[[], None] = lambda: None,
    ) -> Iterator[None]:
        """Stages inside keep their work in `place`, also if they end in an error."""
        with contextlib.ExitStack() as stack:
            if wanted.resumable:
                book = journal.Journal(place / files.WORK, writer, self._period)
                stack.enter_context(journal.kept(book))
            else:
                progress.announce(
                    "A task with a host callback cannot be resumed; saving at the end"
                )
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
        "precision": f"float32, {devices.PRECISION}",
    }


def machine() -> dict[str, Any]:
    return {**hardware(), **versions()}
