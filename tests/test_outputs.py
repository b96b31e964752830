import dataclasses
import errno
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely
from scipy.ndimage import center_of_mass
from shapely.geometry import shape

import ki67qp
from ki67qp.counts import NEGATIVE, POSITIVE
from ki67qp.maps import Picture
from ki67qp.outputs import files
from ki67qp.outputs.geojson import region_features
from ki67qp.outputs.ledger import publish, staging_in
from ki67qp.outputs.overlay import draw_overlay


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def small(field):
    return field[100:400, 100:450]


def features(path):
    return json.loads(path.read_bytes(), parse_constant=pytest.fail)["features"]


def scores(out):
    return pd.read_csv(out / "scores.csv")


def contents(out):
    return {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}


def test_counts_agree_in_every_output(save_tiff, field, out, result):
    ki67qp.score_many(save_tiff("a.tif", field), out, outlines=True)
    expected = (result.positive, result.negative)
    row, nuclei = scores(out).iloc[0], pd.read_csv(out / "a/nuclei.csv")
    regions, outlines = features(out / "a/annotations.geojson"), features(out / "a/nuclei.geojson")
    measured = pd.DataFrame([region["properties"]["measurements"] for region in regions]).sum()
    drawn = Counter(outline["properties"]["classification"]["name"] for outline in outlines)
    record = json.loads((out / "a/result.json").read_bytes())

    assert min(expected) > 20 and row["status"] == "ok"
    assert (
        (row["positive"], row["negative"]) == (record["positive"], record["negative"]) == expected
    )
    assert (measured["ki67qp: positive"], measured["ki67qp: negative"]) == expected
    assert (drawn[POSITIVE], drawn[NEGATIVE]) == expected
    assert drawn == Counter(nuclei["class"])
    assert row["index_percent"] == pytest.approx(result.index_percent, abs=1e-4)
    assert f"{result.index_percent:.1f} %" in (out / "a/report.html").read_text("utf-8")
    for region in regions:
        held = nuclei[shapely.intersects_xy(shape(region["geometry"]), nuclei["x"], nuclei["y"])]
        assert (held["class"] == POSITIVE).sum() == region["properties"]["measurements"][
            "ki67qp: positive"
        ]


def test_geojson_avoids_what_qupath_refuses(save_tiff, field, out):
    roi = shapely.Point(400.123, 400.456).buffer(300)
    ki67qp.score_many(save_tiff("a.tif", field), out, outlines=True, roi=roi)
    regions = features(out / "a/annotations.geojson")
    assert {region["properties"]["classification"]["name"] for region in regions} == {"Tumor"}
    for feature in regions + features(out / "a/nuclei.geojson"):
        properties, rings = feature["properties"], feature["geometry"]["coordinates"]
        assert shape(feature["geometry"]).is_valid and all(ring[0] == ring[-1] for ring in rings)
        assert all(round(value, 2) == value for ring in rings for point in ring for value in point)
        assert [type(value) for value in properties["classification"]["color"]] == [int] * 3
        assert all(isinstance(value, int | float) for value in properties["measurements"].values())


