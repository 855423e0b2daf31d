"""What an environment holds and what its code refers to, read without resetting or stepping it."""

import collections
import contextlib
import dis
import functools
import hashlib
import logging
import os
import random
import sys
import time
import types
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from rcjax.user_code.neighbours import is_users

GENERATORS = np.random.Generator, np.random.RandomState, random.Random
MAX_PARTS, MAX_CHANGES = 50_000, 100
# A longer list of plain values is one part, and a larger file is known by its size and its date.
MAX_LISTED, MAX_FILE_BYTES = 64, 2**25
_PLAIN = int, float, complex, str, bytes, type(None), np.generic, os.PathLike
_UNREAD = *GENERATORS, logging.Logger, type(os.environ), np.ndarray
_DAY = 86_400

Part = tuple[str, Any]


def layers(environment: Any) -> list[Any]:
    """From the outermost wrapper to the environment itself."""
    inner = layers(environment.env) if isinstance(environment, gymnasium.Wrapper) else []
    return [environment, *inner]


def label(layer: Any) -> str:
    """Wrappers of one class are told apart by how deep they lie."""
    return type(layer).__name__ + "'" * sum(type(e) is type(layer) for e in layers(layer)[1:])


def parts(environment: gymnasium.Env, without: Collection[int] = ()) -> list[Part]:
    """All that can be reached from it, nearest first, each with a path such as `Arm.rig.mass`."""
    found = [(label(layer), layer) for layer in layers(environment)]
    met = {id(layer) for _, layer in found}
    due = collections.deque(found)
    while due and len(found) < MAX_PARTS:
        path, holder = due.popleft()
        inside: list[Part] = []
        with contextlib.suppress(Exception):  # what an extension will not tell stays unread
            inside.extend(each for each in _inside(holder) if hasattr(each[1], "__class__"))
        for name, value in inside:
            if isinstance(value, _PLAIN):
                found.append((path + name, value))
            elif id(value) not in met and id(value) not in without:
                met.add(id(value))
                found.append((path + name, value))
                due.append(found[-1])
    return found


def description(found: list[Part]) -> dict[str, str]:
    """Text for each path. Where a value names a file or an environment variable, that is read."""
    files = (each.co_filename for _, each in found if isinstance(each, types.CodeType))
    folders = [*dict.fromkeys(Path(each).parent for each in files if is_users(each)), Path()]
    return {path: _text(value, folders) for path, value in found}


def numbers(found: list[Part]) -> dict[str, str]:
    kinds = int, float, np.generic, np.ndarray
    return description([each for each in found if isinstance(each[1], kinds) or _is_model(each[1])])


def differences(first: dict[str, str], second: dict[str, str]) -> list[str]:
    return [path for path in first | second if first.get(path) != second.get(path)]


def alike(first: dict[str, str], second: dict[str, str]) -> dict[str, str]:
    """The paths that have one text in both, in holders that have too."""
    changed = differences(first, second)
    within = tuple(path + mark for path in changed[:MAX_CHANGES] for mark in ".[")
    return {k: v for k, v in first.items() if second.get(k) == v and not k.startswith(within)}


def is_installed(module: str) -> bool:
    """A module that is not to be found is a user's, as in a notebook or beside a task's file."""
    if module == "__main__" or sys.modules.get(module) is None:
        return False
    return not is_users(getattr(sys.modules[module], "__file__", None))


def _inside(value: Any) -> Iterator[Part]:
    if isinstance(value, _UNREAD) or type(value).__name__ in ("MjModel", "MjData"):
        return
    if isinstance(value, types.ModuleType):
        yield from _of_module(value)
    elif isinstance(value, type):
        yield from _of_class(value)
    elif isinstance(value, types.CodeType):
        yield from _of_code(value)
    elif isinstance(value, types.FunctionType):
        yield from _of_function(value)
    elif isinstance(value, Mapping) and not isinstance(value, gymnasium.Space):
        for index, (key, entry) in enumerate([*value.items()]):
            yield f"[{key!r}]" if isinstance(key, _PLAIN) else f"[{index}]", entry
    elif isinstance(value, list | tuple | set | frozenset | collections.deque):
        entries = sorted(value, key=repr) if isinstance(value, set | frozenset) else [*value]
        if len(entries) > MAX_LISTED and all(isinstance(each, _PLAIN) for each in entries):
            yield "[:]", repr(entries).encode()
        else:
            yield from ((f"[{index}]", entry) for index, entry in enumerate(entries))
    else:
        yield from _of_object(value)


def _of_object(value: Any) -> Iterator[Part]:
    held = {}
    with contextlib.suppress(TypeError):
        held = {**vars(value)}
    held.pop("_cached_spec", None)  # a wrapper fills it in when it is first asked
    for member in _members(value.__class__):
        with contextlib.suppress(AttributeError):
            held[member.__name__] = member.__get__(value)
    yield from ((f".{name}", entry) for name, entry in held.items())
    yield ".__class__", type(value)
    if isinstance(value, types.BuiltinMethodType):
        yield ".__self__", value.__self__
    if hasattr(type(value), "__array__"):
        yield "[:]", np.asarray(value)
    elif not held and not callable(value):  # what it would give `copy`
        yield ".state", value.__reduce_ex__(4)[1:3]


