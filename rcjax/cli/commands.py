"""Each command's arguments and help, and what it prints."""

import dataclasses
import importlib
import inspect
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from rcjax import _options
from rcjax._errors import user_path

# What --json prints, and the text.
Answer = tuple[dict[str, Any], str]


def _plain(result: Any, place: Any) -> Answer:
    return result.to_dict(), str(result)


def _in_folder(result: Any, place: os.PathLike[str]) -> Answer:
    from rcjax.results import folder

    page = user_path(place) / folder.REPORT
    where = f"Report: {page}" if page.exists() else f"Folder: {page.parent}"
    text = f"{result}\n{where}" if page.parent.exists() else str(result)
    return {**result.to_dict(), "out": os.fspath(place)}, text


@dataclasses.dataclass(frozen=True)
class Command:
    """It runs the function of its name in `rcjax.verbs`, or else its `own`.

    Attributes:
        folder: from the arguments, the words that name a run which was given no --out.
    """

    name: str
    help: str
    arguments: dict[str, str]
    options: type | None = None
    folder: Callable[..., Sequence[str]] | None = None
    answer: Callable[[Any, Any], Answer] = _in_folder
    own: Callable[..., Any] | None = None

    @property
    def verb(self) -> Callable[..., Any]:
        return self.own or getattr(importlib.import_module(f"rcjax.verbs.{self.name}"), self.name)


def _report(run: str) -> Any:
    from rcjax.results.loading import load
    from rcjax.verbs.sweep.result import Sweep

    result = load(run)
    if isinstance(result, Sweep) and result.command == "sweep":
        try:
            result._write(user_path(run))
        except OSError as error:
            message = f"The figures in {run} are not brought up to date ({error.strerror})"
            print(message, file=sys.stderr)
    return result


def _tasks() -> Answer:
    from rcjax.tasks.names import BUILT_IN

    listed, lines = [], []
    for name, (function, description) in BUILT_IN.items():
        parameters = inspect.signature(function).parameters
        defaults = {key: each.default for key, each in parameters.items()}
        listed.append({"name": name, "description": description, "options": defaults})
        settings = (key if x is None else f"{key}={x}" for key, x in defaults.items())
        lines.append(f"{name}: {description}\n  {', '.join(settings)}")
    return {"tasks": listed}, "\n".join(lines)


def _swept(result: Any, place: Any) -> Answer:
    """A dry run has no folder."""
    return (_in_folder if hasattr(result, "finished") else _plain)(result, place)


_WROTE = "Wrote {path}. In onnxruntime its actions are within {largest_error:.2g} of the policy's."
_PAIR = {"task1": _options.TASK, "task2": "The task whose policies are wrapped, named likewise."}
_FIGURES = (
    "cartpole-alpha, cartpole-capacity, walker-speed, approximation-error, circuit-separation"
)

COMMANDS = [
    Command(
        "compare",
        "Estimate C, the complexity of TASK1 relative to TASK2.\n\nC is 0 if every policy that "
        "solves TASK2 can be wrapped in an encoder and a decoder to solve TASK1, and otherwise "
        "says by how much that fails, up to 1.",
        _PAIR,
        _options.Compare,
        lambda task1, task2: (task1, "vs", task2),
    ),
    Command(
        "distance",
        "Map how far apart the tasks of a family are, and choose which to train on.",
        {"tasks": _options.TASK},
        _options.Distance,
        lambda tasks: ("distance", tasks[0]),
    ),
    Command(
        "exact",
        "Compute C exactly, for two finite tasks.",
        _PAIR | {"task1": "A finite task: file.json or file.py:function."},
        _options.Exact,
        answer=_plain,
    ),
    Command(
        "order",
        "Find which tasks are equivalent and which are harder, from C for every pair.",
        {"tasks": _options.TASK},
        _options.Order,
        lambda tasks: ("order", tasks[0]),
    ),
    Command(
        "transfer",
        "Find the smallest adapter that carries POLICY from SOURCE to TARGET.\n\nThe result is a "
        "gap for this one policy. It is not C.",
        {
            "policy": _options.POLICY,
            "source": f"The policy's own task. {_options.TASK}",
            "target": "The task that it is to solve, named likewise.",
        },
        _options.Transfer,
        lambda _, source, target: ("transfer", source, target),
    ),
    Command(
        "envelope",
        "Find where your policies break as TASK's options vary, and rank them. Trains nothing.",
        {"task": _options.TASK},
        _options.Envelope,
        lambda task: ("envelope", task),
    ),
    Command(
        "train",
        "Train a policy on TASK, as rcjax trains its experts. The run serves as a policy.",
        {"task": _options.TASK},
        _options.Train,
        lambda task: ("train", task),
    ),
    Command(
        "export",
        "Write a run's encoder, policy and decoder as one ONNX file, and check it.",
        {"run": "The folder of a run that keeps a policy.", "path": "The .onnx file to write."},
        _options.Export,
        answer=lambda written, _: (written, _WROTE.format(**written)),
    ),
    Command(
        "verify",
        "Check a written reduction: that g∘π∘h solves TASK1 for each π that solves TASK2.\n\nLeft "
        "out, h and g are those that navigation and grasp tasks bring, or else the identity.",
        _PAIR,
        _options.Verify,
        lambda *tasks: ("verify", *tasks),
    ),
    Command(
        "represent",
        "Measure how well small networks fit a task's model, reward, value and policy.",
        {"source": "A task's name, or a log: .npz, .hdf5, .csv, .parquet or a Minari dataset."},
        _options.Represent,
        lambda source: ("represent", source),
    ),
    Command(
        "sweep",
        "Run many comparisons in one folder. Repeat the command to resume, or to add seeds.",
        {"file": "A TOML file of tasks, spaces, alphas and seeds."},
        _options.Sweep,
        answer=_swept,
    ),
    Command(
        "report",
        "Show a run's results and which cells are missing or failed, also while it runs.",
        {"run": "A folder that rcjax wrote or is writing."},
        own=_report,
    ),
    Command(
        "reproduce",
        "Run a figure of either paper, with what was published beside it.\n\n--preset paper has "
        "the paper's size; so has standard, for the cartpole figures. --depths, --widths, --value "
        "and --agent-steps are for approximation-error.",
        {"figure": f"One of {_FIGURES}."},
        _options.Reproduce,
        lambda figure: (figure,),
    ),
    Command(
        "check",
        "Check that TASK is sound, and time it. The exit status is 1 if it is not.",
        {"task": _options.TASK},
        _options.Seeded,
        answer=_plain,
    ),
    Command(
        "tasks",
        "List the built-in tasks and their options.",
        {},
        answer=lambda answer, _: answer,
        own=_tasks,
    ),
]
