"""CSV and Parquet files: a row for each step, and a column that names its episode."""

import csv
import dataclasses
import fnmatch
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from rcjax._errors import InputError
from rcjax.representation import dataset

MAX_CSV_BYTES = 2**31
# The header is sought in so many lines.
TITLE_LINES = 30
# A spreadsheet may end its rows with so many empty cells.
SPARE_COLUMNS = 4
_PART = r"([^a-z].*)?"
_SEEN = "(obs|observations?|state)"
# For each role: its option, and the names that it has by default.
ROLES = {
    "episode": ("episode", r"episode(.?(id|index|number))?"),
    "step": ("step", r"(time.?)?step|frame.?index"),
    "next_observations": ("next", rf"next.?{_SEEN}{_PART}|{_SEEN}(.*[^a-z])?next{_PART}"),
    "observations": ("observation", rf"(?!.*next){_SEEN}{_PART}"),
    "actions": ("action", rf"(act|actions?){_PART}"),
    "rewards": ("reward", r"(next.)?rewards?"),
    "terminals": ("terminal", r"terminals?|terminated|terminations?"),
}
_REQUIRED = ("episode", "observations", "actions")
_SINGLE = ("episode", "step", "rewards", "terminals")
_LISTED = 20
# The arrays under D4RL's names, notes on them, and each row's number in the file.
Read = tuple[dict[str, np.ndarray], list[str], np.ndarray]
_TRUTHS = {"true": "1", "false": "0"}


@dataclasses.dataclass(frozen=True)
class Columns:
    """For each option that the user gave, names or patterns such as `joint_*`."""

    given: dict[str, list[str]]

    def of(self, role: str, header: Sequence[str]) -> list[str]:
        option, default = ROLES[role]
        plain = {name: name.strip().lower() for name in header}
        if option not in self.given:
            return [name for name in header if re.fullmatch(default, plain[name])]
        found = []
        for pattern in (each.strip().lower() for each in self.given[option]):
            matches = [name for name in header if plain[name] == pattern]
            found += matches or [n for n in header if fnmatch.fnmatchcase(plain[n], pattern)]
        return found

    def assign(self, header: Sequence[str]) -> dict[str, list[str]]:
        """Columns that the user named are not taken for another role by default."""
        named = {role: self.of(role, header) for role in ROLES if ROLES[role][0] in self.given}
        rest = [name for name in header if name not in {*itertools.chain(*named.values())}]
        roles = {role: named.get(role, self.of(role, rest)) for role in ROLES}
        for role, names in roles.items():
            option = ROLES[role][0]
            patterns = self.given.get(option, [])
            lacking = [p for p in patterns if not Columns({option: [p]}).of(role, header)]
            if lacking or (role in _REQUIRED and not names):
                raise InputError(
                    f"there is no {option} column{''.join(f' {each!r}' for each in lacking[:1])} "
                    f"among {', '.join(header[:30])}; name it with --{option}-columns"
                )
            if role in _SINGLE and len(names) > 1:
                raise InputError(
                    f"{' and '.join(names[:2])} could both be the {option}; choose one with "
                    f"--{option}-columns"
                )
            for name in (name for name in names if header.count(name) > 1):
                raise InputError(f"two columns are called {name!r}; rename one")
        partners = {
            re.sub(r"^next[^a-z]?|[^a-z]?next", "", name.lower()): name
            for name in roles["next_observations"]
        }
        if partners.keys() == {name.lower() for name in roles["observations"]}:
            roles["next_observations"] = [partners[name.lower()] for name in roles["observations"]]
        return {role: names for role, names in roles.items() if names}


def read_csv(path: Path, columns: Columns) -> Read:
    if path.stat().st_size > MAX_CSV_BYTES:
        raise InputError("a CSV file has at most 2 GB; save it as Parquet, or use fewer episodes")
    with path.open(encoding="utf-8-sig") as file:
        separator, header = _header(file, columns)
        roles = columns.assign(header)
        rows = (line for line in iter(file.readline, "") if line.strip(f" \n{separator}"))
        start = file.tell()
        if next(rows, None) is None:
            raise InputError("the file has no rows")
        file.seek(start)
        table = pd.read_csv(
            file,
            sep=separator,
            header=None,
            names=range(len(header) + SPARE_COLUMNS),
            skipinitialspace=True,
            low_memory=False,
        )
    if table.iloc[:, len(header) :].notna().any(axis=None):
        raise InputError(f"some rows have more values than the header's {len(header)} columns")
    table = table.iloc[:, : len(header)].set_axis(header, axis=1).dropna(how="all")
    # Beside decimal points, a comma would separate thousands.
    has_points = (table.select_dtypes(float) % 1 > 0).any(axis=None)
    return _arrays(table, roles, decimal_comma=separator != "," and not has_points)


