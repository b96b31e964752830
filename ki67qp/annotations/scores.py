"""Read a table of manual Ki-67 scores."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import pandas as pd

from ..errors import RegionError
from .files import content_of
from .point_table import is_points_header
from .table import Row, Table, read_table, words

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
# A title names the case, or the score, if it has a word of the first set and none but of the two.
_CASE = {"case", "image", "slide", "sample", "specimen", "patient", "accession", "block", "file"}
_CASE |= {"filename", "id", "name", "caseid"}
_OF_CASE = {"no", "nr", "number", "code"}
_SCORE = {
    "ki",
    "mib",
    "index",
    "score",
    "scores",
    "percent",
    "percentage",
    "%",
    "pi",
    "li",
    "manual",
}
_OF_SCORE = {"67", "1", "proliferation", "labelling", "labeling", "pathologist", "visual", "in"}
_OF_SCORE |= {"positive", "positivity", "global", "pct", "value"}
_NOT_A_SHARE = {"cells", "nuclei", "count", "intensity", "grade", "group", "class", "category", "h"}
_SUMMARY = re.compile(
    r"(grand |sub)?(totals?|sum|summe|gesamt|mean|average|median|sd)\b\D*(\(.*\))?", re.I
)
_NUMBER = re.compile(r"\+?([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]{1,2})?\s*(%?)", re.I)
_CAUSES = {
    r"": "it has no score",
    r"[<>≤≥~].*|.*\+": "{!r} is a limit, not a score",
    r"[\d.,]+\s*%?\s*(-|\N{EN DASH}|to)\s*[\d.,]+\s*%?": "{!r} is a range, not a score",
    r"\d+[-./]\d+[-./]\d*.*|\d+[-. ]+[^\W\d]{3,4}\.?|[^\W\d]{3,4}[-. ]+\d+": (
        "{!r} is a date, which a spreadsheet may have made of a range or a decimal"
    ),
    r"(?s).*": "{!r} is not a percentage",
}


@dataclass(frozen=True, eq=False)
class ManualScores:
    """
    Attributes
    ----------
    table : DataFrame
        `case` as text, `index_percent`, and then the file's other columns as text.
    score_column : str
        The title of the column that the scores are from.
    left_out : tuple of str
        A line for each row without a usable score, with its number and the cause.
    """

    table: pd.DataFrame
    score_column: str
    left_out: tuple[str, ...]


def holds_scores(path: str | PathLike[str]) -> bool:
    """Whether this is a table, and not one of points. Raises for a table that cannot be read."""
    file = Path(path)
    if file.suffix.lower() not in TABLE_SUFFIXES or file.is_dir():
        return False
    return read_table(content_of(file), file, is_points_header) is None


def read_scores(
    path: str | PathLike[str], case_column: str | None = None, score_column: str | None = None
) -> ManualScores:
    """Read one score in percent for each case. A column is found by its title unless it is given.

    Raises
    ------
    RegionError
        If the columns, the unit or a case's score are in doubt.
    """
    table = _table(file := Path(path), case_column, score_column)
    header, rows = table.header, list(table.rows)
    scored = _columns(header, score_column, _is_score)
    if len(scored) > 1 and score_column is None:
        scored = [n for n in scored if any(_percent(_cell(row, n)) for row in rows)] or scored
    score = _only(file, header, scored, "score")
    case = _only(file, header, _case_columns(header, case_column, [score]), "case")
    exact = table.delimiter == "," and any(len(cells) == len(header) for _, cells in rows)

    kept, percents, bare, left_out = [], [], [], []
    lines: dict[str, int] = {}
    for row in rows:
        (line, cells), name, text = row, _cell(row, case), _cell(row, score)
        found, beyond = _percent(text), cells[len(header) :]
        if not name:
            cause = "it names no case"
        elif _SUMMARY.fullmatch(name) or text == header[score]:
            cause = "it is a summary or a header, not a case"
        elif text and lines.setdefault(name.casefold(), line) != line:
            cause = f"the case {name!r} is on lines {lines[name.casefold()]} and {line}"
            raise RegionError(file, cause, "Keep one score for it, or give another --case-column")
        elif table.delimiter == "," and beyond and (exact or "".join(beyond).strip()):
            cause = "it has more cells than the header, as from a decimal comma"
        elif found is None:
            cause = next(c for form, c in _CAUSES.items() if re.fullmatch(form, text)).format(text)
        elif found[0] > 100:
            cause = f"{text!r} is over 100 %"
        else:
            kept.append(row)
            percents.append(found[0])
            bare += [] if found[1] else [found[0]]
            continue
        left_out.append(f"line {line}{f' ({name})' if name else ''}: {cause}")

    title = header[score]
    if not kept:
        cause = f"the column {title!r} has no usable score" + "".join(
            f"; {x}" for x in left_out[:1]
        )
        raise RegionError(file, cause, "Give percentages, or another --score-column")
    if 0 < max(bare, default=0) <= 1:
        cause = f"no plain number in {title!r} is over 1, so they may be fractions or percentages"
        raise RegionError(file, cause, "Write each with a percent sign, such as 20 % or 0.5 %")
    if score_column is None and len(kept) > 2 and _counts_rows(title, percents):
        raise RegionError(file, f"{title!r} only numbers the rows", "Give --score-column")
    texts = _texts(header, kept, case, score)
    texts.insert(1, "index_percent", percents)
    return ManualScores(texts, title, tuple(left_out))


def read_cases(path: str | PathLike[str], case_column: str | None = None) -> ManualScores:
    """As `read_scores`, for a table that may only group the cases."""

    def names_cases(cells: Sequence[str]) -> bool:
        return sum(map(bool, cells)) > 1 and bool(_columns(cells, case_column, _is_case))

    table = read_table(content_of(file := Path(path)), file, names_cases)
    if table is None or _columns(table.header, None, _is_score):
        return read_scores(file, case_column)
    case = _only(file, table.header, _columns(table.header, case_column, _is_case), "case")
    rows = [row for row in table.rows if _cell(row, case)]
    return ManualScores(_texts(table.header, rows, case, None), "", ())


def _texts(header: list[str], rows: list[Row], case: int, score: int | None) -> pd.DataFrame:
    """`case`, and the columns but the score's, each under a title of its own."""
    columns = {"case": [_cell(row, case) for row in rows]}
    for place, name in enumerate(header):
        texts = [_cell(row, place) for row in rows]
        if place not in (case, score) and (name or any(texts)):
            while not name or name in (*columns, "index_percent"):
                name = f"{name} (column {place + 1})".strip()
            columns[name] = texts
    return pd.DataFrame(columns)


