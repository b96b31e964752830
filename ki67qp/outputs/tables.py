"""CSV that a spreadsheet opens safely."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

Rows = list[dict[str, Any]]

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
