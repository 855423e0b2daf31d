"""The options of `sweep`, and its command."""

from typing import Annotated, Any

from rcjax._options import Budgeted, Hosts, Option, Resumable, Shown, switch
from rcjax.verbs.command import Answer, Command, in_folder, plain


def _swept(result: Any, place: Any) -> Answer:
    """A dry run has no folder."""
    return (in_folder if hasattr(result, "finished") else plain)(result, place)


class Options(Shown, Budgeted, Resumable, Hosts, total=False):
    shard: Annotated[
        str | None,
        Option(
            "Run only every Nth comparison, starting from number I, which counts from 0. By "
            "default all are run.",
            "I/N",
        ),
    ]
    dry_run: Annotated[
        bool,
        switch(
            "Say how many games the sweep has and how much RAM and time they need, and train "
            "nothing."
        ),
    ]


COMMAND = Command(
    "sweep",
    "Run the many comparisons that a TOML file describes.\n\nThey are saved in one folder. Repeat "
    "the command to resume the sweep, or after adding seeds to the file.",
    {"file": "A TOML file that lists the tasks, function spaces, alphas and seeds."},
    Options,
    answer=_swept,
)
