"""The options of `train`, and its command."""

from rcjax._options import TASK, Architecture, ExpertBudget, Lengths, Preset, Resumable
from rcjax.verbs.command import Command


class Options(Architecture, Preset, Lengths, Resumable, total=False):
    budget: ExpertBudget


COMMAND = Command(
    "train",
    "Train a policy on a task.\n\nOther commands take the run's folder wherever they take a "
    "policy.",
    {"task": f"The task to train on. {TASK}"},
    Options,
    lambda task: ("train", task),
)
