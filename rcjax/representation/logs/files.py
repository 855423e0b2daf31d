"""From a file of any supported kind to a dataset."""

import math
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rcjax._errors import InputError, summarise
from rcjax.representation import dataset
from rcjax.representation.dataset import Dataset
from rcjax.representation.logs import log

TABLES = (".csv", ".tsv", ".txt", ".parquet")
MINARI_INDEX = "metadata.json"
Arrays = Mapping[str, Any]


def is_log(source: object) -> bool:
    """Whether the user means data, and not a task."""
    if not isinstance(source, str):
        return isinstance(source, os.PathLike | Mapping)
    path = Path(source).expanduser()
    return path.suffix.lower() in (*TABLES, *_READERS) or _minari_folder(path) is not None


def read(source: Any, columns: dict[str, list[str]], discount: float) -> Dataset:
    path = None if isinstance(source, Mapping) else Path(source).expanduser()
    suffix = path.suffix.lower() if path else ""
    if columns and suffix not in TABLES:
        raise InputError("only CSV and Parquet files have columns to name")
    if path is None:
        names = log.wanted([*map(str, source)])
        return _from_arrays({name: source[own] for name, own in names.items()}, discount)
    try:
        if not path.exists():
            raise InputError("there is no such file; check the path")
        if place := _minari_folder(path):
            return log.to_dataset(_minari(place), discount)
        if suffix in _READERS:
            return _from_arrays(_READERS[suffix](path), discount)
        if suffix not in TABLES:
            raise InputError(f"name a Minari dataset, or a file: {', '.join([*_READERS, *TABLES])}")
        from rcjax.representation.logs import tables  # pandas is slow to import

        reader = tables.read_parquet if suffix == ".parquet" else tables.read_csv
        arrays, notes, places = reader(path, tables.Columns(columns))
        return log.to_dataset(arrays, discount, notes, places)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {path} ({summarise(error)})") from error


def _from_arrays(arrays: Arrays, discount: float) -> Dataset:
    return log.to_dataset(arrays, discount, [f"Arrays: {', '.join(arrays)}."])


def _check_shapes(shapes: list[tuple[int, ...]]) -> None:
    """Before any array is read."""
    rows = max(math.prod(shape[:1]) for shape in shapes)
    dataset.check_size(rows, sum(math.prod(shape[1:]) for shape in shapes))


def _npz(path: Path) -> Arrays:
    with zipfile.ZipFile(path) as archive:
        names = log.wanted([name.removesuffix(".npy") for name in archive.namelist()])
        size = sum(archive.getinfo(f"{own}.npy").file_size for own in names.values())
    if size > 8 * dataset.MAX_NUMBERS:
        raise InputError(f"it holds more than {dataset.MAX_NUMBERS:,} numbers; use fewer episodes")
    with np.load(path, allow_pickle=False) as arrays:
        return {name: arrays[own] for name, own in names.items()}


def _hdf5(path: Path) -> Arrays:
    import h5py

    with h5py.File(path, "r") as file:
        names = log.wanted([name for name in file if isinstance(file[name], h5py.Dataset)])
        _check_shapes([file[own].shape for own in names.values()])
        return {name: file[own][()] for name, own in names.items()}


def _minari_folder(path: Path) -> Path | None:
    """The folder `data` of a dataset that is named by it, by its parent, or by its main file."""
    places = (path.parent,) if path.name == "main_data.hdf5" else (path / "data", path)
    return next((each for each in places if os.path.isfile(each / MINARI_INDEX)), None)  # noqa: PTH113


def _minari(place: Path) -> Arrays:
    """Its episodes have one more observation than actions."""
    import minari
    from gymnasium import spaces

    stored = minari.MinariDataset(place)
    sizes = map(spaces.flatdim, (stored.observation_space,) * 2 + (stored.action_space,))
    dataset.check_size(stored.total_steps, sum(sizes))
    parts = []
    for episode in (each for each in stored.iterate_episodes() if len(each)):
        seen, last = _flat(episode.observations), np.arange(len(episode)) == len(episode) - 1
        steps = seen[:-1], _flat(episode.actions), seen[1:], episode.rewards
        parts.append((*steps, episode.terminations, last))
    if not parts:
        raise InputError("the dataset has no steps")
    return dict(zip(log.NAMES, map(np.concatenate, zip(*parts, strict=True)), strict=True))


def _flat(steps: Any) -> np.ndarray:
    if isinstance(steps, dict):
        steps = tuple(steps[key] for key in sorted(steps))
    if isinstance(steps, tuple):
        return np.hstack([*map(_flat, steps)])
    return np.reshape(steps, (len(steps), -1))


_READERS = {".npz": _npz, ".hdf5": _hdf5, ".h5": _hdf5}
