"""The options of `export`, and its command."""

from typing import Annotated, Any, TypedDict

from rcjax._options import FUNCTION, Option, count, switch
from rcjax.verbs.command import Command

_WROTE = "Wrote {path}. In onnxruntime its actions are within {largest_error:.2g} of the policy's."


class Kept(TypedDict, total=False):
    """Which of a run's policies, and the code that it needs, since code is never stored."""

    source: Annotated[
        int | str | None, Option("In a run of many tasks: the task that it solves.", "N", int)
    ]
    target: Annotated[
        int | str | None, Option("In an order or a map: the task it is adapted to.", "N", int)
    ]
    solver: Annotated[int | None, count("In a map: which solver; by default 0, the best.")]
    rung: Annotated[
        str | None,
        Option(
            "In a classification: a space of its ladder, or actions for the solver with the "
            "fewest actions. By default it is the smallest solver.",
            "SPACE",
        ),
    ]
    policy: Annotated[Any, Option("The run's policy, if that was code or a module.", FUNCTION)]
    encoder: Annotated[Any, Option("The flax module that H was, if it was one.")]
    decoder: Annotated[Any, Option("Likewise for G.")]


class LoadPolicy(Kept, total=False):
    adapted: Annotated[bool, Option("Whether it comes with its adapter.", default=True)]


class Options(Kept, total=False):
    unadapted: Annotated[bool, switch("Write the policy alone.")]
    force: Annotated[bool, switch("Replace a file that is no export of this run.")]


COMMAND = Command(
    "export",
    "Write a run's encoder, policy and decoder as one ONNX file, and check it.",
    {"run": "The folder of a run that keeps a policy.", "path": "The .onnx file to write."},
    Options,
    answer=lambda written, _: (written, _WROTE.format(**written)),
)
