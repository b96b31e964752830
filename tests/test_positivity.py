import json

import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import ki67qp
from ki67qp.cli import app
from ki67qp.methods import sample
from ki67qp.stages.positivity import is_stained, slide_threshold


@given(st.floats(0.5, 2), st.floats(-0.1, 0.2), st.sampled_from([0.01, 0.3, 0.95]))
def test_calls_do_not_follow_contrast_or_background(gain, background, index):
    rng = np.random.default_rng(0)
    stained = rng.random(1000) < index
    dab = np.where(stained, rng.uniform(0.1, 1.5, 1000), rng.normal(0, 0.02, 1000))

    def calls(dab):
        return is_stained(dab, stained * 1.0, slide_threshold(dab, stained * 1.0, 0.2))

    assert (calls(dab * gain + background) != calls(dab)).mean() <= 0.035 * index + 0.003
    assert calls(dab)[dab > 0.4].all()


@pytest.mark.parametrize(("dab", "probability"), [(0.02, 0), (0.3, 0), (1.2, 1)])
@pytest.mark.parametrize("count", [0, 1, 500])
def test_a_slide_of_one_kind(dab, probability, count):
    both = np.random.default_rng(0).normal(dab, 0.02, count), np.full(count, probability)
    assert is_stained(*both, slide_threshold(*both, 0.2)).sum() == probability * count


@pytest.mark.parametrize("blocks", [3, 64])
def test_a_roi_does_not_change_a_call(shared, monkeypatch, blocks):
    monkeypatch.setattr(sample, "SAMPLE_BLOCKS", blocks)
    slide, roi = shared / "data/os2/olympus.ome.tif", shapely.box(100, 100, 400, 400)
    whole, part = ki67qp.score(slide), ki67qp.score(slide, roi=roi, tile_px=128)
    assert part.provenance["dab_threshold"] == whole.provenance["dab_threshold"]
    inside = whole.nuclei[shapely.intersects_xy(roi, whole.nuclei["x"], whole.nuclei["y"])]
    assert part.nuclei["positive"].tolist() == inside["positive"].tolist()


def test_a_labs_threshold_decides_alone(save_tiff, field, result, tmp_path):
    arguments = ["score", save_tiff("a.tif", field), "--out", tmp_path, "--dab-threshold", 0.9]
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    nuclei = pd.read_csv(tmp_path / "a/nuclei.csv")
    record = json.loads((tmp_path / "a/result.json").read_bytes())
    assert (nuclei["positive"] == (nuclei["dab_od"] > 0.9)).all()
    assert 0 < record["positive"] < result.positive
    assert (record["dab_threshold"], record["dab_threshold_source"]) == (0.9, "user")


@pytest.mark.parametrize("value", [0, -1, 120, float("nan")])
def test_an_impossible_threshold_is_refused(field, tmp_path, value):
    with pytest.raises(ki67qp.Ki67Error, match="out of range"):
        ki67qp.score(field, mpp=0.5, dab_threshold=value)
    with pytest.raises(ki67qp.Ki67Error, match="out of range"):
        ki67qp.score_many([], tmp_path / "out", dab_threshold=value)
