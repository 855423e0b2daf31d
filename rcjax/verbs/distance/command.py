"""The options of `distance`, and its command."""

from collections.abc import Iterable
from typing import Annotated

from rcjax._options import (
    TASK,
    Architecture,
    Family,
    Hosts,
    Option,
    Tolerant,
    Training,
    count,
    switch,
)
from rcjax.verbs.command import Command


class Options(Family, Architecture, Tolerant, Training, Hosts, total=False):
    solvers: Annotated[int, count("Policies to train for each task.", 8)]
    radii: Annotated[
        Iterable[float] | None, Option("Of the adapter; by default 0 to 1.", "A,B,…", (float,))
    ]
    zero_shot: Annotated[bool, switch("No adapters, for up to 1,024 tasks.")]
    choose: Annotated[int | None, count("Pick so many tasks, whose solvers cover the most.")]
    raw_observations: Annotated[bool, switch("Train solvers on unwhitened observations.")]


COMMAND = Command(
    "distance",
    "Map how far apart the tasks of a family are, and choose which to train on.",
    {"tasks": TASK},
    Options,
    lambda tasks: ("distance", tasks[0]),
)
