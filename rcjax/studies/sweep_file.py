"""A sweep's TOML file, as the comparisons that it asks for."""

import contextlib
import dataclasses
import itertools
import math
import os
import tomllib
from pathlib import Path
from typing import Any

from rcjax._errors import InputError, suggest
from rcjax.experts.study import TaskStudy
from rcjax.relative import grid
from rcjax.relative.problem import Problem, studies
from rcjax.relative.settings import Settings
from rcjax.tasks.names import make_task

MAX_BYTES = 2**20
MAX_COMPARISONS = 1024
MAX_CELLS = 200_000
SETTINGS = ("seeds", "seed", "alphas", "method", "learner", "preset", "tolerance", "iterations")
KEYS = ("task1", "task2", "pairs", "vary", "encoder", "decoder", "spaces", *SETTINGS)
SIDES = ("task1", "task2", "both")


def read(file: str | os.PathLike[str]) -> list[Problem]:
    """Compiles nothing. Files that it names are found from its own folder."""
    path = Path(file).expanduser()
    try:
        with path.open("rb") as source:
            content = source.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError("a sweep file has at most 1 MB")
        document = _with_keys(tomllib.loads(content.decode("utf-8-sig")), KEYS, "")
        with contextlib.chdir(path.parent):
            return _problems(document)
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}); check the path") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as that") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _problems(document: dict[str, Any]) -> list[Problem]:
    if "pairs" not in document and not {"task1", "task2"} <= document.keys():
        raise InputError('name the tasks, as in task1 = "cartpole-up" and task2 = "cartpole-down"')
    pair_axes = _axes(document, "pairs", "task1", "task2")
    space_axes = _axes(document, "spaces", "encoder", "decoder")
    vary_axes = _varied(document.get("vary", {}))
    count = math.prod(map(len, pair_axes + space_axes + vary_axes))
    if count > MAX_COMPARISONS:
        raise InputError(
            f"it has {count:,} comparisons, and the limit is {MAX_COMPARISONS:,}; split it"
        )
    options = {key: document[key] for key in SETTINGS if key in document}
    if "alphas" in options:
        options["alphas"] = _listed("alphas", options["alphas"])

    problems: dict[tuple, Problem] = {}
    known: dict[str, TaskStudy] = {}
    for pair, varied, spaces in itertools.product(
        _tuples(pair_axes), itertools.product(*vary_axes), _tuples(space_axes)
    ):
        names = [
            ",".join([name.strip(), *(option for side, option in varied if side in (own, "both"))])
            for name, own in zip(pair, SIDES, strict=False)
        ]
        for name in (name for name in names if name not in known):
            task = dataclasses.replace(make_task(name), name=name)
            [known[name]] = studies(
                task, **{k: options[k] for k in {"preset", "seed"} & {*options}}
            )
        first, second = (known[name] for name in names)
        settings = Settings.checked(first, second, **options)
        if (cells := count * grid.size(settings)) > MAX_CELLS:
            raise InputError(f"it has {cells:,} cells, and the limit is {MAX_CELLS:,}; split it")
        problem = Problem.between(first, second, spaces[0], spaces[1], settings)
        problems.setdefault(tuple(problem.names.values()), problem)
    return list(problems.values())


def _with_keys(table: Any, keys: tuple[str, ...], prefix: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(
            f"{prefix[:-1]} must be a table, as in [vary.task1] with gravity = [5, 10]"
        )
    found: dict[str, Any] = {}
    for key, value in table.items():
        if key.lower() not in keys:
            raise InputError(f"unknown key {prefix + key!r}; {suggest(key, keys)}")
        if key.lower() in found:
            raise InputError(f"{prefix + key.lower()} is set twice; keep one")
        found[key.lower()] = value
    return found


def _listed(key: str, value: Any) -> list[Any]:
    if value == []:
        raise InputError(f"{key} is empty; give it a value, or leave it out")
    return value if isinstance(value, list) else [value]


def _axes(document: dict[str, Any], joint: str, *parts: str) -> list[list[tuple]]:
    """Axes whose product is pairs: one that lists them, or one for each of the two parts."""
    if joint not in document:
        axes = {key: [(each,) for each in _listed(key, document.get(key))] for key in parts}
    elif clash := document.keys() & {*parts}:
        raise InputError(f"give {joint} or {min(clash)}, not both")
    else:
        listed = _listed(joint, document[joint])
        if not all(isinstance(pair, list) and len(pair) == 2 for pair in listed):
            raise InputError(f"{joint} must be a list of [{', '.join(parts)}], as in [[…, …]]")
        axes = {joint: [tuple(pair) for pair in listed]}
    for key, axis in axes.items():
        for each in (each for each in itertools.chain(*axis) if not isinstance(each, str | None)):
            raise InputError(f"{key} holds {each!r}; write names in quotes")
    return list(axes.values())


def _tuples(axes: list[list[tuple]]) -> list[tuple]:
    return [sum(parts, ()) for parts in itertools.product(*axes)]


def _varied(vary: Any) -> list[list[tuple[str, str]]]:
    """For each option that varies, the side that takes it with each `key=value`."""
    axes = []
    for side, table in _with_keys(vary, SIDES, "vary.").items():
        if not isinstance(table, dict):
            raise InputError(f"vary.{side} must be a table, as in [vary.{side}] with mass = [1, 2]")
        for key, values in _dotted(table).items():
            if key.lower() in KEYS and not (key == "seed" and isinstance(values, list)):
                raise InputError(f"{key} stands under [vary.{side}]; move it above the first table")
            listed = _listed(f"vary.{side}.{key}", values)
            for each in (
                each for each in listed if isinstance(each, list | dict) or "," in str(each)
            ):
                raise InputError(f"vary.{side}.{key} holds {each!r}; list single values, as [1, 2]")
            axes.append([(side, f"{key}={value}") for value in listed])
    return axes


def _dotted(table: dict[str, Any]) -> dict[str, Any]:
    """TOML reads `obs.delay = 1` as a table inside a table."""
    flat = {}
    for key, value in table.items():
        inner = _dotted(value) if isinstance(value, dict) else {None: value}
        flat.update({f"{key}.{name}" if name else key: each for name, each in inner.items()})
    return flat
