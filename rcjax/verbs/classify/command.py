"""The options of `classify`, and its command."""

from collections.abc import Iterable
from typing import Annotated

from rcjax._options import (
    TASK,
    Architecture,
    ExpertBudget,
    Family,
    Lengths,
    Option,
    Preset,
    Resumable,
    Tolerant,
)
from rcjax.verbs.command import Command


class Options(Family, Architecture, Tolerant, Preset, Lengths, Resumable, total=False):
    ladder: Annotated[
        str | Iterable[str] | None,
        Option(
            "The function spaces to search, from small to large, such as "
            "constant,affine,mlp:2,gru:32. Every one that you list is searched. By default rcjax "
            "climbs its own ladder, and stops at the first policy that solves the task.",
            "SPACE,…",
        ),
    ]
    threshold: Annotated[
        float | None,
        Option(
            "The mean return that counts as success on every task. By default each task has its "
            "own.",
            "X",
            float,
        ),
    ]
    budget: ExpertBudget


COMMAND = Command(
    "classify",
    "Find the smallest policy that solves each task.\n\nIt also finds the fewest actions with "
    "which the task can be solved.",
    {"tasks": f"The tasks to classify. {TASK}"},
    Options,
    lambda tasks: ("classify", tasks[0]),
)
