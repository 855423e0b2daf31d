"""The options of `compare`, and its command."""

from collections.abc import Iterable
from typing import Annotated

from rcjax._options import POLICY, Comparing, Option, Policy
from rcjax.verbs.command import PAIR, Command


class Options(Comparing, total=False):
    candidates: Annotated[
        Policy | Iterable[Policy],
        Option(
            "Your own policy for task 2, to try as the hardest policy beside those that rcjax "
            f"finds. Repeat this option to give several. {POLICY}",
            "POLICY",
            list[str],
            (),
            "candidate",
        ),
    ]


COMMAND = Command(
    "compare",
    "Measure how hard TASK1 is relative to TASK2.\n\nThe answer is the relative complexity C, "
    "from 0 to 1. C is 0 if every policy that solves TASK2 also solves TASK1 once it is wrapped "
    "in an adapter: an encoder for its observations and a decoder for its actions. TASK1 then "
    "reduces to TASK2, and is no harder. Otherwise C is the share of success on TASK1 that the "
    "hardest such policy loses with its best adapter.",
    PAIR,
    Options,
    lambda task1, task2: (task1, "vs", task2),
)