@functools.cache
def _members(kind: Any) -> list[Any]:
    """Slots, and the fields of a partial, a property or a method."""
    members = (member for each in kind.__mro__ for member in vars(each).values())
    return [each for each in members if type(each) is types.MemberDescriptorType]


def _of_module(module: types.ModuleType, names: Collection[str] | None = None) -> Iterator[Part]:
    """Its plain values, and of the rest those that have these names."""
    if module is random:
        yield ".generator", random.seed.__self__  # type: ignore[attr-defined]
    elif is_users(vars(module).get("__file__")):
        for name, value in [*vars(module).items()]:
            wanted = names is None or name in names or issubclass(type(value), _PLAIN)
            if wanted and (name == "__file__" or not name.startswith("__")):
                yield f".{name}", value
    else:
        yield ".__version__", vars(module).get("__version__")


def _of_class(kind: type) -> Iterator[Part]:
    own = not is_installed(kind.__module__)
    if own or issubclass(kind, gymnasium.Env):
        notes = "__doc__", "__module__", "__slotnames__", "__firstlineno__"
        yield from ((f".{k}", v) for k, v in [*vars(kind).items()] if k not in notes)
        yield ".__bases__", kind.__bases__
        yield ".__file__", None if own else getattr(sys.modules[kind.__module__], "__file__", None)


def _of_function(function: types.FunctionType) -> Iterator[Part]:
    code = function.__code__
    yield ".__code__", code
    yield ".__defaults__", [function.__defaults__, function.__kwdefaults__, vars(function)]
    # Gymnasium's wrappers close over their environment only for its shapes and its limits.
    idle = str(function.__module__).startswith("gymnasium.") and "render" not in code.co_names
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it is empty
            if not (idle and isinstance(cell.cell_contents, gymnasium.Env)):
                yield f".{name}", cell.cell_contents
    for name in operands(code, "LOAD_GLOBAL"):
        value = function.__globals__.get(name)
        if is_users(code.co_filename) and type(value) is types.ModuleType:
            names = attributes(code)
            yield from ((f".{name}{path}", each) for path, each in _of_module(value, names))
        elif is_users(code.co_filename) or isinstance(value, int | float | np.ndarray):
            yield f".{name}", value


def _of_code(code: types.CodeType) -> Iterator[Part]:
    yield ".co_code", code.co_code + " ".join(code.co_names).encode()
    yield ".co_consts", code.co_consts
    if is_users(code.co_filename):
        # The files that it may open or import only once an episode has come far.
        words = [each for each in code.co_consts if isinstance(each, str)]
        paths = ["/".join(words[at : at + n]) for n in (2, 3) for at in range(len(words) - n + 1)]
        modules = [each.replace(".", "/") for each in operands(code, "IMPORT_NAME")]
        names = operands(code, "IMPORT_FROM")
        modules += [f"{module}/{name}".lstrip("/") for module in modules for name in names]
        paths += [f"{module}{end}" for module in modules for end in (".py", "/__init__.py")]
        yield from ((f"[{path!r}]", path) for path in paths if "." in path)


@functools.cache
def operands(code: types.CodeType, operation: str) -> list[str]:
    own = [each.argval for each in dis.get_instructions(code) if each.opname == operation]
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return [*dict.fromkeys(own + [name for each in inner for name in operands(each, operation)])]


def attributes(code: types.CodeType) -> list[str]:
    return operands(code, "LOAD_ATTR") + operands(code, "LOAD_METHOD")


def _text(value: Any, folders: list[Path]) -> str:
    if isinstance(value, str | os.PathLike):
        return _named(os.fsdecode(value), folders)
    if isinstance(value, int | float) and time.time() - _DAY < value < time.time() + _DAY:
        return "a time"
    if _is_model(value):
        import mujoco

        saved = np.empty(mujoco.mj_sizeModel(value), np.uint8)
        mujoco.mj_saveModel(value, None, saved)
        value = saved
    if isinstance(value, np.ndarray):
        data = repr(value.tolist()).encode() if value.dtype == object else value.tobytes()
        return f"{value.shape}{hashlib.sha256(data).hexdigest()}"
    if isinstance(value, _PLAIN):
        return repr(value)
    if isinstance(value, type | types.ModuleType | types.BuiltinFunctionType | np.ufunc):
        return value.__name__
    sized = isinstance(value, list | dict | set | collections.deque)
    return type(value).__name__ + (str(len(value)) if sized else "")


def _named(text: str, folders: list[Path]) -> str:
    for path in (folder / text for folder in folders if "." in text or os.sep in text):
        with contextlib.suppress(OSError, ValueError):
            if path.is_file():
                if (facts := path.stat()).st_size > MAX_FILE_BYTES:
                    return f"{facts.st_size} bytes of {facts.st_mtime_ns}"
                return hashlib.sha256(path.read_bytes()).hexdigest()
    return repr((text, os.environ.get(text) if text.isidentifier() else None))


def _is_model(value: Any) -> bool:
    return type(value).__name__ == "MjModel"
