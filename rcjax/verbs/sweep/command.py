"""The options of `sweep`, and its command."""

from typing import Annotated, Any

from rcjax._options import Budgeted, Hosts, Option, Resumable, Shown, switch
from rcjax.verbs.command import Answer, Command, in_folder, plain


def _swept(result: Any, place: Any) -> Answer:
    """A dry run has no folder."""
    return (in_folder if hasattr(result, "finished") else plain)(result, place)


class Options(Shown, Budgeted, Resumable, Hosts, total=False):
    shard: Annotated[str | None, Option("Run every Nth comparison; I counts from 0.", "I/N")]
    dry_run: Annotated[bool, switch("Give the cells, their memory and their time, and stop.")]


COMMAND = Command(
    "sweep",
    "Run many comparisons in one folder. Repeat the command to resume, or to add seeds.",
    {"file": "A TOML file of tasks, spaces, alphas and seeds."},
    Options,
    answer=_swept,
)
