"""The options of `transfer`, and its command."""

from typing import Annotated

from rcjax._options import POLICY, TASK, Ladder, Option, Policy, Training
from rcjax.verbs.command import Command


class Options(Ladder, Training, total=False):
    threshold: Annotated[
        float | None, Option("The return that counts as success on the target.", "X")
    ]
    expert: Annotated[
        Policy | None,
        Option("Your own policy for the target, in place of trained experts.", "POLICY"),
    ]


COMMAND = Command(
    "transfer",
    "Find the smallest adapter that carries POLICY from SOURCE to TARGET.\n\nThe result is a "
    "gap for this one policy. It is not C.",
    {
        "policy": POLICY,
        "source": f"The policy's own task. {TASK}",
        "target": "The task that it is to solve, named likewise.",
    },
    Options,
    lambda _, source, target: ("transfer", source, target),
)
