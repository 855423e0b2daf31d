"""The options of `verify`, and its command."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

from rcjax._options import FUNCTION, Option, Policy, Tolerant, Training, TwoExperts
from rcjax.verbs.command import PAIR, Command


class Options(TwoExperts, Tolerant, Training, total=False):
    encoder: Annotated[
        Callable[[Any], Any] | str | None,
        Option("h, from task 1's observation to task 2's.", FUNCTION),
    ]
    decoder: Annotated[
        Callable[[Any], Any] | str | None, Option("g, from task 2's action to task 1's.", FUNCTION)
    ]
    policies: Annotated[
        Policy | Iterable[Policy] | None,
        Option("For task 2. By default they are sought.", "POLICY", list[str], flag="policy"),
    ]


COMMAND = Command(
    "verify",
    "Check a written reduction: that g∘π∘h solves TASK1 for each π that solves TASK2.\n\nLeft "
    "out, h and g are those that navigation and grasp tasks bring, or else the identity.",
    PAIR,
    Options,
    lambda *tasks: ("verify", *tasks),
)
