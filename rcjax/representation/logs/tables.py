"""Arrow's tables and Parquet files, with a row for each step and a column for its episode."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from rcjax._errors import InputError
from rcjax.representation import dataset
from rcjax.representation.logs import columns, episodes, log
from rcjax.representation.logs.columns import ROLES, Columns, Roles
from rcjax.representation.logs.log import Log
from rcjax.representation.logs.numerals import Numerals


def to_log(
    table: Mapping[str, pa.ChunkedArray], roles: Roles, source: Log, separator: str = ","
) -> Log:
    """`source` has the notes and the rows' places. Columns with no role are taken as clocks."""
    naming, used = roles["episode"], columns.used(roles)
    if not len(table[naming[0]]):
        raise InputError("the file has no rows")
    labels = [_names(name, table[name], source) for name in naming]
    texts = [table[name] for name in used if name not in naming and is_text(table[name].type)]
    numerals = Numerals(texts, source.first, separator)

    def numbers(name: str, role: str) -> np.ndarray:
        advice = f"correct it, or choose the columns with --{ROLES[role][0]}-columns"
        if is_text(table[name].type):
            return numerals.read(name, table[name], advice)[:, None]
        try:
            return _numbers(table[name].combine_chunks())
        except (ValueError, pa.ArrowNotImplementedError) as error:
            raise InputError(
                f"column {name!r} must hold numbers, as many in each row, and holds "
                f"{table[name].type!s:.60}; {advice}"
            ) from error

    arrays = {
        role: np.hstack([numbers(name, role) for name in roles[role]])
        for role in roles
        if role != "episode"
    }
    # Of several columns, the last is the episode within the others, whose rows are put together.
    order = np.argsort(episodes.combined([0 * labels[0], *labels[:-1]]), kind="stable")
    step = (roles["step"][0], arrays.pop("step")[order, 0]) if "step" in roles else None
    seen, following = arrays["observations"], arrays.get("next_observations")
    if following is not None and following.shape != seen.shape:
        raise InputError(
            f"observations has {seen.shape[1]} columns, but next_observations has "
            f"{following.shape[1]}; choose them with --observation-columns and --next-columns"
        )
    clocks = {}
    for name in sorted(table.keys() - {*used}):
        with contextlib.suppress(InputError):
            clocks[name] = numbers(name, "step")[order, 0]
    whole = episodes.reordered(dataclasses.replace(source, arrays=arrays), order)
    return episodes.arranged(whole, episodes.combined(labels)[order], step, clocks)


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _names(name: str, column: pa.ChunkedArray, source: Log) -> np.ndarray:
    """A number for each name. Text stays text, so that 1.1 and 1.10 are two episodes."""
    if is_list(column.type) and pc.all(pc.equal(pc.list_value_length(column), 1)).as_py():
        column = pc.list_flatten(column) if not column.null_count else column
    if pa.types.is_nested(column.type):
        raise InputError(f"column {name!r} must hold one name or number in each row")
    empty = pc.is_null(column, nan_is_null=True)
    if is_text(column.type):
        column = pc.replace_substring_regex(pc.utf8_normalize(column, "NFKC"), r"\p{Cf}", "")
        column = pc.utf8_trim_whitespace(pc.replace_substring_regex(column, r"\s+", " "))
        empty = pc.or_(empty, pc.is_in(pc.ascii_lower(column), pa.array(["", "nan"])))
    if len(rows := np.flatnonzero(empty.to_numpy())):
        raise InputError(f"{name} is empty in {source.first(rows)}; fill it in, or remove the row")
    return pc.index_in(column, pc.unique(column)).to_numpy()


def _numbers(values: pa.Array) -> np.ndarray:
    """A row for each value, with lists and structs laid flat and NaN for what is null."""
    if isinstance(values, pa.ExtensionArray):
        return _numbers(values.storage)
    if pa.types.is_struct(values.type):
        return np.hstack([*map(_numbers, values.flatten())])
    if not is_list(values.type):
        return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)[:, None]
    lengths = pc.list_value_length(values).fill_null(0).to_numpy()
    if len(np.unique(lengths[lengths > 0])) != 1:
        raise ValueError("the lists have unequal lengths")
    rows = _numbers(values.flatten()).reshape((lengths > 0).sum(), -1)
    if lengths.all():
        return rows
    padded = np.full((len(values), rows.shape[1]), np.nan)
    padded[lengths > 0] = rows
    return padded


def read_parquet(path: Path, given: Columns) -> Log:
    with parquet.ParquetFile(path) as file:
        schema, widths = file.schema_arrow, _widths(file)
        roles = given.assign(schema.names)
        for role in (role for role in log.MATRICES if ROLES[role][0] not in given.given):
            kept = [n for n in roles.get(role, []) if _fits(schema.field(n).type, widths[n])]
            if kept:
                roles[role] = kept
        names = columns.used(roles)
        dataset.check_widths(file.metadata.num_rows, {name: widths[name] for name in names})
        names += [name for name in columns.clocks(roles, schema.names) if widths[name] == 1]
        table = file.read(names)
    plain = {name: _decoded(table[name]) for name in names}
    return to_log(plain, roles, Log({}, columns.notes(roles, schema.names)))


def _widths(file: parquet.ParquetFile) -> dict[str, int]:
    """The values in a row of each column, from the footer, which counts them for each leaf."""
    metadata, leaves = file.metadata, itertools.count()
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    widths = {}
    for field in file.schema_arrow:
        own = [next(leaves) for _ in _leaves(field.type)]
        values = sum(group.column(leaf).num_values for group in groups for leaf in own)
        widths[field.name] = math.ceil(values / max(metadata.num_rows, 1))
    return widths


def _leaves(kind: pa.DataType, depth: int = 0) -> Iterator[tuple[pa.DataType, int]]:
    """Each plain type within a type, and how deeply it is nested."""
    kind = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind
    if not kind.num_fields:
        yield kind, depth
    for index in range(kind.num_fields):
        yield from _leaves(kind.field(index).type, depth + 1)


def _fits(kind: pa.DataType, width: int) -> bool:
    """A picture is bytes, a record with a file's name, or a large grid."""
    return not any(
        pa.types.is_binary(leaf)
        or pa.types.is_large_binary(leaf)
        or (depth and is_text(leaf))
        or (depth > 1 and log.is_picture((1, width)))
        for leaf, depth in _leaves(kind)
    )


def _decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    is_category = pa.types.is_dictionary(column.type)
    return column.cast(column.type.value_type) if is_category else column
