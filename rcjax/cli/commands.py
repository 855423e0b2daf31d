"""The commands: those of the verbs, and the two that only the command line has."""

import importlib
import inspect
import sys
from pathlib import Path
from typing import Any

from rcjax import verbs
from rcjax._errors import user_path
from rcjax.verbs.command import Answer, Command


def _report(run: str) -> Any:
    from rcjax.results.loading import load
    from rcjax.verbs.sweep.result import Sweep

    result = load(run)
    if isinstance(result, Sweep) and result.command == "sweep":
        try:
            result._write(user_path(run))
        except OSError as error:
            message = f"The figures in {run} could not be brought up to date ({error.strerror})"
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


def _of_verbs() -> list[Command]:
    """That of each verb whose folder has a `command.py`."""
    paths = sorted(path for place in verbs.__path__ for path in Path(place).glob("*/command.py"))
    return [importlib.import_module(f"rcjax.verbs.{x.parent.name}.command").COMMAND for x in paths]


COMMANDS = [
    *_of_verbs(),
    Command(
        "report",
        "Print the summary of a saved run.\n\nFor a run that is stopped or still going, it "
        "says which games are missing or have failed.",
        {"run": "A folder that rcjax wrote or is writing."},
        own=_report,
    ),
    Command(
        "tasks",
        "List the built-in tasks and their options.",
        {},
        answer=lambda answer, _: answer,
        own=_tasks,
    ),
]
