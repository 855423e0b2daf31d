"""The options of `check`, and its command."""

from rcjax._options import TASK, Seeded
from rcjax.verbs.command import Command, plain

COMMAND = Command(
    "check",
    "Check that TASK is sound, and time it. The exit status is 1 if it is not.",
    {"task": TASK},
    Seeded,
    answer=plain,
)
