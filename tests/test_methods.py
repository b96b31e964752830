"""What holds for every method."""

import json

import numpy as np
import pandas as pd
import pytest
import shapely

import ki67qp
from ki67qp import Dcis, PtmNet
from ki67qp.models import shipped

from .test_cli import run

PAPERS = pytest.mark.parametrize("method", ["dcis", "ptm-net"])


@PAPERS
def test_the_command_writes_the_same_kinds_of_output(shared, tmp_path, method):
    slide = shared / "data/os2/olympus.ome.tif"
    done = run("score", slide, "--out", tmp_path, "--method", method, "--outlines")
    (row,) = pd.read_csv(tmp_path / "scores.csv").itertuples()
    assert (done.returncode, done.stderr) == (0, "")
    assert (row.status, row.method, row.index_by) == ("ok", method, "area")
    # QuPath and the default method count 18 to 21 % here.
    assert 14 < row.index_percent < 30 and 600 < row.positive + row.negative < 1500
    folder = tmp_path / row.folder
    nuclei = pd.read_csv(folder / "nuclei.csv")
    assert (nuclei["class"] == "Tumor: Positive").sum() == row.positive
    by_area = 100 * nuclei["dab_area_um2"].sum() / nuclei["area_um2"].sum()
    assert by_area == pytest.approx(row.index_percent, abs=1e-3)
    assert len(json.loads((folder / "nuclei.geojson").read_bytes())["features"]) == len(nuclei)
    assert json.loads((folder / "result.json").read_bytes())["model"] == f"{method}.onnx"
    assert "Stages" in (folder / "report.html").read_text("utf-8")

    assert (folder / "stages.png").exists()
    ki67qp.score_many(slide, tmp_path)
    assert not (folder / "stages.png").exists()


@PAPERS
def test_no_layout_changes_a_result(field, method):
    part = field[200:520, 200:720]
    first = ki67qp.score(part, mpp=0.47, method=method, threads=1)
    second = ki67qp.score(part, mpp=0.47, method=method, threads=3, tile_px=96)
    assert first.positive > 5 and first.tumour.equals(second.tumour)
    pd.testing.assert_frame_equal(first.nuclei, second.nuclei, check_exact=True)


@PAPERS
def test_a_roi_limits_the_count(field, method):
    slide = np.pad(field[200:520, 200:720], [(1700, 0), (2100, 0), (0, 0)], constant_values=242)
    roi = shapely.Point(2350, 1850).buffer(130)
    result = ki67qp.score(slide, mpp=0.5, method=method, roi=roi)
    assert len(result.nuclei) > 20 and roi.buffer(0.02).contains(result.tumour)
    assert shapely.intersects_xy(result.tumour, result.nuclei["x"], result.nuclei["y"]).all()


@PAPERS
@pytest.mark.parametrize("size", [(1, 1), (30, 500), (300, 300)])
def test_glass_gets_no_index(method, size, save_tiff, tmp_path):
    glass = save_tiff("glass.tif", np.full((*size, 3), 240, np.uint8), photometric="rgb")
    [outcome] = ki67qp.score_many(glass, tmp_path / "out", method=method)
    assert outcome.message == "glass.tif: no tumour found, so no index"


@PAPERS
def test_h_and_e_gets_no_index(method):
    pink = np.random.default_rng(0).normal((225, 130, 195), 8, (300, 300, 3)).astype(np.uint8)
    pink[:40] = 242
    result = ki67qp.score(pink, mpp=0.5, method=method)
    assert (result.index_percent, result.flags) == (None, ("looks like H&E",))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "pathonet"}, "not known"),
        ({"method": "dcis", "dab_threshold": 0.2}, "dcis sets its own"),
        ({"method": PtmNet(), "model": shipped("default")}, "only the default method"),
        ({"method": Dcis(no_mask=True), "tumour_model": shipped("dcis")}, "runs no tumour model"),
        ({"model": shipped("ptm-net")}, "for one stage"),
        ({"tumour_model": shipped("default")}, "states no kind"),
        ({"tumour_model": shipped("infi-net")}, "with a class Tumor"),
        ({"nuclei_model": shipped("ptm-net")}, "not nuclei"),
    ],
)
def test_an_option_without_effect_is_refused_before_any_work(tmp_path, options, message):
    with pytest.raises(ki67qp.Ki67Error, match=message):
        ki67qp.score_many("missing.svs", tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_command_passes_on_a_methods_settings(field, save_tiff, tmp_path):
    slide, out = save_tiff("a.tif", field[200:500, 200:500]), tmp_path / "out"
    run("score", slide, "--out", out, "--method", "dcis", "--no-mask", "--bias", 0.4, 0.3)
    record = json.loads((out / "a/result.json").read_bytes())
    assert (record["no_mask"], record["bias"]) == (True, [0.4, 0.3])
    assert run("score", slide, "--out", out, "--single").returncode == 2
    assert (
        "out of range"
        in run("score", slide, "--out", out, "--method", "dcis", "--bias", 40, 3).stderr
    )


def test_all_weights_together_stay_under_50_mb():
    root = shipped("default").parents[1]
    files = [*root.glob("onnx_models/*.onnx"), *root.glob("benchmarks/folds/*.onnx")]
    assert len(files) > 4 and sum(file.stat().st_size for file in files) < 50e6
