"""Tasks from text: `NAME[,key=value…]`, where NAME is built in, or the user's function or file."""

import contextlib
import dataclasses
import functools
import hashlib
import importlib
import importlib.machinery
import inspect
import re
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rcjax._errors import InputError, suggest, summarise
from rcjax.tasks import bits, finite, robots, variants
from rcjax.tasks.cartpole import cartpole
from rcjax.tasks.grasp import grasp
from rcjax.tasks.navigation import navigation
from rcjax.tasks.task import Task
from rcjax.tasks.walker2d import walker2d

BUILT_IN: dict[str, tuple[Callable[..., Task], str]] = {
    "cartpole-up": (functools.partial(cartpole, True), "Balance a pole upright on a cart."),
    "cartpole-down": (functools.partial(cartpole, False), "Keep a pole hanging from a cart."),
    "walker2d": (walker2d, "Walk at a given speed; without one, as fast as possible."),
    "ant": (robots.ant, "Run on four legs: Gymnasium's Ant-v4."),
    "hopper": (robots.hopper, "Hop on one leg: Gymnasium's Hopper-v4."),
    "half-cheetah": (robots.half_cheetah, "Run on two legs: Gymnasium's HalfCheetah-v4."),
    "inverted-pendulum": (robots.inverted_pendulum, "Gymnasium's InvertedPendulum-v4."),
    "parity": (bits.parity, "Clear n bits by flipping two at a time."),
    "majority": (bits.majority, "Bring n bits to a goal, each at its own turn."),
    "navigation": (navigation, "Reach a goal on one side of a grid, among random obstacles."),
    "grasp": (grasp, "Grasp a known object in one step, from a camera's view of its keypoints."),
}

# The path may hold commas and colons itself, so the name ends where `:function` does.
_FUNCTION_NAME = re.compile(r"(?P<source>.+?):(?P<function>\w+)\s*(?:,(?P<options>.*))?")
_FILE_NAME = re.compile(r"(?P<path>.+?\.json)\s*(?:,(?P<options>.*))?", re.IGNORECASE)
_WORDS = {"true": True, "false": False, "none": None}


def make_task(task: str | Task, /, options: str = "") -> Task:
    """The task that a name such as `cartpole-up,gravity=12` or `robot.py:make,mass=2` stands for.

    `options` are added to the name's. A `Task` takes only dotted ones, such as `obs.delay=1`.
    """
    if not isinstance(options, str):
        raise InputError(f"options are text such as 'obs.delay=1', not {options!r}")
    if isinstance(task, Task):
        text = f"{task.name or 'task'},{options}"
        return _build(text, lambda: task, options) if options.strip() else task
    if not isinstance(task, str):
        raise InputError(f"a task is a name or an rcjax.Task, not a {type(task).__name__}")

    text = ",".join(filter(None, (task.strip(), options.strip())))
    name, _, options = text.partition(",")
    if name.strip().lower() in BUILT_IN:
        return _build(text, BUILT_IN[name.strip().lower()][0], options)
    if (match := _FILE_NAME.fullmatch(text)) and not _FUNCTION_NAME.fullmatch(text):
        with _blamed_on(text):
            fields = finite.read(Path(match["path"]).expanduser())
        options = match["options"] or ""
        build = finite.remembering_task if "obs.history" in options.lower() else finite.finite_task
        return _build(text, functools.partial(build, **fields), options)
    if match := _FUNCTION_NAME.fullmatch(text):
        with _function(match["source"], match["function"]) as function:
            return _build(text, function, match["options"] or "")
    raise InputError(
        f"unknown task {name!r}; {suggest(name, BUILT_IN)}, or name your own as "
        "file.py:function or file.json"
    )


def load_function(name: str) -> Callable[..., Any]:
    """The user's function that `file.py:function` or `module:function` stands for."""
    match = _FUNCTION_NAME.fullmatch(name.strip())
    if not match or match["options"]:
        raise InputError(f"cannot read {name!r}; name a function as file.py:function")
    with _function(match["source"], match["function"]) as function:
        return function


def _build(text: str, function: Callable[..., Task], options: str) -> Task:
    given = _parse_options(text, options)
    keywords = {key: value for key, value in given.items() if "." not in key}
    parameters = inspect.signature(function).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for key in (key for key in keywords if key not in parameters):
            advice = suggest(key, parameters) if parameters else "it takes none"
            raise InputError(f"task {text!r} has no option {key!r}; {advice}")
    with _blamed_on(text):
        task = function(**keywords)
    if not isinstance(task, Task):
        raise InputError(f"task {text!r} gave a {type(task).__name__}; return an rcjax.Task")

    # Variants of one named task must stay distinguishable in results.
    name = f"{task.name},{options.strip()}" if given.keys() - {"name"} else task.name
    task = dataclasses.replace(task, name=text if task.name is None else name)
    for key in (key for key in given if key not in keywords):
        task = variants.vary(task, key, given[key])
    return task


@contextlib.contextmanager
def _blamed_on(text: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"task {text!r}: {error}") from error
    except Exception as error:
        raise InputError(f"task {text!r} could not be built; fix {summarise(error)}") from error


def _parse_options(text: str, options: str) -> dict[str, Any]:
    keywords: dict[str, Any] = {}
    for option in filter(str.strip, options.split(",")):
        key, equals, value = (part.strip() for part in option.partition("="))
        if not (key and equals and value):
            raise InputError(f"task {text!r}: write {option.strip()!r} as key=value")
        if key in keywords:
            raise InputError(f"task {text!r} sets {key!r} twice; keep one")
        keywords[key] = _parse_value(value)
    return keywords


def _parse_value(text: str) -> Any:
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    return _WORDS.get(text.lower(), text)


@contextlib.contextmanager
def _function(source: str, name: str) -> Iterator[Callable[..., Any]]:
    """From the user's file or module, which meanwhile can import its neighbours like a script."""
    path = Path(source).expanduser().resolve() if source.lower().endswith(".py") else None
    if path and not path.is_file():
        raise InputError(f"there is no file {source!r}; check the path")
    folder = str(path.parent if path else Path.cwd())
    sys.path.insert(0, folder)
    try:
        try:
            module = _run_file(path) if path else importlib.import_module(source)
        except Exception as error:
            raise InputError(f"{source} could not be imported; fix {summarise(error)}") from error
        if not callable(getattr(module, name, None)):
            raise InputError(f"{source} has no function {name!r}; check the name")
        yield getattr(module, name)
    finally:
        sys.path.remove(folder)


def _run_file(path: Path) -> types.ModuleType:
    # The name is the path's own, so that the user's file never shadows an installed module.
    name = f"_rcjax_task_{hashlib.sha256(bytes(path)).hexdigest()[:16]}"
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    loader.exec_module(module)
    return module
