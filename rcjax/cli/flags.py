"""A command as a function that Typer reads: it parses the flags, runs the verb and answers."""

import contextlib
import inspect
import json
import os
import sys
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer

from rcjax import _options
from rcjax._errors import InputError, Stopped
from rcjax.verbs.command import Command

_JSON = _options.Option(
    "Print the result as one JSON object, in place of the summary.", "", bool, False, "json"
)

_COLUMNS = (
    "The columns of a CSV or Parquet log that hold {}, as names or as patterns such as joint_*. "
    "By default the usual names are recognised."
)


def function(command: Command) -> Callable[..., None]:
    declared = _options.declared(command.options) if command.options else {}
    flags = {name: each for name, each in declared.items() if each.metavar is not None}
    if flags.pop("columns", None):
        for role, part in _options.COLUMNS.items():
            flags[f"{role}_columns"] = _options.Option(_COLUMNS.format(part), "NAME,…")

    def run(as_json: bool, **given: Any) -> None:
        arguments = [given.pop(name) for name in command.arguments]
        options = {k: _parsed(k, flags[k], x) for k, x in given.items() if x is not None}
        if roles := [role for role in _options.COLUMNS if f"{role}_columns" in options]:
            options["columns"] = {role: options.pop(f"{role}_columns") for role in roles}
        _run(command, arguments, options, as_json)

    parameters = [
        _parameter(name, list[str] if name == "tasks" else str, typer.Argument(help=text))
        for name, text in command.arguments.items()
    ]
    parameters += [_flag(*each) for each in {**flags, "as_json": _JSON}.items()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def _parameter(name: str, kind: Any, info: Any, **default: Any) -> inspect.Parameter:
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, keyword, annotation=Annotated[kind, info], **default)


def _flag(name: str, option: _options.Option) -> inspect.Parameter:
    kind = str if isinstance(option.kind, tuple) else option.kind
    flag = f"--{option.flag or name}".replace("_", "-")
    info = typer.Option(flag, metavar=option.metavar or None, help=option.help)
    return _parameter(
        name, kind | None, info, default=None if kind == list[str] else option.default
    )


def _parsed(name: str, option: _options.Option, value: Any) -> Any:
    if not isinstance(option.kind, tuple):
        return value
    try:
        return [option.kind[0](part) for part in value.split(",") if part.strip()]
    except ValueError as error:
        example = "1,2,3" if option.kind[0] is int else "0.1,1,10"
        raise InputError(
            f"cannot read --{name} {value!r}; separate numbers with commas, as in {example}"
        ) from error


def _run(command: Command, arguments: list[Any], options: dict[str, Any], as_json: bool) -> None:
    """An answer is given even if the disk then refuses it."""
    from rcjax.results import files, folder

    if command.folder and "out" not in options:
        options["out"] = folder.DefaultPath(*command.folder(*arguments))

    def answer(result: Any) -> None:
        data, text = command.answer(result, options.get("out") or (arguments or [None])[0])
        print(json.dumps(data, allow_nan=False) if as_json else text)

    try:
        with _only_answers_on_stdout():
            result = command.verb(*arguments, **options)
    except files.Unsaved as error:
        if error.result is not None:
            answer(error.result)
        raise
    except Stopped as stop:
        print(stop, file=sys.stderr)
        raise typer.Exit(128 + stop.signal) from stop
    answer(result)
    raise typer.Exit(0 if getattr(result, "passed", True) else 1)


@contextlib.contextmanager
def _only_answers_on_stdout() -> Iterator[None]:
    """A user's task may print, and so may native code, as the distributed runtime does."""
    output = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(output, 1)
        os.close(output)
