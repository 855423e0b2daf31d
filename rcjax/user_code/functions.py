"""The user's functions, named as `file.py:function` or `module:function`."""

import contextlib
import hashlib
import importlib
import re
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rcjax._errors import InputError, summarise, user_path
from rcjax.user_code.neighbours import Loader, Neighbours

# The path may hold commas and colons itself, so the name ends where `:function` does.
FUNCTION_NAME = re.compile(r"(?P<source>.+?):(?P<function>\w+)\s*(?:,(?P<options>.*))?")


def load_function(name: str) -> Callable[..., Any]:
    """The user's function that `file.py:function` or `module:function` stands for."""
    match = FUNCTION_NAME.fullmatch(name.strip())
    if not match or match["options"]:
        raise InputError(f"cannot read {name!r}; name a function as file.py:function")
    with imported(match["source"], match["function"]) as function:
        return function


@contextlib.contextmanager
def imported(source: str, name: str) -> Iterator[Callable[..., Any]]:
    """From the user's file or module, which meanwhile can import its neighbours like a script."""
    path = user_path(source).resolve() if source.lower().endswith(".py") else None
    if path and not path.is_file():
        raise InputError(f"there is no file {source!r}; check the path")
    with Neighbours(path.parent if path else Path.cwd()).entered() as own:
        try:
            module = _run_file(path, own) if path else importlib.import_module(source)
        except Exception as error:
            raise InputError(f"{source} could not be imported; fix {summarise(error)}") from error
        if not callable(getattr(module, name, None)):
            raise InputError(f"{source} has no function {name!r}; check the name")
        if "mujoco.mjx" in sys.modules:  # its function may load a model, on any process of a job
            importlib.import_module("rcjax.interop.mjx").use_local_devices()
        yield getattr(module, name)


def _run_file(path: Path, neighbours: Neighbours) -> types.ModuleType:
    # The name is the path's own, so that the user's file never shadows an installed module.
    name = f"_rcjax_task_{hashlib.sha256(bytes(path)).hexdigest()[:16]}"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    Loader(name, str(path), neighbours).exec_module(module)
    return module