def _table(file: Path, case_column: str | None, score_column: str | None) -> Table:
    def is_header(cells: Sequence[str]) -> bool:
        scored = _columns(cells, score_column, _is_score)
        return bool(scored and _case_columns(cells, case_column, scored))

    def names_both(cells: Sequence[str]) -> bool:
        return is_header(cells) and bool(_columns(cells, case_column, _is_case))

    content = content_of(file)
    if table := read_table(content, file, names_both) or read_table(content, file, is_header):
        return table
    sought = [repr(name) if name else None for name in (case_column, score_column)]
    cause = "no row has both the titles {} and {}"
    cause = cause.format(sought[0] or "of a case", sought[1] or "of a Ki-67 score")
    raise RegionError(file, cause, "Give its columns' titles with --case-column and --score-column")


def _is_case(title: str) -> bool:
    found = set(words(title))
    return bool(found & _CASE) and found <= _CASE | _OF_CASE


def _is_score(title: str) -> bool:
    found = set(words(title))
    if found & {"ki", "mib"}:
        return bool(found & {"%", "percent"}) or not found & (_NOT_A_SHARE | _CASE)
    return bool(found & _SCORE) and found <= _SCORE | _OF_SCORE


def _columns(header: Sequence[str], given: str | None, fits: Callable[[str], bool]) -> list[int]:
    if given is None:
        return [place for place, title in enumerate(header) if fits(title)]
    wanted = given.casefold().split()
    return [place for place, title in enumerate(header) if title.casefold().split() == wanted]


def _case_columns(header: Sequence[str], given: str | None, scored: list[int]) -> list[int]:
    """Beside the scores, a table's only other column is that of its cases."""
    others = [place for place, title in enumerate(header) if title.strip() and place not in scored]
    named = [place for place in _columns(header, given, _is_case) if place in others]
    return others if not named and given is None and len(others) == 1 else named


def _only(file: Path, header: list[str], places: list[int], what: str) -> int:
    if len(places) != 1:
        titles = ", ".join(repr(header[place]) for place in places or range(len(header)))
        remedy = f"Give one with --{what}-column, by a title that no other has"
        raise RegionError(file, f"the {what} could be in any of the columns {titles}", remedy)
    return places[0]


def _cell(row: Row, place: int) -> str:
    return row[1][place].strip() if place < len(row[1]) else ""


def _percent(text: str) -> tuple[float, bool] | None:
    """The number, and whether it has a percent sign."""
    found = _NUMBER.fullmatch(text)
    return found and (float(found[1].replace(",", ".") + (found[2] or "")), bool(found[3]))


def _counts_rows(title: str, values: list[float]) -> bool:
    counting = [values[0] + step for step in range(len(values))]
    return words(title) == ["index"] and values == counting
