"""The options of `order`, and its command."""

from typing import Annotated

from rcjax._options import TASK, Adapters, Architecture, Estimator, Family, Training, switch
from rcjax.verbs.command import Command


class Options(Family, Adapters, Architecture, Estimator, Training, total=False):
    exact: Annotated[
        bool,
        switch(
            "Compute C exactly, which needs finite tasks. The encoder and the decoder are then "
            "any by default."
        ),
    ]


COMMAND = Command(
    "order",
    "Find which tasks are harder, and which are equivalent.\n\nIt compares every pair of tasks in "
    "both directions, as the compare command does.",
    {"tasks": f"The tasks to order. {TASK}"},
    Options,
    lambda tasks: ("order", tasks[0]),
)
