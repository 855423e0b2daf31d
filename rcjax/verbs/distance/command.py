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
    solvers: Annotated[int, count("How many policies to train on each task.", 8)]
    radii: Annotated[
        Iterable[float] | None,
        Option(
            "The adapter sizes to try. A radius says how far an affine adapter may be from the "
            "identity, and 0 is always tried. The default is 0.03,0.06,0.12,0.25,0.5,1.",
            "A,B,…",
            (float,),
        ),
    ]
    zero_shot: Annotated[
        bool,
        switch(
            "Play each policy with no adapter only. This is much faster, and allows up to 1,024 "
            "tasks."
        ),
    ]
    choose: Annotated[
        int | None,
        count(
            "Choose this many tasks to train on, so that their policies score best on the whole "
            "family. By default none are chosen."
        ),
    ]
    raw_observations: Annotated[
        bool,
        switch(
            "Train policies on observations in the task's own units. By default observations are "
            "normalised."
        ),
    ]


COMMAND = Command(
    "distance",
    "Map how far apart tasks are, and choose which to train on.\n\nPolicies are trained on each "
    "task and played on every other. The distance from one task to another says how much adapting "
    "those policies need.",
    {"tasks": f"The tasks of the family. {TASK}"},
    Options,
    lambda tasks: ("distance", tasks[0]),
)
