"""The options of `transfer`, and its command."""

from typing import Annotated

from rcjax._options import POLICY, TASK, Ladder, Option, Policy, Training
from rcjax.verbs.command import Command


class Options(Ladder, Training, total=False):
    threshold: Annotated[
        float | None,
        Option(
            "The mean return that counts as success on the target. By default it is the target's "
            "own threshold, or else trained experts set it.",
            "X",
        ),
    ]
    expert: Annotated[
        Policy | None,
        Option(
            "Your own policy that solves the target. By default rcjax trains such experts where "
            "it needs them.",
            "POLICY",
        ),
    ]


COMMAND = Command(
    "transfer",
    "Adapt your policy to another task, without retraining it.\n\nIt finds the smallest adapter "
    "with which POLICY, made for SOURCE, solves TARGET. An adapter is an encoder for the policy's "
    "observations and a decoder for its actions. By default it tries identity and diagonal where "
    "they fit, then affine and mlp:32x32. The answer is about this one policy, so it is not the "
    "relative complexity C.",
    {
        "policy": f"The policy to adapt. {POLICY}",
        "source": f"The task that the policy was made for. {TASK}",
        "target": "The task that the policy is to solve. It is named in the same way.",
    },
    Options,
    lambda _, source, target: ("transfer", source, target),
)
