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
            "The spaces to search, from small to large, as in constant,affine,mlp:2,gru:32. All "
            "of them are searched, whereas the default ladder ends at its first solver.",
            "SPACE,…",
        ),
    ]
    threshold: Annotated[
        float | None, Option("The return that counts as success, on every task.", "X", float)
    ]
    budget: ExpertBudget


COMMAND = Command(
    "classify",
    "Find the smallest policy that solves each task, and the fewest actions that it needs.",
    {"tasks": TASK},
    Options,
    lambda tasks: ("classify", tasks[0]),
)
