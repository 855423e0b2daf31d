"""The options of `check`, and its command."""

from rcjax._options import TASK, Seeded
from rcjax.verbs.command import Command, plain

COMMAND = Command(
    "check",
    "Check a task for common mistakes, and time its steps.\n\nThe task is played with random and "
    "constant actions, and nothing is trained. The exit status is 1 if the check finds an error.",
    {"task": f"The task to check. {TASK}"},
    Seeded,
    answer=plain,
)
