"""What the command line needs to know of a verb. Neither this nor a verb's own imports JAX."""

import dataclasses
import importlib
import os
from collections.abc import Callable, Sequence
from typing import Any

from rcjax import _options
from rcjax._errors import user_path

PAIR = {
    "task1": f"The task to be solved. {_options.TASK}",
    "task2": "The task whose policies are borrowed to solve task 1. It is named in the same way.",
}

# What --json prints, and the text.
Answer = tuple[dict[str, Any], str]


def plain(result: Any, place: Any) -> Answer:
    return result.to_dict(), str(result)


def in_folder(result: Any, place: os.PathLike[str]) -> Answer:
    from rcjax.results import folder

    page = user_path(place) / folder.REPORT
    where = f"Report: {page}" if page.exists() else f"Folder: {page.parent}"
    text = f"{result}\n{where}" if page.parent.exists() else str(result)
    return {**result.to_dict(), "out": os.fspath(place)}, text


@dataclasses.dataclass(frozen=True)
class Command:
    """It runs the function of its name in its verb's `verb.py`, or else its `own`.

    Attributes:
        folder: from the arguments, the words that name a run which was given no --out.
    """

    name: str
    help: str
    arguments: dict[str, str]
    options: type | None = None
    folder: Callable[..., Sequence[str]] | None = None
    answer: Callable[[Any, Any], Answer] = in_folder
    own: Callable[..., Any] | None = None

    @property
    def verb(self) -> Callable[..., Any]:
        return self.own or getattr(
            importlib.import_module(f"rcjax.verbs.{self.name}.verb"), self.name
        )
