"""The options of `order`, and its command."""

from typing import Annotated

from rcjax._options import TASK, Adapters, Architecture, Estimator, Family, Training, switch
from rcjax.verbs.command import Command


class Options(Family, Adapters, Architecture, Estimator, Training, total=False):
    exact: Annotated[bool, switch("Solve finite tasks exactly; both spaces are then any.")]


COMMAND = Command(
    "order",
    "Find which tasks are equivalent and which are harder, from C for every pair.",
    {"tasks": TASK},
    Options,
    lambda tasks: ("order", tasks[0]),
)
