"""CSV files and their kin, as programs and spreadsheets write them."""

import array
import csv
import io
import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from rcjax._errors import InputError
from rcjax.interop.overrides import Override
from rcjax.representation import dataset
from rcjax.representation.logs import columns, tables
from rcjax.representation.logs.columns import REQUIRED, Columns
from rcjax.representation.logs.log import Log

MAX_BYTES = 2**31
# The header is sought in so many lines.
TITLE_LINES = 30
SEPARATORS = ",;\t| "
# A line with one cell that starts so is a comment, or a code fence.
REMARKS = ("#", "```")
# So many cells are held as Python's strings at a time.
BATCH = 2**17

# The csv module's limit on a cell is one setting for the whole process.
_long_cells = Override(csv.field_size_limit, csv.field_size_limit, lambda _: MAX_BYTES - 1)


def read(file: BinaryIO, given: Columns) -> Log:
    file.seek(MAX_BYTES)  # in the text itself, if the file is compressed
    if file.read(1):
        raise InputError("a CSV file has at most 2 GB; save it as Parquet, or use fewer episodes")
    file.seek(0)
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    # Numbers are ASCII, so a stray byte can only be in a name, which stays distinct.
    with io.TextIOWrapper(file, encoding, "backslashreplace") as text, _long_cells:
        top = [*itertools.islice(text, TITLE_LINES)]
        line, separator, header = _header(top, given)
        roles = given.assign(header)
        used = columns.used(roles)
        dataset.check_size(0, len(used))
        places = {name: index for index, name in enumerate(header)}
        chunks: dict[str, list[pa.Array]] = {n: [] for n in used + columns.clocks(roles, header)}
        lines = array.array("q")
        rows = _rows(itertools.chain(top[line:], text), line, separator, len(header), lines)
        size = max(BATCH // len(header), 256)
        while cells := [*itertools.chain.from_iterable(itertools.islice(rows, size))]:
            dataset.check_size(len(lines), len(used))
            for name, column in chunks.items():
                column.append(pa.array(cells[places[name] :: len(header)], pa.string()))
    table = {name: pa.chunked_array(chunks.pop(name), pa.string()) for name in [*chunks]}
    source = Log({}, columns.notes(roles, header), np.asarray(lines), "line {}")
    return tables.to_log(table, roles, source, separator)


def _split(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _header(top: list[str], given: Columns) -> tuple[int, str, list[str]]:
    """The number of the line that best names the columns, its separator, and the names."""

    def merit(candidate: tuple[int, str, list[str]]) -> tuple[int, bool, int]:
        _, separator, names = candidate
        found = sum(bool(given.of(role, names)) for role in REQUIRED) if len(names) > 1 else 0
        # Spaces also part the words of a title.
        is_firm = separator != " " and len(names) > 1
        return found if is_firm or found == len(REQUIRED) else 0, is_firm, len(names) * is_firm

    candidates = [
        (number, separator, names)
        for number, line in enumerate(top, 1)
        for separator in SEPARATORS
        # NumPy writes its header as a comment.
        if (names := _trimmed(next(_split([line.lstrip("# ")], separator), [])))
    ]
    if not candidates:
        raise InputError("the file is empty")
    return max(candidates, key=merit)


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _rows(
    text: Iterable[str], skipped: int, separator: str, width: int, lines: array.array
) -> Iterator[list[str]]:
    """Each row that is not empty, with `width` cells. Its line's number is added to `lines`."""
    # The empty line at the end comes through as an empty row, unless a quote is still open.
    reader, end, row = _split(itertools.chain(text, ["\n"]), separator), skipped, []
    for row in reader:
        start, end = end + 1, skipped + reader.line_num
        if not any(map(str.strip, row)):
            continue
        if len(row) != width or separator == " ":
            count = len(_trimmed(row))
            if row[0].startswith(REMARKS) and (count == 1 or row[0] == "#"):
                continue
            # Between spaces, an empty cell leaves no trace, and would shift the others.
            if not (width if separator == " " else 2) <= count <= width:
                raise InputError(
                    f"line {start} has {count} values, and the header has {width} columns"
                )
        lines.append(start)
        yield row if len(row) == width else (row + [""] * width)[:width]
    if row:
        raise InputError(f"a quote opens in line {start}, and is never closed")
