"""The options of `train`, and its command."""

from rcjax._options import TASK, Architecture, ExpertBudget, Lengths, Preset, Resumable
from rcjax.verbs.command import Command


class Options(Architecture, Preset, Lengths, Resumable, total=False):
    budget: ExpertBudget


COMMAND = Command(
    "train",
    "Train a policy on TASK, as rcjax trains its experts. The run serves as a policy.",
    {"task": TASK},
    Options,
    lambda task: ("train", task),
)
