"""Episodes of a robot, each with a page that plays it."""

import dataclasses
from pathlib import Path
from typing import Any

from rcjax._errors import one_of
from rcjax.results import codec, files


@dataclasses.dataclass(frozen=True)
class Recording:
    """One episode: of the `hardest` policy in task 2, or of it `adapted` to task 1."""

    role: str
    seconds_per_step: float
    target_speed: float | None
    speeds: list[float]
    page: str | None = dataclasses.field(default=None, compare=False)

    @property
    def file(self) -> str:
        return f"replay-{self.role}.html"


def _write_replays(place: Path, replays: list[Recording]) -> list[dict[str, Any]]:
    for replay in replays:
        if replay.page:
            files.write(place / replay.file, replay.page)
    return [{key: x for key, x in vars(each).items() if key != "page"} for each in replays]


def _read_replays(place: Path, entries: list[dict[str, Any]]) -> list[Recording]:
    def with_page(replay: Recording) -> Recording:
        one_of("replay", replay.role, ("hardest", "adapted"))  # it names a file
        path = place / replay.file
        return dataclasses.replace(replay, page=path.read_text("utf-8") if path.is_file() else None)

    return [with_page(Recording(**each)) for each in entries]


IN_PAGES = codec.Part(_write_replays, _read_replays)
