"""The options of `compare`, and its command."""

from collections.abc import Iterable
from typing import Annotated

from rcjax._options import POLICY, Comparing, Option, Policy
from rcjax.verbs.command import PAIR, Command


class Options(Comparing, total=False):
    candidates: Annotated[
        Policy | Iterable[Policy],
        Option(f"Yours for task 2, to audit too. {POLICY}", "POLICY", list[str], (), "candidate"),
    ]


COMMAND = Command(
    "compare",
    "Estimate C, the complexity of TASK1 relative to TASK2.\n\nC is 0 if every policy that "
    "solves TASK2 can be wrapped in an encoder and a decoder to solve TASK1, and otherwise "
    "says by how much that fails, up to 1.",
    PAIR,
    Options,
    lambda task1, task2: (task1, "vs", task2),
)
