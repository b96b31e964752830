import json

import numpy as np
import pandas as pd
import pytest
import shapely
from shapely import box

import ki67qp
from benchmarks.annotations import write_annotations
from benchmarks.scores import clustered, coverage, result_of
from ki67qp.scoring.counted import Circle
from ki67qp.scoring.ikwg import GlobalScore, fields_for

from .test_cli import run


def stripes(*levels):
    """Upright stripes, each of a width in µm and a positive share."""
    widths, shares = np.transpose(levels)
    rng = np.random.default_rng(0)
    xy = rng.uniform(0, (widths.sum(), 1500), (int(widths.sum() * 15), 2))
    return result_of(xy, rng.random(len(xy)) < shares[np.digitize(xy[:, 0], widths.cumsum())])


@pytest.mark.parametrize(
    ("shares", "fields"),
    [
        ([10, 20, 30, 40], [1, 1, 1, 1]),
        ([20, 50, 30], [1, 2, 1]),
        ([40, 20, 40], [1, 1, 1]),
        ([50, 50], [2, 2]),
        ([38, 62], [2, 2]),
        ([37, 62], [1, 3]),
        ([100], [4]),
    ],
)
def test_the_ikwgs_numbers_of_fields(shares, fields):
    assert list(fields_for(dict(enumerate(shares))).values()) == fields


@pytest.mark.parametrize(
    ("levels", "unweighted", "weighted"),
    [
        # 78 / 400; and 0.1 x 0 + 0.2 x 6 + 0.3 x 22 + 0.4 x 50
        ({10: [(0, 100)], 20: [(6, 94)], 30: [(22, 78)], 40: [(50, 50)]}, 19.5, 27.8),
        # 61 / 380 = 16.05; and 0.75 x 25 / 3 + 0.25 x 45
        ({75: [(7, 93), (8, 92), (10, 90)], 25: [(36, 44)]}, 16.1, 17.5),
        # 49 / 400 = 12.25, which is rounded up; and 0.55 x 4.5 + 0.45 x 20 = 11.475
        ({55: [(4, 96), (5, 95)], 45: [(19, 81), (21, 79)]}, 12.3, 11.5),
    ],
)
def test_the_global_score_by_hand(levels, unweighted, weighted):
    fields = {share: [Circle(0, 0, 1, *count) for count in own] for share, own in levels.items()}
    score = GlobalScore({share: share for share in levels}, fields)
    assert (score.unweighted_percent, score.weighted_percent) == (unweighted, weighted)


def test_fields_lie_in_their_levels_and_hold_what_they_count():
    result = stripes((2100, 0.05), (900, 0.6))
    score, (x, y, positive) = result.ikwg, result.nuclei[["x", "y", "positive"]].to_numpy(float).T
    assert score.shares["low"] == pytest.approx(68, abs=4) and "negligible" not in score.shares
    assert all(one.x < 2100 for one in score.fields["low"]) and score.fields["high"][0].x > 2100
    for one in (one for own in score.fields.values() for one in own):
        held = np.hypot(x - one.x, y - one.y) <= one.radius_px + 1e-9
        assert (held.sum(), positive[held].sum()) == (100, one.positive)
    assert score.weighted_percent == pytest.approx(result.index_percent, abs=1.5)
    shuffled = result.nuclei.sample(frac=1, random_state=0)
    assert result_of(shuffled[["x", "y"]].to_numpy(), shuffled["positive"].to_numpy()).ikwg == score


def test_the_heat_map_and_heterogeneity_follow_the_stripes():
    result = stripes((1400, 0.1), (1400, 0.5))
    heat = result.heat_map.at(np.array([[700], [2100]]), np.linspace(100, 1400, 30))
    assert heat.mean(axis=1) == pytest.approx([10, 50], abs=2)
    assert result.scores["heterogeneity_points"] == pytest.approx(20, abs=1)
    assert stripes((2800, 0.3)).scores["heterogeneity_points"] < 1


@pytest.mark.parametrize("patch_um", [0, 100])
def test_the_interval_covers_where_the_binomial_one_does_not(patch_um):
    covered = coverage(4000, -1.4, patch_um, 300)
    assert 0.91 < covered["ours"] < 0.995 and (covered["binomial"] < 0.6) == bool(patch_um)


@pytest.mark.parametrize(("share", "spans"), [(0, None), (0.12, None), (0.2, "20 %"), (1, None)])
def test_an_interval_over_a_cutoff_is_flagged(share, spans):
    scores = stripes((300, share)).scores
    assert scores["interval_low_percent"] <= 100 * share <= scores["interval_high_percent"] + 1e-9
    assert scores["spans_cutoff"] == spans


