"""CSV that a spreadsheet opens safely."""

import csv
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd

Rows = list[dict[str, Any]]

BATCH = 20_000
# What a spreadsheet would run, also behind apostrophes, so that reading can undo the guard.
_FORMULA = r"'*[=+\-@\t\r]"


def text_of(value: Any) -> str:
    """None and NaN are empty. A file's name need not be Unicode."""
    text = "" if value is None or value != value else str(value)
    return text.encode(errors="backslashreplace").decode()


def _cell(value: Any) -> str:
    return "'" * bool(isinstance(value, str) and re.match(_FORMULA, value)) + text_of(value)


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        writer.writerows([_cell(row.get(name)) for name in columns] for row in rows)


def read_rows(path: Path, columns: Sequence[str] = ()) -> Rows:
    """What `write_rows` wrote, as text. Those of `columns` that the file lacks are empty."""
    with path.open(encoding="utf-8", newline="") as file:
        return [
            dict.fromkeys(columns, "")
            | {name: re.sub(f"^'(?={_FORMULA})", "", cell) for name, cell in row.items()}
            for row in csv.DictReader(file)
        ]


def write_columns(path: Path, table: pd.DataFrame) -> None:
    """For numbers, booleans and categories without commas. It is ten times as fast as pandas."""

    def cells(column: pd.Series) -> list[bytes]:
        if column.dtype == bool:
            column = pd.Series(pd.Categorical.from_codes(column.astype(int), ["False", "True"]))
        if isinstance(column.dtype, pd.CategoricalDtype):
            names = np.array([name.encode() for name in column.cat.categories], object)
            return names[column.cat.codes].tolist()
        listed = orjson.dumps(np.ascontiguousarray(column), option=orjson.OPT_SERIALIZE_NUMPY)
        return listed[1:-1].replace(b"null", b"").split(b",")

    end = os.linesep.encode()
    with path.open("wb") as file:
        file.write(",".join(table).encode() + end)
        for start in range(0, len(table), BATCH):
            columns = (cells(column) for _, column in table[start : start + BATCH].items())
            file.write(end.join(map(b",".join, zip(*columns, strict=True))) + end)
