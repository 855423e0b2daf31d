"""The values of installed modules that an environment's code reads.

A user's file is read afresh for each task. An installed module is not, so all tasks share it.
"""

import dataclasses
import inspect
import sys
import types
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from rcjax.interop.gymnasium import contents

MAX_DEPTH = 4


def installed(environment: gymnasium.Env) -> dict[str, str]:
    """Text for each, by a path such as `library.CONFIG.mass`.

    Calls are followed through the user's code and the packages that its classes come from.
    """
    due: list[Any] = [each for x in contents.layers(environment) for each in type(x).__mro__]
    due = [each for each in due if issubclass(each, gymnasium.Env)]
    packages = {each.__module__.partition(".")[0] for each in due}
    met: set[Any] = set()
    found: list[contents.Part] = []
    while due:
        if (code := due.pop()) in met:
            continue
        met.add(code)
        for module, path, value in _named_by(code):
            if isinstance(value, property | staticmethod | classmethod):
                value = getattr(value, "fget", None) or value.__func__  # type: ignore[union-attr]
            if inspect.isfunction(value) or inspect.isclass(value):
                home = str(value.__module__)
                if not contents.is_installed(home) or home.partition(".")[0] in packages:
                    due.append(value)
            elif contents.is_installed(module) and _holds_settings(module):
                found += _data(f"{module}.{path}", value, MAX_DEPTH)
    return contents.description(found)


def _named_by(code: type | types.FunctionType) -> Iterator[tuple[str, str, Any]]:
    """A class's members, or a function's globals: the module of each, its path there, and it."""
    if isinstance(code, type):
        for name, value in vars(code).items():
            if name != "metadata" and (callable(value) or not name.startswith("__")):
                yield code.__module__, f"{code.__qualname__}.{name}", value
        return
    attributes = contents.attributes(code.__code__)
    for name in contents.operands(code.__code__, "LOAD_GLOBAL"):
        value = code.__globals__.get(name)
        yield str(code.__globals__.get("__name__")), name, value
        if type(value) is types.ModuleType:
            yield from ((value.__name__, each, vars(value).get(each)) for each in attributes)


def _data(path: str, value: Any, depth: int) -> Iterator[contents.Part]:
    """Objects other than records are left out, since a module may keep its live environments."""
    inside: dict[str, Any] = {}
    if isinstance(value, str):  # as bytes, it is not taken for the name of a file
        yield path, value.encode(errors="replace")
    elif isinstance(value, int | float | np.generic | np.ndarray):
        yield path, value
    elif isinstance(value, dict):
        inside = {f"[{key!r}]": entry for key, entry in value.items()}
    elif isinstance(value, list | tuple):
        inside = {f"[{index}]": entry for index, entry in enumerate(value[: contents.MAX_LISTED])}
    elif dataclasses.is_dataclass(value) or isinstance(value, types.SimpleNamespace):
        inside = {f".{name}": entry for name, entry in getattr(value, "__dict__", {}).items()}
    for name, entry in inside.items() if depth else ():
        yield from _data(path + name, entry, depth - 1)


def _holds_settings(module: str) -> bool:
    """Python's own state, Gymnasium's registry and its level of logging change no episode."""
    general = module in ("gymnasium", "gymnasium.envs.registration", "gymnasium.logger")
    return not general and module.partition(".")[0] not in sys.stdlib_module_names
