"""`run.json`: what a folder is to hold, so that a command can tell its own work from another's."""

import dataclasses
from pathlib import Path
from typing import Any, Self

from rcjax._errors import InputError
from rcjax.results import folder

FAILURE = "failure.json"
# Begins the fingerprint of a task in whose code an edit may go unseen.
UNSEEN = "unseen-"
# What a run may grow by or ask anew, and what follows from its other keys.
_FREE = ("seeds", "alphas", "choose", "played", "folder", "fingerprints")


@dataclasses.dataclass(frozen=True)
class Manifest:
    """Each of `comparisons` has its tasks, adapters and settings, and their `fingerprints`.

    `representations` has the like for each task of `represent`, `distance` or `envelope`.
    A fingerprint of None stands for code that cannot be recognised again.
    """

    command: str
    comparisons: list[dict[str, Any]]
    versions: dict[str, str]
    machines: list[dict[str, Any]]
    finished: bool = False
    representations: list[dict[str, Any]] = dataclasses.field(default_factory=list)

    @classmethod
    def read(cls, place: Path) -> Self:
        with folder.reading(place / folder.MANIFEST) as document:
            return cls(**document)

    def write(self, place: Path) -> None:
        folder.write(place / folder.MANIFEST, vars(self))

    @property
    def parts(self) -> list[dict[str, Any]]:
        return self.comparisons + self.representations

    @property
    def resumable(self) -> bool:
        return all(None not in each["fingerprints"].values() for each in self.parts)

    def continued_as(self, new: Self, place: Path) -> Self:
        """This run, taken up by a command that asks for `new`."""
        before, now = self.versions.get("rcjax"), new.versions.get("rcjax")
        if before != now and self.command == new.command:
            raise InputError(
                f"{place} holds a run of rcjax {before}, whose work does not fit that of this "
                f"rcjax {now}; go on with that version, or choose a new or empty folder"
            )
        if change := self._change(new, place):
            raise InputError(f"{place} holds {change}; undo that, or choose a new or empty folder")
        if self.finished and UNSEEN in str([each["fingerprints"] for each in self.parts]):
            raise InputError(
                f"{place} holds a finished run of an environment of your own, where rcjax cannot "
                "see every edit; read it with `rcjax report`, or choose a new or empty folder"
            )
        return dataclasses.replace(
            new,
            machines=self.machines + [each for each in new.machines if each not in self.machines],
            finished=self.finished and new.parts == self.parts,
        )

    def _change(self, new: Self, place: Path) -> str | None:
        if self.command != new.command:
            return f"a run of `{self.command}`, and this is `{new.command}`"
        if not self.resumable:
            return "a run of a task with a host callback, whose code cannot be recognised again"
        if len(self.parts) != len(new.parts):
            kind = "comparisons" if self.comparisons else "tasks"
            return f"a run of {len(self.parts)} {kind}, which are now {len(new.parts)}"
        pairs = list(zip(self.parts, new.parts, strict=True))
        for before, now in [*pairs, (self.versions, new.versions)]:
            if key := next((k for k in before if k not in _FREE and before[k] != now.get(k)), None):
                return f"a run with {key} {before[key]!r}, which is now {now.get(key)!r}"
        for before, now in pairs:
            home = place / (before.get("folder") or ".")
            for role, fingerprint in before["fingerprints"].items():
                # A task that failed has left nothing that its repair could spoil.
                if now["fingerprints"].get(role) != fingerprint and not (home / FAILURE).exists():
                    return f"a run from before {role} {before[role]!r} changed its code or values"
            if _loss(before, now) and (loss := _loss(_answered(home, before), now)):
                return loss
        return None


def _loss(before: dict[str, Any], now: dict[str, Any]) -> str | None:
    if now["seeds"] < before["seeds"]:
        return f"a run with {before['seeds']} seeds, which are now {now['seeds']}"
    if alphas := [each for each in before.get("alphas", ()) if each not in now["alphas"]]:
        return f"a run whose alphas include {alphas[0]:g}, which is now left out"
    if names := [each[0] for each in before.get("played", ()) if each not in now["played"]]:
        return f"a run of the policy {names[0]}, which has changed or is now left out"
    return None


def _answered(home: Path, asked: dict[str, Any]) -> dict[str, Any]:
    """The seeds and alphas of the stored result. Those that were only asked for can be dropped."""
    try:
        with folder.reading(home / folder.kind_in(home)._document) as document:
            return {**asked, **document.get("comparison", document)}
    except InputError:
        return {"seeds": 0}
