"""A long command in its run folder: claimed, saved as it goes, and taken up again."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, Self, TypeVar

import jax

from rcjax import _errors
from rcjax.engine import devices, hosts, journal, memory, progress
from rcjax.engine.seeds import code_digest, digest
from rcjax.experts.study import TaskStudy
from rcjax.networks.function_spaces import Custom
from rcjax.relative.problem import Problem
from rcjax.relative.summary import RECORDED_PACKAGES
from rcjax.results import files, folder
from rcjax.results.claim import Claim, claim
from rcjax.results.manifest import Manifest

_OWN_CODE = code_digest("relative", "experts", "learning", "networks", "tasks", "engine")
R = TypeVar("R")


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


def conduct(
    command: str, problems: Sequence[Problem], resources: Resources, compute: Callable[[], R]
) -> R:
    """The result of `compute`, saved; or the folder's own, if it has finished this very run."""
    if resources.out is None:
        with memory.limited(resources.memory):
            return compute()
    # A comparison's result lists the cells of its last problem.
    folders = [None] * (len(problems) - 1) + ["." if command.startswith("compare") else None]
    wanted = manifest(command, problems, folders)
    with contextlib.closing(claim(resources.out, wanted, [0])) as taken:
        if taken.manifest.finished:
            with contextlib.suppress(_errors.InputError):  # a damaged result is written again
                return _stored(taken)
        with recorded(taken.place, "0", wanted, resources, on_refusal=taken.withdraw):
            result: Any = compute()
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
    """Sweeps inside keep their work in `place`, also if they end in an error."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(memory.limited(resources.memory))
        if wanted.resumable:
            book = journal.Journal(place / files.WORK, writer, resources.checkpoint_every)
            stack.enter_context(journal.kept(book))
        else:
            progress.announce("A task with a host callback cannot be resumed; saving at the end")
        try:
            yield
        except (_errors.Stopped, files.Unsaved):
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


def manifest(command: str, problems: Sequence[Problem], folders: Sequence[str | None]) -> Manifest:
    members = {study for problem in problems for study in (problem.first, problem.second)}
    fingerprints = {study: _fingerprint(study) for study in members}
    comparisons = [
        {
            **problem.names,
            **problem.settings.to_dict(),
            "folder": place,
            "fingerprints": {
                "task1": fingerprints[problem.first],
                "task2": fingerprints[problem.second],
                **_module_fingerprints(problem),
            },
        }
        for problem, place in zip(problems, folders, strict=True)
    ]
    versions = {each: metadata.version(each) for each in RECORDED_PACKAGES}
    versions["rcjax"] += f"+{_OWN_CODE[:8]}"
    machine = {**devices.describe(), "processes": hosts.count()}
    # Through JSON, so that it equals its saved copy.
    return Manifest(command, json.loads(json.dumps(comparisons)), versions, [machine])


def _stored(taken: Claim) -> Any:
    result = folder.load_result(taken.place)
    progress.announce(f"This run has finished before, in {taken.place}")
    return result


def _fingerprint(study: TaskStudy) -> str | None:
    environment = study.unscaled
    if environment.dynamics.opaque:
        return None
    text = f"{jax.tree.structure(environment)}{digest(environment)}"
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _module_fingerprints(problem: Problem) -> dict[str, str]:
    """Other spaces are known by their names."""
    return {
        role: space.fingerprint(source.size)
        for role, space, source in (
            ("encoder", problem.encoder, problem.first.unscaled.observations),
            ("decoder", problem.decoder, problem.second.unscaled.actions),
        )
        if isinstance(space, Custom)
    }
