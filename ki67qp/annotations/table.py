"""Find the table in a CSV, TSV or xlsx file, below any title."""

import csv
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from io import BytesIO, StringIO
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import RegionError
from .files import ZIP, parsing

# A line's number, from 1, and its cells.
Row = tuple[int, list[str]]

DELIMITERS = "\t;,|"
MOST_TITLE_ROWS, MOST_CELLS = 50, 5_000_000
_REMEDY = "Save it as CSV UTF-8 or as xlsx"


class Table(NamedTuple):
    """`rows` can be gone through once, and has no empty rows. A workbook has no `delimiter`."""

    header: list[str]
    rows: Iterator[Row]
    delimiter: str


def read_table(
    content: bytes, path: Path, is_header: Callable[[Sequence[str]], bool]
) -> Table | None:
    """The header is the first row that `is_header` accepts, and decides the delimiter."""
    if content.startswith(ZIP):
        sheets = {name: _table(iter(rows), "", is_header) for name, rows in _sheets(content, path)}
        found = {name: table for name, table in sheets.items() if table}
        if len(found) > 1:
            cause = f"the sheets {', '.join(map(repr, found))} each hold a table"
            raise RegionError(path, cause, "Save the one that you mean as a file of its own")
        return next(iter(found.values()), None)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise RegionError(path, "it is an xls workbook, or has a password", _REMEDY)
    with parsing(path, "UTF-8 text", _REMEDY):
        text = content.decode("utf-8-sig")
    for delimiter in DELIMITERS:
        if table := _table(_lines(text, delimiter, path), delimiter, is_header):
            return table
    return None


def words(title: str) -> list[str]:
    """
    >>> words("Ki-67_Index (%)"), words("caseID")
    (['ki', '67', 'index', '%'], ['case', 'id'])
    """
    return re.findall(r"[^\W\d_]+|\d+|%", re.sub("(?<=[a-z])(?=[A-Z])", " ", title).casefold())


def _table(
    rows: Iterator[Row], delimiter: str, is_header: Callable[[Sequence[str]], bool]
) -> Table | None:
    for _, cells in islice(rows, MOST_TITLE_ROWS):
        if is_header(cells):
            following = next(rows, None)
            while following and is_header(following[1]):  # the first was a title
                cells, following = following[1], next(rows, None)
            header = [" ".join(cell.split()) for cell in cells]
            return Table(header, chain([following] if following else [], rows), delimiter)
    return None


def _lines(text: str, delimiter: str, path: Path) -> Iterator[Row]:
    reader = csv.reader(StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            if joined := "".join(cells).strip():
                # After a stray quote, a cell holds the rows below it, with all their delimiters.
                below = reader.line_num - start
                if below and joined.count(delimiter) >= below * max(1, len(cells) - 1):
                    raise csv.Error("a quoted cell runs on over other rows")
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise RegionError(path, f"line {start} is not valid CSV ({error})", _REMEDY) from error


def _sheets(content: bytes, path: Path) -> list[tuple[str, list[Row]]]:
    import openpyxl  # slow to import, and seldom needed

    sheets, count = [], 0
    with parsing(path, "xlsx", _REMEDY), warnings.catch_warnings(action="ignore"):
        for sheet in openpyxl.load_workbook(BytesIO(content), True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some programs state too few rows
            rows = []
            for number, row in enumerate(sheet.iter_rows(), 1):
                if (count := count + max(1, len(row))) > MOST_CELLS:
                    cause = f"the workbook has over {MOST_CELLS:,} cells"
                    raise RegionError(path, cause, "Save the table alone, as CSV UTF-8")
                if "".join(cells := list(map(_shown, row))).strip():
                    rows.append((number, cells))
            sheets.append((sheet.title, rows))
    return sheets


def _shown(cell: Any) -> str:
    """A cell's value as text, with the percent sign or leading zeros that its format gives it."""
    if type(value := cell.value) not in (int, float):
        return "" if value is None else str(value).removesuffix(" 00:00:00")
    style = cell.number_format
    if "%" in style:
        is_literal = "%" not in re.sub(r'"[^"]*"|\\.', "", style)
        return f"{value * (1 if is_literal else 100):.15g}%"
    return f"{value:.15g}".zfill(len(style) if set(style) == {"0"} else 0)