def read_parquet(path: Path, columns: Columns) -> Read:
    from pyarrow import parquet

    file = parquet.ParquetFile(path)
    roles = columns.assign(file.schema_arrow.names)
    names = [*dict.fromkeys(itertools.chain(*roles.values()))]
    dataset.check_size(file.metadata.num_rows, len(names))
    return _arrays(file.read(names).to_pandas(ignore_metadata=True), roles, decimal_comma=False)


def _header(file: TextIO, columns: Columns) -> tuple[str, list[str]]:
    """The first line that names an episode column. The file is left just after it."""
    candidates = []
    for line in itertools.islice(iter(file.readline, ""), TITLE_LINES):
        splits = {
            each: next(csv.reader([line], delimiter=each, skipinitialspace=True), [])
            for each in ",;\t"
        }
        separator = max(splits, key=lambda each: len(splits[each]))
        header = [name.strip() for name in splits[separator]]
        while header and not header[-1]:
            header.pop()
        candidates.append((separator, header))
        if len(header) > 1 and columns.of("episode", header):
            return separator, header
    if not any(header for _, header in candidates):
        raise InputError("the file is empty")
    return max(candidates, key=lambda each: len(each[1]))


def _arrays(table: pd.DataFrame, roles: dict[str, list[str]], decimal_comma: bool) -> Read:
    if table.empty:
        raise InputError("the file has no rows")
    episodes = pd.factorize(table[roles["episode"][0]])[0]
    for row in np.flatnonzero(episodes < 0)[:1]:
        raise InputError(f"{roles['episode'][0]} is empty in row {row} (from 0); fill it in")
    steps = [_numbers(table[name], decimal_comma)[:, 0] for name in roles.get("step", [])]
    order = np.lexsort([*steps, episodes])
    arrays = {
        role: np.hstack([_numbers(table[name], decimal_comma) for name in names])[order]
        for role, names in roles.items()
        if role not in ("episode", "step")
    }
    arrays["timeouts"] = last = np.diff(episodes[order], append=-1) != 0
    used = (
        f"{ROLES[role][0]} {', '.join(names[:_LISTED])}" + ", …" * (len(names) > _LISTED)
        for role, names in roles.items()
    )
    notes = [f"Columns: {'; '.join(used)}."]
    if steps and not last.all():
        strides = np.diff(steps[0][order], append=0)
        for row in order[~last & ~(strides > 0)][:1]:
            raise InputError(
                f"{roles['step'][0]} is empty or repeated in the episode of row {row} (from 0); "
                "give each episode a name of its own, and each of its steps a number"
            )
        gaps = ~last & (strides > 1.5 * np.median(strides[~last]))
        notes += [f"Episodes are cut at {gaps.sum():,} gaps in their steps."] * bool(gaps.any())
        last |= gaps
    return arrays, notes, order


def _numbers(column: pd.Series, decimal_comma: bool) -> np.ndarray:
    try:
        if pd.api.types.is_numeric_dtype(column):
            return column.to_numpy(float, na_value=np.nan)[:, None]
        if isinstance(column.iloc[0], np.ndarray):  # a Parquet column of lists
            blank = np.full(column.iloc[0].shape, np.nan)
            return (
                np.stack([blank if each is None else each for each in column])
                .astype(float)
                .reshape(len(column), -1)
            )
        texts = column.astype(str).str.strip().str.lower().replace(_TRUTHS)
        texts = texts.str.replace(",", ".") if decimal_comma else texts
        return texts.to_numpy(object, na_value=np.nan).astype(float)[:, None]
    except (ValueError, TypeError) as error:
        raise InputError(f"column {column.name!r} must hold numbers ({error})") from error
