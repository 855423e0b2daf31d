"""The one way from a result to its files, and back.

A result's public fields are the keys of its JSON document, or of that document's `_section`.
A private field is stored beside them, under its name without the underscore.
"""

import dataclasses
import types
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import numpy as np

from rcjax.results import files, folder

MATRICES = "matrices.npz"


class Part(NamedTuple):
    """Annotates a private field that has files of its own.

    `write(place, value)` saves them, and gives the entry that the document keeps for `read`.
    """

    write: Callable[[Path, Any], Any]
    read: Callable[[Path, Any], Any]


def public(result: Any) -> dict[str, Any]:
    """The fields that are data, with the keys of its `_inline` field in that field's place."""
    found = {}
    for field in dataclasses.fields(result):
        if field.name == result._inline:
            found.update(getattr(result, field.name))
        elif field.repr and not field.name.startswith("_"):
            found[field.name] = getattr(result, field.name)
    return found


def write(result: Any, place: Path) -> None:
    fields = public(result)
    matrices = {key: fields.pop(key) for key, x in [*fields.items()] if isinstance(x, np.ndarray)}
    if matrices:
        files.write_arrays(place / MATRICES, matrices)
    document = {result._section: fields} if result._section else fields
    for name, part in _private(result).items():
        value = getattr(result, name)
        document[name[1:]] = part.write(place, value) if part and value else value
    folder.write(place / result._document, document)


def read(kind: Any, place: Path, document: dict[str, Any]) -> Any:
    beside = {}
    for name, part in _private(kind).items():
        if name[1:] in document:  # a field that is newer than the run keeps its default
            entry = document.pop(name[1:])
            beside[name] = part.read(place, entry) if part and entry else entry
    fields = document[kind._section] if kind._section else document
    declared = {field.name: field.type for field in dataclasses.fields(kind)}
    if any(each is np.ndarray for each in declared.values()):
        fields |= files.read_arrays(place / MATRICES)
    if kind._inline:
        fields[kind._inline] = {key: fields.pop(key) for key in [*fields] if key not in declared}
    return kind(**{key: _as(declared[key], value) for key, value in fields.items()}, **beside)


def _private(kind: Any) -> dict[str, Part | None]:
    return {
        field.name: get_args(field.type)[1] if get_origin(field.type) is Annotated else None
        for field in dataclasses.fields(kind)
        if field.name.startswith("_")
    }


def _as(declared: Any, value: Any) -> Any:
    """JSON has made lists of tuples."""
    choices = get_args(declared) if isinstance(declared, types.UnionType) else [declared]
    is_tuple = isinstance(value, list) and any(get_origin(each) is tuple for each in choices)
    return tuple(value) if is_tuple else value