def test_each_protocol_gives_its_own_scores_alone():
    result = stripes((1500, 0.005), (300, 0.1))
    graded = result.rescore(protocol="neuroendocrine")
    assert result.scores["ikwg_category"] == "low" and result.scores["who_grade"] is None
    assert graded.index_percent < 3 and graded.scores["who_grade"] == "G2"
    assert graded.scores["ikwg_category"] is None
    assert graded.rescore(hotspot_nuclei=200).scores["who_grade"] is None

    dab = np.repeat([0.05, 0.4, 0.6, 0.61], [40, 30, 20, 10])
    xy, _ = clustered(np.random.default_rng(0), 100, 0, 0)
    receptor = result_of(xy, dab > 0.2, dab_od=dab).rescore(protocol="receptor")
    assert (receptor.scores["h_score"], receptor.scores["allred"]) == (100, 4 + 1)
    assert receptor.rescore(intensity_od=(0.3, 0.5)).scores["h_score"] == 150


def test_an_index_by_area_has_its_interval_and_heat_map_by_area():
    xy, positive = clustered(np.random.default_rng(0), 3000, -1.4, 0)
    areas = {"area_um2": 30 + 60.0 * positive, "dab_area_um2": 90.0 * positive}
    result = result_of(xy, positive, **areas)
    low, high = result.interval_percent
    assert 100 * positive.mean() + 10 < low < result.index_percent < high
    assert np.nanmean(result.heat_map.values) == pytest.approx(result.index_percent, abs=2)


@pytest.mark.parametrize(
    "wrong", [{"protocol": "skin"}, {"hotspot_nuclei": 5}, {"hotspot_mm2": -1}, {"hotspots": 0}]
)
def test_a_wrong_setting_is_named(result, wrong):
    with pytest.raises(ki67qp.Ki67Error, match=next(iter(wrong))):
        result.rescore(**wrong)


def test_rescoring_equals_scoring(field, result):
    options = {"roi": shapely.Point(400, 380).buffer(330), "dab_threshold": 0.9}
    options |= {"hotspot_nuclei": 50}
    again, anew = result.rescore(**options), ki67qp.score(field, mpp=0.5, **options)
    pd.testing.assert_frame_equal(again.nuclei, anew.nuclei, check_dtype=False)
    area = {"tumour_area_mm2": pytest.approx(anew.tumour_area_mm2, 1e-4)}
    assert again.scores == anew.scores | area and again.positive < result.positive
    with pytest.raises(ki67qp.Ki67Error, match="outside what was scored"):
        again.rescore(roi=box(0, 0, 900, 700))


def test_control_tissue_is_seen_and_left_out(field, result, save_tiff, tmp_path):
    control = np.pad(field[200:600, 100:500], ((0, 360), (400, 0), (0, 0)), constant_values=242)
    slide, out = save_tiff("a.tif", np.hstack([field, control])), tmp_path / "out"

    def row():
        return pd.read_csv(out / "scores.csv").iloc[0]

    ki67qp.score_many(slide, out)
    pieces, both = pd.read_csv(out / "a/pieces.csv"), row()
    assert list(pieces["piece"]) == [1, 2] and list(pieces["x"] > 1400) == [False, True]
    assert pieces["negative"].sum() == both["negative"] and both["pieces"] == 2

    assert run("rescore", out / "a", "--without-piece", 2).returncode == 0
    assert (row()["negative"], row()["pieces"]) == (pieces["negative"][0], 1)
    assert ki67qp.score_many(slide, out)[0].skipped
    slide.unlink()
    ki67qp.rescore(out, protocol="receptor", hotspot_nuclei=100)
    assert (
        row()["negative"] == pieces["negative"][0] and row()["allred"] and row()["hotspot_percent"]
    )

    roi = write_annotations(tmp_path / "roi.json", [("Region*", box(1300, 0, 1800, 760))])
    ki67qp.rescore(out, roi=roi, reset=True)
    assert row()["negative"] == pieces["negative"][1] and row()["protocol"] == "breast"
    assert "no piece 9" in ki67qp.rescore(out, without_pieces=[9])[0].message
    ki67qp.rescore(out, reset=True)
    pd.testing.assert_series_equal(row(), both)
    assert json.loads((out / "a/result.json").read_text())["roi_wkt"] is None
