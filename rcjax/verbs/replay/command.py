"""The options of `replay`, and its command."""

from collections.abc import Iterable
from typing import Annotated, TypedDict

from rcjax._options import Option, count, switch
from rcjax.verbs.command import Command

_WROTE = "Wrote {path}: {seconds:.3g} s in {frames:,} frames."


class Options(TypedDict, total=False):
    episode: Annotated[
        int | Iterable[int] | None,
        Option(
            "Which episodes to show side by side, by their numbers in the report. The default is "
            "the report's first row.",
            "N,…",
            (int,),
        ),
    ]
    height: Annotated[int, count("The height of the video, in pixels.", 360)]
    force: Annotated[bool, switch("Replace the file if it exists.")]


COMMAND = Command(
    "replay",
    "Write the episodes of a run's report as a video.",
    {"run": "The folder of a finished run.", "path": "The .mp4 or .gif file to write."},
    Options,
    answer=lambda written, _: (written, _WROTE.format(**written)),
)
