"""From a file of any supported kind to a dataset."""

import bz2
import csv
import dataclasses
import gzip
import lzma
import os
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from rcjax._errors import InputError, summarise, user_path
from rcjax.representation.dataset import Dataset
from rcjax.representation.logs import arrays, log
from rcjax.representation.logs.columns import Columns
from rcjax.representation.logs.log import Log
from rcjax.results.files import ZIP_DAMAGE

TEXTS = (".csv", ".tsv", ".txt")
TABLES = (*TEXTS, ".parquet")
ARRAYS = (".npz", ".hdf5", ".h5")
COMPRESSIONS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# A file with one of these suffixes is meant as a task, and one with any other as a log.
TASKS = ("", ".json", ".py", ".xml")
MINARI_INDEX = "metadata.json"
# A zip file's errors include RuntimeError, which h5py also raises for a damaged group.
_DAMAGE = (*ZIP_DAMAGE, lzma.LZMAError, csv.Error)


def is_log(source: object) -> bool:
    """Whether the user means data, and not a task."""
    if not isinstance(source, str):
        return isinstance(source, os.PathLike | Mapping)
    path = user_path(source)
    is_other_file = path.suffix.lower() not in TASKS and os.path.exists(path)  # noqa: PTH110
    return _kind(path) in (*TABLES, *ARRAYS) or is_other_file or _minari_folder(path) is not None


def read(source: Any, columns: dict[str, list[str]], discount: float) -> Dataset:
    path = None if isinstance(source, Mapping) else user_path(source)
    if columns and (path is None or _kind(path) in ARRAYS or _minari_folder(path)):
        raise InputError("only CSV and Parquet files have columns to name")
    if path is None:
        return log.to_dataset(arrays.read(source), discount)
    try:
        return log.to_dataset(_read(path, Columns(columns)), discount)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except _DAMAGE as error:
        raise InputError(f"cannot read {path} ({summarise(error)})") from error


def _read(path: Path, columns: Columns) -> Log:
    """The libraries are slow to import, so each is imported for its own format."""
    if not path.exists():
        raise InputError("there is no such file; check the path")
    if place := _minari_folder(path):
        from rcjax.representation.logs import minari_data

        return minari_data.read(place)
    kind = _kind(path)
    if kind in TEXTS:
        from rcjax.representation.logs import delimited

        with COMPRESSIONS.get(path.suffix.lower(), open)(path, "rb") as file:
            return delimited.read(file, columns)
    if kind == ".parquet":
        from rcjax.representation.logs import tables

        return tables.read_parquet(path, columns)
    if kind == ".npz":
        with zipfile.ZipFile(path) as archive:
            members = (name for name in archive.namelist() if name.endswith(".npy"))
            return arrays.read({name[:-4]: _Zipped.of(archive, name) for name in members})
    if kind in ARRAYS:
        import h5py

        with h5py.File(path, "r") as file:
            return arrays.read(file)
    raise InputError(
        f"rcjax does not read this format; save the log as {', '.join([*TABLES, *ARRAYS])}, or "
        "name a Minari dataset's folder"
    )


def _kind(path: Path) -> str:
    """The suffix, or for compressed text the one before it."""
    suffix, inner = path.suffix.lower(), Path(path.stem).suffix.lower()
    return inner if suffix in COMPRESSIONS and inner in TEXTS else suffix


def _minari_folder(path: Path) -> Path | None:
    """The folder `data` of a dataset that is named by it, by its parent, or by its main file."""
    places = (path.parent,) if path.name == "main_data.hdf5" else (path / "data", path)
    return next((each for each in places if os.path.isfile(each / MINARI_INDEX)), None)  # noqa: PTH113


@dataclasses.dataclass(frozen=True)
class _Zipped:
    """An array in an NPZ file, whose shape is known before it is read."""

    archive: zipfile.ZipFile
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def of(cls, archive: zipfile.ZipFile, name: str) -> Self:
        npy = np.lib.format
        with archive.open(name) as file:
            is_first = npy.read_magic(file) == (1, 0)
            header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            shape, _, dtype = header(file)
        return cls(archive, name, shape, dtype)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        with self.archive.open(self.name) as file:
            return np.lib.format.read_array(file, allow_pickle=False)