@pytest.mark.parametrize("downsample", [1, 8])
def test_the_overlay_marks_nuclei_where_they_are(result, downsample):
    blank = np.full((1600 // downsample, 1600 // downsample, 3), 255, np.uint8)
    one = result.nuclei[result.nuclei["class"] == POSITIVE].iloc[[30]]
    picture = Picture(np.pad(blank, [(0, 1400), (0, 0), (0, 0)], mode="edge"), (16, 8), downsample)
    lone = dataclasses.replace(result, nuclei=one, tumour=shapely.MultiPolygon(), picture=picture)
    drawn = np.asarray(draw_overlay(lone))[: len(blank), : len(blank)]
    y, x = np.add(center_of_mass(255 - drawn[..., 2]), 0.5) * downsample
    assert (x + 16, y + 8) == pytest.approx((one["x"].item(), one["y"].item()), abs=downsample / 2)


def test_a_region_with_a_handful_of_nuclei_has_counts_but_no_index(field, result):
    x, y = result.nuclei.loc[result.nuclei["class"] == NEGATIVE, ["x", "y"]].iloc[100]
    handful = ki67qp.score(field, mpp=0.5, roi=shapely.Point(x, y).buffer(35))
    measured = [region["properties"]["measurements"] for region in region_features(handful)]
    assert sum(region["ki67qp: negative"] for region in measured) > 0
    assert not any("ki67qp: index_percent" in region for region in measured)
    assert any(
        "ki67qp: index_percent" in r["properties"]["measurements"] for r in region_features(result)
    )


def test_no_tumour_leaves_the_index_empty(save_tiff, field, out):
    ki67qp.score_many(save_tiff("a.tif", field[:30, :30]), out, outlines=True)
    row = scores(out).iloc[0]
    assert row["status"] == "no tumour" and pd.isna(row["index_percent"])
    assert features(out / "a/annotations.geojson") == []
    assert list(pd.read_csv(out / "a/nuclei.csv"))[:3] == ["x", "y", "class"]


def test_the_same_stem_never_shares_a_folder(save_tiff, small, out):
    first, *others = (
        save_tiff(name, small) for name in ["x/a.tif", "y/a.tif", "a.tiff", "a-2.tif"]
    )
    ki67qp.score_many(first, out)
    ki67qp.score_many([*others, first, first], out)
    assert scores(out)["folder"].tolist() == ["a", "a-2", "a-3", "a-2-2"]


def test_a_rerun_replaces_its_own_files_and_keeps_the_rest(save_tiff, small, out):
    a, b = save_tiff("a.tif", small), save_tiff("b.tif", small)
    ki67qp.score_many([a, b], out, outlines=True)
    for path in [out / "notes.txt", out / "a/notes.txt"]:
        path.write_text("mine")
    ki67qp.score_many(a, out, roi=shapely.box(0, 0, 200, 200))
    table = scores(out).set_index("image")
    assert table.loc["a.tif", "negative"] < table.loc["b.tif", "negative"]
    assert (out / "notes.txt").read_text() == (out / "a/notes.txt").read_text() == "mine"
    assert not (out / "a/nuclei.geojson").exists() and (out / "b/nuclei.geojson").exists()


@pytest.mark.parametrize("scored_before", [False, True])
def test_a_foreign_or_edited_file_is_not_overwritten(save_tiff, small, out, scored_before):
    image = save_tiff("a.tif", small)
    (out / "a").mkdir(parents=True)
    if scored_before:
        ki67qp.score_many(image, out)
    (out / "a/annotations.geojson").write_text("corrected in QuPath")
    before = contents(out / "a")
    (outcome,) = ki67qp.score_many(image, out)
    assert outcome.folder is None and "annotations.geojson" in outcome.message
    assert contents(out / "a") == before


def test_foreign_scores_are_not_overwritten(save_tiff, small, out):
    out.mkdir()
    (out / "scores.csv").write_text("case,manual score")
    with pytest.raises(ki67qp.Ki67Error, match=r"scores\.csv"):
        ki67qp.score_many(save_tiff("a.tif", small), out)
    assert (out / "scores.csv").read_text() == "case,manual score"


def test_a_full_disk_leaves_no_partial_output(save_tiff, small, out, monkeypatch):
    a, b = save_tiff("a.tif", small), save_tiff("b.tif", small)
    ki67qp.score_many(a, out)
    before = contents(out / "a")

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(files, "write_features", full)
    outcomes = [ki67qp.score_many(image, out, force=True)[0] for image in (a, b)]
    assert all("No space left" in outcome.message for outcome in outcomes)
    assert contents(out / "a") == before
    assert [path.name for path in out.iterdir() if path.is_dir()] == ["a"]


@pytest.mark.parametrize("moves", range(10))
def test_a_run_can_follow_one_that_stopped_while_publishing(
    save_tiff, small, out, monkeypatch, moves
):
    image, replace, left = save_tiff("a.tif", small), Path.replace, iter(range(moves))
    ki67qp.score_many(image, out)
    old, roi = contents(out / "a"), shapely.box(0, 0, 200, 200)

    def stop_in_time(source, target):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stop_in_time)
        ki67qp.score_many(image, out, roi=roi)
    stopped = contents(out / "a")
    assert ki67qp.score_many(image, out, roi=roi)[0].folder == out / "a"
    new, shown = contents(out / "a"), [path for path in stopped if path.name[0] != "."]
    assert any(all(stopped[path] == run[path] for path in shown) for run in (old, new))


def test_runs_at_the_same_time_lose_no_row(save_tiff, small, out):
    images = [save_tiff(f"{index}/a.tif", small) for index in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda image: ki67qp.score_many(image, out), images))
    assert sorted(scores(out)["folder"]) == ["a", "a-2", "a-3", "a-4"]


def test_names_stay_text(save_tiff, small, out):
    names = ["=1+1.tif", "<script>'\"x,.tif", "腫瘍 é.tif", "...tif", "scores.csv.tif", "a::b.tif"]
    outcomes = ki67qp.score_many([save_tiff(name, small) for name in names], out)
    assert scores(out)["image"].tolist() == ["'=1+1.tif", *names[1:]]
    assert all(outcome.folder.parent == out for outcome in outcomes)
    assert "<script>" not in (outcomes[1].folder / "report.html").read_text("utf-8")


def test_a_folder_written_by_0_3_0_opens_whole(save_tiff, small, out):
    """It had fewer columns, and its stored result was compressed, without artefacts or rules."""
    [first] = ki67qp.score_many(save_tiff("=a.tif", small), out)
    with np.load(first.folder / "uncorrected.npz") as stored:
        arrays, head = dict(stored), json.loads(stored["head"].tobytes())
    del head["artefacts"], head["settings"]["slide"]
    for key in ("rules", "quality", "device"):
        del head["fields"][2][key]
    old = scores(out).iloc[:, :14].assign(hotspot_percent=np.nan)
    with staging_in(out) as staging:
        arrays["head"] = np.frombuffer(json.dumps(head).encode(), np.uint8)
        np.savez_compressed(staging / "uncorrected.npz", **arrays)
        publish(staging, first.folder)
        old.to_csv(staging / "scores.csv", index=False)
        publish(staging, out)

    ki67qp.score_many(save_tiff("b.tif", small), out)
    pd.testing.assert_frame_equal(scores(out).iloc[:1, :14], old)
    [again] = ki67qp.rescore(out, images=["=a.tif"])
    assert again.index_percent == first.index_percent and scores(out)["protocol"].notna().all()
