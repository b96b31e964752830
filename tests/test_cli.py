import os
import subprocess
import sys

import pandas as pd
import pytest


def run(*arguments, **options):
    command = [sys.executable, "-m", "ki67qp", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options)


def test_demo_says_that_it_is_synthetic_and_can_be_repeated(tmp_path):
    for _ in range(2):
        done = run("demo", cwd=tmp_path)
        assert (done.returncode, done.stderr) == (0, "") and "synthetic slide" in done.stdout
    (row,) = pd.read_csv(tmp_path / "ki67qp-demo/scores.csv").itertuples()
    assert row.status == "ok" and "synthetic" in row.image
    assert (tmp_path / "ki67qp-demo" / row.folder / "report.html").exists()


def test_a_real_slide_needs_no_options(shared, tmp_path):
    done = run("score", shared / "data/os2/hamamatsu.ome.tif", "--out", tmp_path)
    (row,) = pd.read_csv(tmp_path / "scores.csv").itertuples()
    assert done.returncode == 0 and f"{row.index_percent:.1f} %" in done.stdout
    # QuPath counts 18.3 % of 1,266 nuclei here, stroma included.
    assert 14 < row.index_percent < 26 and 800 < row.positive + row.negative < 1300


def test_each_bad_input_gets_one_line_and_the_rest_are_scored(save_tiff, field, tmp_path):
    save_tiff("in/good.tif", field)
    save_tiff("in/unscaled.tif", field, mpp=None)
    cut = save_tiff("in/cut.tif", field, tile=(64, 64), compression="jpeg", ome=True)
    cut.write_bytes(cut.read_bytes()[:9000])
    spoilt = save_tiff("in/spoilt.tif", field, tile=(64, 64), compression="zlib")
    spoilt.write_bytes(spoilt.read_bytes()[:-300_000] + bytes(300_000))
    (tmp_path / "in/empty.png").touch()
    (tmp_path / "nothing").mkdir()
    done = run("score", "missing.svs", "in", "nothing", "--out", "out", cwd=tmp_path)

    table = pd.read_csv(tmp_path / "out/scores.csv")
    failed = table[table["status"] == "failed"]
    assert done.returncode == 1 and len(failed) == 6
    assert done.stderr.splitlines() == [f"Error: {error}" for error in failed["error"]]
    assert all(row.image in row.error for row in failed.itertuples())
    assert failed[["positive", "negative", "index_percent"]].isna().all(axis=None)
    assert [path.name for path in (tmp_path / "out").iterdir() if path.is_dir()] == ["good"]


@pytest.mark.parametrize("option", ["--roi", "--model", "--out"])
def test_a_bad_option_file_gets_one_line(save_tiff, field, tmp_path, option):
    (tmp_path / "bad").write_text("?")
    done = run("score", save_tiff("a.tif", field), "--out", "out", option, "bad", cwd=tmp_path)
    assert done.returncode == 1 and done.stderr.startswith("Error: bad: ")
    assert len(done.stderr.splitlines()) == 1 and not (tmp_path / "out").exists()


def test_a_terminal_gets_a_progress_bar(save_tiff, field, tmp_path):
    terminal = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"}
    done = run("score", save_tiff("a.tif", field), "--out", tmp_path / "out", env=terminal)
    assert "Scoring" in done.stderr and "Ki-67 index" in done.stdout


def test_scoring_does_not_import_torch():
    code = "import sys, ki67qp; ki67qp.score_many; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
