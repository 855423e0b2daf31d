"""The options of `export`, and its command."""

from typing import Annotated, Any, TypedDict

from rcjax._options import FUNCTION, Option, count, switch
from rcjax.verbs.command import Command

_WROTE = "Wrote {path}. In onnxruntime its actions are within {largest_error:.2g} of the policy's."


class Kept(TypedDict, total=False):
    """Which of a run's policies, and the code that it needs, since code is never stored."""

    source: Annotated[
        int | str | None,
        Option(
            "For a run of many tasks: the number of the task that the policy was trained on, "
            "counted from 0.",
            "N",
            int,
        ),
    ]
    target: Annotated[
        int | str | None,
        Option(
            "For a run of order or distance: the number of the task that the policy is adapted to.",
            "N",
            int,
        ),
    ]
    solver: Annotated[
        int | None,
        count(
            "For a run of distance: which of the source's solvers to take. The default is 0, the "
            "best."
        ),
    ]
    rung: Annotated[
        str | None,
        Option(
            "For a run of classify: the function space whose best policy to take, or the word "
            "actions for the solver with the fewest actions. The default is the smallest solver.",
            "SPACE",
        ),
    ]
    policy: Annotated[
        Any,
        Option(
            "The policy that the run was given, if it was a function or a flax module. A run "
            "never stores code, so you must give it again.",
            FUNCTION,
        ),
    ]
    encoder: Annotated[
        Any, Option("The flax module that the run was given as its encoder, if any.")
    ]
    decoder: Annotated[
        Any, Option("The flax module that the run was given as its decoder, if any.")
    ]


class LoadPolicy(Kept, total=False):
    adapted: Annotated[
        bool, Option("Whether the policy comes wrapped in its adapter.", default=True)
    ]


class Options(Kept, total=False):
    unadapted: Annotated[
        bool, switch("Write the policy alone. By default it is written with its adapter.")
    ]
    force: Annotated[
        bool,
        switch(
            "Replace the file if it exists. By default only an unedited export of the same run is "
            "replaced."
        ),
    ]


COMMAND = Command(
    "export",
    "Write a run's policy and its adapter as one ONNX file.\n\nThe file is written only if "
    "onnxruntime gives the same actions as the policy.",
    {"run": "The folder of a run that keeps a policy.", "path": "The .onnx file to write."},
    Options,
    answer=lambda written, _: (written, _WROTE.format(**written)),
)
