"""Tables with a row for each step, and a column that names its episode."""

import contextlib
import dataclasses
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rcjax._errors import InputError
from rcjax.representation.logs import columns, episodes
from rcjax.representation.logs.columns import ROLES, Roles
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
