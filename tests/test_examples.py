"""Each example, as a script and as a notebook."""

import re
import runpy
from pathlib import Path

import matplotlib
import nbformat
import pytest
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parents[1] / "examples"
CHECKS = {
    "score_slide": "left.hotspot_percent > result.index_percent and outcome.folder.exists()",
    "score_project": "pd.read_csv('study/ki67qp/patients.csv')['index_percent'].notna().sum() == 2",
    "correct_in_qupath": "0 < after < before",
    "validate": "validation['cases'] == 6 and validation['mae'] < 3 and validation['dice'] > 0.8",
    "own_model": "overlap['dice'] > 0.7",
}
IN_QUPATH = ("score_project", "correct_in_qupath")


@pytest.fixture(
    params=[pytest.param(n, marks=[pytest.mark.qupath] * (n in IN_QUPATH)) for n in CHECKS]
)
def name(request, tmp_path, monkeypatch):
    if request.param in IN_QUPATH:
        request.getfixturevalue("qupath_reading_tiles")
    monkeypatch.chdir(tmp_path)
    return request.param


@pytest.mark.filterwarnings("ignore:::paquo")
def test_the_script(name):
    matplotlib.use("agg")
    assert eval(CHECKS[name], runpy.run_path(str(EXAMPLES / f"{name}.py")))


@pytest.mark.filterwarnings("ignore")
def test_the_notebook(name):
    notebook = nbformat.read(EXAMPLES / f"{name}.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell(f"print(bool({CHECKS[name]}))"))
    assert NotebookClient(notebook).execute().cells[-1].outputs[0].text == "True\n"


@pytest.mark.parametrize("example", CHECKS)
def test_the_notebook_has_the_scripts_code(example):
    cells = re.findall(
        r"^# %%\n(.*?)\s*(?=^# %%|\Z)", (EXAMPLES / f"{example}.py").read_text(), re.S | re.M
    )
    notebook = nbformat.read(EXAMPLES / f"{example}.ipynb", 4)
    assert [cell.source for cell in notebook.cells if cell.cell_type == "code"] == cells
