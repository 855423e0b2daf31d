"""The options of `train`, and its command."""

from typing import Annotated

from rcjax._options import TASK, Architecture, Budget, Lengths, Option, Preset, Resumable
from rcjax.verbs.command import Command


class Options(Architecture, Preset, Lengths, Resumable, total=False):
    budget: Annotated[
        Budget | None, Option("Only its expert_steps, expert_learner and episodes apply.")
    ]


COMMAND = Command(
    "train",
    "Train a policy on TASK, as rcjax trains its experts. The run serves as a policy.",
    {"task": TASK},
    Options,
    lambda task: ("train", task),
)
