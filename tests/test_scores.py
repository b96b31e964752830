import datetime
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ki67qp import Ki67Error
from ki67qp.annotations import table
from ki67qp.annotations.scores import holds_scores, read_scores

from .test_annotations import damaged


def workbook(*sheets):
    """A cell is a value, or a value and its format."""
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for y, row in enumerate(rows, 1):
            for x, cell in enumerate(row, 1):
                value, style = cell if isinstance(cell, tuple) else (cell, None)
                written = sheet.cell(y, x, value)
                written.number_format = style or written.number_format
    book.save(file := io.BytesIO())
    return file.getvalue()


SHEET = [["Ki-67 study"], [], ["Case", "Ki-67", "Grade"]]
SHEET += [[(7, "000"), (0.2, "0%"), 2], ["B 2", (0.5, '0.0"%"'), "NA"]]
SAME = {
    "plain": "case,index_percent,Grade\n007,20,2\nB 2,0.5,NA\n",
    "german": "\ufeffKi-67, cases\r\n\r\nCASE;Ki-67 (%);Grade\r\n007;20 %;2\r\n;;\r\nB 2;0,5 %;NA",
    "titled": "Slides\tKi-67\nGrade\tMIB-1 index\tSlide ID\n2\t20.0\t 007 \nNA\t.5\tB 2\n",
    "trailing": 'image,score,Grade,\n007,"20,0",2,\nB 2,"0,5",NA,\n',
    "xlsx": workbook([["Notes"]], SHEET),
}


@pytest.mark.parametrize("form", SAME)
def test_tables_as_labs_save_them(write, form):
    path = write(SAME[form], "a.xlsx" if form == "xlsx" else "a.csv")
    read = read_scores(path)
    expected = {"case": ["007", "B 2"], "index_percent": [20, 0.5], "Grade": ["2", "NA"]}
    assert read.table.to_dict("list") == expected and not read.left_out and holds_scores(path)


def test_points_and_shapes_are_not_scores(write):
    assert not holds_scores(write("X;Y;class\n1;2;a\n", "a.csv"))
    assert not holds_scores(write("[]", "a.geojson"))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("b,<5", "a limit"),
        ("b,10-20", "a range"),
        ("b,20-Oct", "a date"),
        ("b,12.05.2024", "a date"),
        ("b,120", "over 100"),
        ("b,-3", "not a percentage"),
        ("b,nan", "not a percentage"),
        ("b,", "no score"),
        (",12", "no case"),
        ("b,12,5", "more cells"),
        ("Total:,30", "summary"),
        ("Mean (n = 1),30", "summary"),
    ],
)
def test_an_unusable_row_is_left_out(write, row, cause):
    read = read_scores(write(f"case,score\na,30\n\n{row}\n", "a.csv"))
    [line] = read.left_out
    assert read.table["case"].tolist() == ["a"] and line.startswith("line 4") and cause in line


def test_a_workbooks_dates_and_wrong_percentages_are_left_out(write):
    rows = [*SHEET, ["c", datetime.date(2024, 10, 20)], ["d", (20, "0%")]]
    date, large = read_scores(write(workbook(rows), "a.xlsx")).left_out
    assert "line 6" in date and "a date" in date and "'2000%' is over 100" in large


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("case,Ki67 A,Ki67 B\na,5,6\n", "'Ki67 A', 'Ki67 B'.*--score-column"),
        ("patient,slide,score\na,b,6\n", "'patient', 'slide'.*--case-column"),
        ("case,age\na,60\n", "--score-column"),
        ("case,Ki67 positive cells\na,60\n", "--score-column"),
        ("index,case,result\n1,a,9\n2,b,9\n3,c,9\n", "numbers the rows"),
        ("case,score\na,0.2\nb,1\n", "fractions"),
        ("case,score\na,30%\nb,0.2\n", "fractions"),
        ("case,score\na,20\nA,<5\n", "lines 2 and 3"),
        ("case,score\na,low\n", "no usable score"),
        (workbook(SHEET, SHEET), "each hold a table"),
        (b"\xd0\xcf\x11\xe0", "xls"),
    ],
    ids=range(11),
)
def test_nothing_is_guessed(write, content, message):
    with pytest.raises(Ki67Error, match=rf"a\.csv: .*{message}"):
        read_scores(write(content, "a.csv"))


def test_columns_can_be_named(write):
    read = read_scores(write("Fall;case;Wert;score\n01;x;7;8\n", "a.csv"), "fall", "WERT")
    assert read.score_column == "Wert"
    assert read.table.to_dict("records") == [
        {"case": "01", "index_percent": 7, "case (column 2)": "x", "score": "8"}
    ]


def test_a_workbook_has_a_limit(write, monkeypatch):
    monkeypatch.setattr(table, "MOST_CELLS", 5)
    with pytest.raises(Ki67Error, match="over 5 cells"):
        read_scores(write(SAME["xlsx"], "a.xlsx"))


@pytest.mark.parametrize("form", ["plain", "german", "xlsx"])
@given(data=st.data())
def test_damage_gives_percentages_or_a_clear_error(tmp_path_factory, form, data):
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_bytes(damaged(data, SAME[form]))
    try:
        found = read_scores(path).table
        assert found["index_percent"].between(0, 100).all() and found["case"].is_unique
    except Ki67Error as error:
        assert "any.csv" in str(error)
