"""Read points from a table with the columns x and y, such as QuPath's TSV or nuclei.csv."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import RegionError
from .annotation import Annotation
from .collection import Annotations
from .shapes import points
from .table import Table, read_table, words

# More names than this are the points' own, and are not kept.
MOST_GROUPS = 1000
_TITLES = {
    "x": ("x",),
    "y": ("y",),
    "class": ("class", "classification", "class name", "label", "type", "category", "counter"),
    "name": ("name",),
    "z": ("z", "slice"),
    "t": ("t",),
    "image": ("image", "slide", "file", "filename", "case"),
}
_IN_PIXELS = {"px", "pixel", "pixels", "centroid"}


def is_points_header(cells: Sequence[str]) -> bool:
    return {"x", "y"} <= set(map(_title, cells))


def read_points(content: bytes, path: Path) -> Annotations:
    """One annotation for each class and name."""
    if (table := read_table(content, path, is_points_header)) is None:
        cause = "not annotations in a known format, nor a table with the columns x and y in pixels"
        raise RegionError(path, cause, "Give one of the formats in docs/annotations.md")
    lines, cells = _columns(table, path)
    if len(images := {name.strip() for name in set(cells.pop("image", ()))} - {""}) > 1:
        cause = f"it holds the points of {len(images)} images"
        raise RegionError(path, cause, "Give each image a file of its own")
    xy = np.column_stack([_numbers(cells.pop(a), lines, table.delimiter, path) for a in "xy"])
    if len(set(cells.get("name", ()))) > MOST_GROUPS:
        del cells["name"]
    missing = ~np.isfinite(xy).all(axis=1)
    left_out = tuple(f"line {lines[row]}: it has no x or no y" for row in np.flatnonzero(missing))
    labels = pd.DataFrame({"class": [""] * len(xy)} | cells, dtype=object)[~missing]
    groups = labels.groupby(list(labels), sort=False).indices
    if len(groups) > MOST_GROUPS:
        cause = f"it has over {MOST_GROUPS:,} classes or planes"
        raise RegionError(path, cause, "Check its class column")
    kept, xy = [], xy[~missing]
    for rows in groups.values():
        stated = {title: text.strip() for title, text in labels.iloc[rows[0]].items()}
        try:
            z, t = (round(float(stated.get(axis) or 0)) for axis in "zt")
        except (ValueError, OverflowError):
            raise RegionError(path, "a z or t is not a number", "Correct it") from None
        z = max(0, z - 1) if "slice" in map(_title, table.header) else z  # ImageJ counts from 1
        name = stated.get("name") or None
        kept.append(Annotation(points(xy[rows]), stated["class"], name, plane=(z, t)))
    return Annotations(str(path), tuple(kept), left_out)


def _title(cell: str) -> str:
    return " ".join(word for word in words(cell) if word not in _IN_PIXELS)


def _columns(table: Table, path: Path) -> tuple[list[int], dict[str, list[str]]]:
    titles, places = list(map(_title, table.header)), {}
    for column, names in _TITLES.items():
        if title := next((name for name in names if name in titles), None):
            if titles.count(title) > 1:
                raise RegionError(path, f"it has two columns {title!r}", "Keep one")
            places[column] = titles.index(title)
    lines, width = [], len(titles)
    cells: dict[str, list[str]] = {column: [] for column in places}
    fill = [(cells[column].append, place) for column, place in places.items()]
    for line, row in table.rows:
        if len(row) != width:
            if table.delimiter and "".join(row[width:]).strip():
                cause = f"line {line} has more cells than the header"
                raise RegionError(path, cause, "With decimal commas, put semicolons between cells")
            row += [""] * (width - len(row))
        lines.append(line)
        for append, place in fill:
            append(row[place])
    return lines, cells


def _numbers(cells: list[str], lines: list[int], delimiter: str, path: Path) -> NDArray[np.float64]:
    """NaN for an empty cell."""
    joined, remedy = "".join(cells), "Write coordinates as plain numbers, such as 1234.5"
    for mark in (mark for mark in ",." if mark in joined):
        grouped = re.compile(rf"\s*-?[1-9]\d{{0,2}}(\{mark}\d{{3}})+\s*")
        # Three decimals after every point are as common as a comma for thousands is rare.
        doubtful = mark == "," or delimiter == ";" or not all(mark in cell for cell in cells)
        if delimiter and all(grouped.fullmatch(c) for c in cells if mark in c) and doubtful:
            line, cell = next(pair for pair in zip(lines, cells, strict=True) if mark in pair[1])
            raise RegionError(path, f"line {line}: {cell!r} may be decimals or thousands", remedy)
    with suppress(ValueError):
        return np.array(cells, float)
    mark, numbers = "." if "." in joined else ",", []
    try:
        for cell in cells:
            numbers.append(float(cell.replace(mark, ".").strip() or "nan"))
    except ValueError:
        cause = f"line {lines[len(numbers)]}: {cell!r} is not a number"
        raise RegionError(path, cause, remedy) from None
    return np.array(numbers)
