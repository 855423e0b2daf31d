"""The options of `verify`, and its command."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

from rcjax._options import FUNCTION, Option, Policy, Tolerant, Training, TwoExperts
from rcjax.verbs.command import PAIR, Command


class Options(TwoExperts, Tolerant, Training, total=False):
    encoder: Annotated[
        Callable[[Any], Any] | str | None,
        Option(
            "The encoder to check: a JAX function from task 1's observation to task 2's.", FUNCTION
        ),
    ]
    decoder: Annotated[
        Callable[[Any], Any] | str | None,
        Option("The decoder to check: a JAX function from task 2's action to task 1's.", FUNCTION),
    ]
    policies: Annotated[
        Policy | Iterable[Policy] | None,
        Option(
            "A policy for task 2 to check the adapter with. Repeat this option to give several. "
            "By default rcjax searches for policies that break the adapter.",
            "POLICY",
            list[str],
            flag="policy",
        ),
    ]


COMMAND = Command(
    "verify",
    "Check an encoder and a decoder that you wrote yourself.\n\nThe check holds if each policy "
    "that solves TASK2 also solves TASK1 once it is wrapped in them. By default they are the "
    "change of frame between two navigation or grasp tasks, and the identity for other tasks.",
    PAIR,
    Options,
    lambda *tasks: ("verify", *tasks),
)
