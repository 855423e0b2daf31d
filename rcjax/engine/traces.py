"""Traced programs, kept on disk. JAX's own cache spares compiling, but needs the trace first."""

import contextlib
import dataclasses
import hashlib
import json
import zipfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jax import export

from rcjax.core.fingerprints import operations
from rcjax.engine import caches, devices
from rcjax.engine.digests import code_digest
from rcjax.engine.footprint import Footprint
from rcjax.results import files

_LIBRARIES = ("jax", "jaxlib", "flax", "optax")

R = TypeVar("R", bound=type)


class Trace(NamedTuple):
    """A function, the shapes of its `results`, and the RAM that it needs on one device."""

    function: Callable[..., Any]
    results: Any
    working: Footprint


def storable(report: R) -> R:
    """Marks a named tuple that programs give back, so that their traces can be kept."""
    export.register_namedtuple_serialization(report, serialized_name=report.__name__)
    return report


def recall_or_make(identity: Any, make: Callable[[], tuple[Any, tuple, Footprint]]) -> Trace:
    """`make` gives a jitted function, its arguments and its need, which `identity` determines."""
    name, folder = _name(identity), caches.folder()
    path = folder / "traces" / f"{name}.zip" if name and folder else None
    if path:
        with contextlib.suppress(*files.ZIP_DAMAGE), zipfile.ZipFile(path) as archive:
            return _restored(
                archive.read("program"), Footprint(*json.loads(archive.read("working")))
            )
    jitted, arguments, working = make()
    traced = jitted.trace(*arguments)
    primitives = (each.primitive.name for each in operations(traced.jaxpr.jaxpr))
    if name and not any("callback" in each for each in primitives):
        # Not every operation or result can be exported. What can be always is, to round alike.
        with contextlib.suppress(ValueError, NotImplementedError):
            program = bytes(export.export(jitted)(*arguments).serialize())
            if path:
                _write(path, program, working)
            return _restored(program, working)
    return Trace(jitted, traced.out_info, working)


def _restored(program: bytes, working: Footprint) -> Trace:
    exported: Any = export.deserialize(bytearray(program))
    return Trace(exported.call, exported.out_tree.unflatten(exported.out_avals), working)


def _write(path: Path, program: bytes, working: Footprint) -> None:
    with (
        contextlib.suppress(OSError),  # it is traced again next time
        files.replacing(path) as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        archive.writestr("program", program)
        archive.writestr("working", json.dumps(working))


def _name(identity: Any) -> str | None:
    """None if any part is the user's code, whose changes could not be seen."""
    try:
        text = _spelt(identity)
    except TypeError:
        return None
    settings = sorted(each for each in jax.config.values.items() if "cache" not in each[0])
    context = [*map(metadata.version, _LIBRARIES)], devices.kind(), settings, code_digest()
    return hashlib.sha256(f"{text}{context}".encode()).hexdigest()


def _spelt(value: Any) -> Any:
    if value is None or isinstance(value, bool | int | float | str | np.dtype):
        return value
    if isinstance(value, tuple | list):
        return [*map(_spelt, value)]
    if isinstance(value, jax.tree_util.PyTreeDef):
        return _spelt([value.node_data(), value.children()])
    if value in (tuple, list, dict, type(None)):
        return value.__name__
    if not getattr(value, "__module__", "").startswith("rcjax."):
        raise TypeError(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = (
            getattr(value, field.name) for field in dataclasses.fields(value) if field.compare
        )
        return _spelt([type(value), *fields])
    name = getattr(value, "__qualname__", "<")
    if "<" in name or hasattr(value, "__self__"):  # its name does not say what it closes over
        raise TypeError(value)
    return f"{value.__module__}.{name}"
