"""Scoring QuPath projects, against QuPath's own code. PAQUO_QUPATH_DIR chooses the installation."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image
from scipy import ndimage
from shapely import box

import ki67qp
from ki67qp.clipping import snapped
from ki67qp.demo import draw_slide
from ki67qp.geometry import Box
from ki67qp.maps import Heatmap
from ki67qp.qupath.data_file import read_data
from ki67qp.qupath.java import java
from ki67qp.qupath.project import Project
from ki67qp.qupath.review import Choice, Review
from ki67qp.qupath.writeback import WriteBack
from ki67qp.slides import open_slide

from . import projects as qp
from .test_cli import run

pytestmark = [pytest.mark.qupath, pytest.mark.usefixtures("qupath")]
VERSIONS = ["0.4.4", "0.5.1", "0.6.0", "0.7.0"]


def scored(project, **options):
    [outcome] = ki67qp.score_many(project, force=True, **options)
    assert not outcome.failed, outcome.message
    return outcome


def record(outcome):
    return json.loads((outcome.folder / "result.json").read_bytes())


def measured(one, name):
    return float(one["measurements"][f"ki67qp: {name}"])


def named(found, name):
    return next((key, one) for key, one in found.items() if one["name"] == name)


@pytest.mark.parametrize("version", VERSIONS)
def test_fixture_projects_read_as_expected(shared, tmp_path, version):
    path = qp.fixture_copy(shared, version, "project", tmp_path)
    ki67qp.relink(path, shared / "qupath" / version / "images")
    before, image = qp.hashes(tmp_path), Project(path).images()[0]
    expected = json.loads((shared / "qupath" / version / "expected.json").read_bytes())
    found = qp.described(read_data(image.data_path, image.served.builder).getHierarchy())
    snapshot = image.read()
    regions = {a.id: a for a in snapshot.annotations + [core.annotation for core in snapshot.cores]}
    assert len(found) == len(expected) == 29 and len(regions) == 18
    for one in expected:
        facts = found[one["id"]]
        for key in ("type", "name", "classification", "locked", "parent"):
            assert facts[key] == one.get(key)
        assert facts["area"] == pytest.approx(one["area"], rel=1e-5)
        assert facts["measurements"] == {k: repr(float(v)) for k, v in one["measurements"].items()}
        if ours := regions.get(one["id"]):
            assert (ours.class_name, ours.name) == (one.get("classification"), one.get("name"))
            assert ours.geometry.area == pytest.approx(one["area"], rel=0.01)
    assert qp.hashes(tmp_path) == before


@pytest.mark.parametrize("version", VERSIONS)
def test_fixture_projects_keep_all_their_objects(shared, tmp_path, version):
    path = qp.fixture_copy(shared, version, "project", tmp_path)
    if version > "0.6" and java().version < (0, 6):
        assert "paquo has found an older one" in ki67qp.score_many(path)[0].message
        return
    before = qp.hashes(tmp_path)
    assert all("has moved" in outcome.message for outcome in ki67qp.score_many(path))
    assert qp.hashes(tmp_path) == before
    assert run("relink", path, shared / "qupath" / version / "images").returncode == 0
    old = qp.objects(path)
    done = ki67qp.score_many(path, mpp=0.5, nuclei="all")
    assert [outcome.failed for outcome in done] == [False, False]
    assert qp.theirs(qp.objects(path)) == old
    first, unopened = qp.load(path).getImageList()
    assert first.getMetadataValue("case") == "A1" and first.getDescription()
    assert (
        unopened.getMetadataValue("ki67qp: status")
        and unopened.readImageData().getHierarchy().nObjects()
    )


@pytest.mark.parametrize("version", VERSIONS)
def test_each_kind_of_server_gives_qupaths_pixels(shared, tmp_path, version):
    path = qp.fixture_copy(shared, version, "project-servers", tmp_path)
    moved = ki67qp.relink(path, shared / "qupath" / version / "images")
    assert all(new.is_file() for new in moved.values())
    for image, entry in zip(Project(path).images(), qp.load(path).getImageList(), strict=True):
        if "Openslide" in str(image.served.builder) and java().version < (0, 6):
            continue  # these cores are built without it
        with open_slide(image.served, 0.5) as slide, entry.getServerBuilder().build() as server:
            width, height = slide.box[2:]
            argb = server.readRegion(1, 0, 0, width, height).getRGB(
                0, 0, width, height, None, 0, width
            )
            *rgb, alpha = np.array(argb).view(np.uint8).reshape(height, width, 4).T[[2, 1, 0, 3]]
            part = Box(16, 32, width - 64, height - 8)
            ours = slide.reader.read(0, part)[..., :3].astype(int)
            differs = np.abs(ours - np.array(rgb).T[part.slices()]).max(axis=2) * (
                alpha.T[part.slices()] > 0
            )
            assert differs.mean() < 0.5


def test_a_turned_crop_is_scored_in_its_own_coordinates(slide, field, tmp_path):
    region = qp.J("regions.ImageRegion").createInstance(96, 64, 800, 640, 0, 0)
    turn = qp.J("images.servers.RotatedImageServer$Rotation").ROTATE_270
    builder = qp.J("images.servers.TransformedServerBuilder")(qp.server_of(slide))
    project = qp.new_project(tmp_path / "p", builder.crop(region).rotate(turn).build())
    expected = ki67qp.score(np.rot90(field[64:704, 96:896]), mpp=0.5)
    found = pd.read_csv(scored(project).folder / "nuclei.csv")
    np.testing.assert_allclose(found[["x", "y"]], expected.nuclei[["x", "y"]])


def test_results_are_written_back(save_tiff, tmp_path):
    slide = save_tiff("a.tif", draw_slide(1800, 1200, seed=3)[0])
    project, result = qp.new_project(tmp_path / "p", slide), ki67qp.score(slide)
    done = run("score", project)
    assert (done.returncode, done.stderr) == (
        0,
        "",
    ) and f"{result.index_percent:.1f} %" in done.stdout
    found = qp.objects(project)
    key, roi = named(found, "ki67qp ROI")
    assert measured(roi, "index_percent") == pytest.approx(result.index_percent, abs=0.01)
    regions = {k: one for k, one in found.items() if one["classification"] == "Tumor"}
    assert {one["parent"] for one in regions.values()} == {key}
    assert sum(one["area"] for one in regions.values()) == pytest.approx(
        result.tumour.area, rel=1e-3
    )
    assert sum(measured(one, "positive") for one in regions.values()) == result.positive
    [hotspot] = (one for one in found.values() if one["classification"] == "Hotspot")
    counted = [one for one in found.values() if str(one["classification"]).startswith("Tumor: ")]
    classes = Counter(one["classification"] for one in counted)
    assert len(counted) == 500 and classes["Tumor: Positive"] == measured(hotspot, "positive")
    assert np.mean([one["parent"] in regions for one in counted]) > 0.99
    entry = qp.load(project).getImageList()[0]
    assert float(str(entry.getMetadataValue("ki67qp: index_percent"))) == round(
        result.index_percent, 2
    )
    assert pd.read_csv(project.parent / "ki67qp/scores.csv")["positive"].tolist() == [
        result.positive
    ]


def test_regions_by_class_or_name_less_ignore(project, field):
    bed, ignored, other = box(50, 50, 600, 700), box(200, 200, 400, 400), box(650, 50, 990, 400)

    def annotate(hierarchy):
        outer = qp.draw(hierarchy, box(0, 0, 620, 750), "Other")
        inner = qp.draw(hierarchy, bed, "Tumor bed", parent=outer)
        inner.getMeasurementList().put("Score", 2)
        qp.draw(hierarchy, ignored, "Ignore*", parent=inner)
        qp.draw(hierarchy, other, name="µ 2")

    qp.edit(project, annotate)
    before = qp.objects(project)
    outcome = scored(project, regions=["TUMOUR BED", "µ 2"], nuclei="all")
    expected = ki67qp.score(field, mpp=0.5, roi=(bed - ignored) | other)
    after = qp.objects(project)
    assert outcome.index_percent == expected.index_percent and qp.theirs(after) == before
    assert sum(
        one["type"] == "PathDetectionObject" and one["classification"] != "Hotspot"
        for one in after.values()
    ) == len(expected.nuclei)
    key, region = named(after, "µ 2")
    assert measured(region, "negative") == ki67qp.score(field, mpp=0.5, roi=other).negative
    assert any(one["parent"] == key and one["classification"] == "Tumor" for one in after.values())

    scored(project, nuclei="none")
    assert named(qp.objects(project), "µ 2")[1]["measurements"] == {}
    assert "no drawn region" in ki67qp.score_many(project, regions="bed")[0].message


@pytest.mark.parametrize("method", ["default", "ptm-net"])
def test_drawn_tumour_may_replace_the_models(project, method):
    drawn, stroma = box(100, 100, 700, 600), box(100, 100, 300, 300)
    qp.edit(project, lambda h: [qp.draw(h, drawn, "Tumor"), qp.draw(h, stroma, "Stroma")])
    outcome = scored(project, drawn_tumour=True, method=method)
    nuclei = pd.read_csv(outcome.folder / "nuclei.csv")
    assert nuclei["class"].str.startswith("Tumor").all() and len(nuclei) > 200
    assert record(outcome)["tumour_area_mm2"] == pytest.approx(
        (drawn - stroma).area / 4e6, rel=1e-3
    )


def test_a_rerun_replaces_only_what_is_untouched(project):
    scored(project, nuclei="all")
    first = qp.objects(project)
    scored(project, nuclei="all")
    second = qp.objects(project)
    assert len(second) == len(first) and not set(first) & set(second)

    changed = {}

    def correct(hierarchy):
        largest, next_largest, *_ = qp.own(hierarchy, "Tumor")
        changed["shrunk"] = qp.shape_of(largest).buffer(-20)
        largest.setROI(qp.roi(changed["shrunk"]))
        next_largest.setPathClass(qp.path_class("Stroma"))
        changed["rejected"] = qp.shape_of(next_largest)
        inside = (
            o
            for o in qp.own(hierarchy, "Tumor: Negative")
            if changed["shrunk"].contains(qp.shape_of(o))
        )
        (nucleus := next(inside)).setPathClass(qp.path_class("Tumor: Positive"))
        changed["nucleus"] = qp.shape_of(nucleus).centroid
        qp.draw(hierarchy, box(5, 5, 20, 20), name="nested", parent=qp.own(hierarchy, "Region*")[0])
        changed["ids"] = [str(one.getID()) for one in (largest, next_largest, nucleus)]

    qp.edit(project, correct)
    edited, [rescored] = qp.objects(project), ki67qp.rescore(project)
    counted = pd.read_csv(rescored.folder / "nuclei.csv").query("`class`.str.startswith('Tumor')")
    rerun = scored(project, nuclei="all")
    after = qp.objects(project)
    assert rerun.index_percent == rescored.index_percent and "kept 3" in rerun.message
    assert len(after) == len(edited) and named(after, "nested")
    for key in changed["ids"]:
        assert all(after[key][fact] == edited[key][fact] for fact in ("classification", "area"))
    lost = changed["rejected"] | (changed["shrunk"].buffer(19) - changed["shrunk"].buffer(0.1))
    assert not shapely.contains_xy(lost, counted["x"], counted["y"]).any()
    nearest = np.hypot(
        counted["x"] - changed["nucleus"].x, counted["y"] - changed["nucleus"].y
    ).idxmin()
    assert counted.loc[nearest, "class"] == "Tumor: Positive"


def test_rescoring_counts_what_is_on_the_screen(project, result):
    first = scored(project)
    assert ki67qp.rescore(project)[0].index_percent == first.index_percent
    gone = max(result.tumour.geoms, key=lambda part: part.area)
    added = box(0, 0, 1000, 760) - result.tumour.buffer(2)
    qp.edit(
        project, lambda h: [h.removeObject(qp.own(h, "Tumor")[0], True), qp.draw(h, added, "Tumor")]
    )
    done = run("rescore", project)
    nuclei, now = result.nuclei, record(first)
    tumour = nuclei["class"].str.startswith("Tumor") & ~shapely.contains_xy(
        gone, nuclei["x"], nuclei["y"]
    )
    tumour |= shapely.contains_xy(added, nuclei["x"], nuclei["y"])
    assert done.returncode == 0 and now["positive"] + now["negative"] == pytest.approx(
        tumour.sum(), abs=1
    )


def test_rescoring_refuses_what_was_not_measured(project):
    scored(project, method="ptm-net")
    assert not ki67qp.rescore(project)[0].failed
    qp.edit(project, lambda h: qp.draw(h, box(0, 0, 1000, 760), "Tumor"))
    assert "was not measured" in ki67qp.rescore(project)[0].message


def test_a_tma_gets_rows_for_cores_and_patients(save_tiff, field, result, tmp_path):
    x, y = map(round, max(result.tumour.geoms, key=lambda part: part.area).centroid.coords[0])
    field = np.tile(field[y - 95 : y + 95, x - 125 : x + 125], (4, 4, 1))
    project = qp.new_project(tmp_path / "p", save_tiff("tma.tif", field))
    centres = [(250, 200), (750, 200), (250, 570), (750, 570), (500, 380), (500, 60)]
    sizes, patients = [370] * 4 + [110] * 2, ["P1", "P2", "P1", "P3", "P2 ", None]

    def grid(hierarchy):
        cores = qp.J("java.util.ArrayList")()
        for number, (centre, size) in enumerate(zip(centres, sizes, strict=True)):
            core = qp.J("objects.PathObjects").createTMACoreObject(
                *map(float, (*centre, size)), number == 3
            )
            core.setName(f"A-{number + 1}")
            if patients[number]:
                core.setCaseID(patients[number])
            cores.add(core)
        hierarchy.setTMAGrid(qp.J("objects.hierarchy.DefaultTMAGrid").create(cores, 2))

    qp.edit(project, grid)
    for _ in range(2):
        scored(project, least_nuclei=60)
    cores, pooled = (pd.read_csv(project.parent / f"ki67qp/{n}.csv") for n in ("cores", "patients"))
    assert cores["status"].tolist() == ["ok"] * 3 + ["missing"] + ["too few nuclei"] * 2
    assert cores["index_percent"].notna().tolist() == [True] * 3 + [False] * 3
    alone = ki67qp.score(field, mpp=0.5, roi=shapely.Point(centres[0]).buffer(185))
    assert cores.loc[0, "negative"] == pytest.approx(alone.negative, abs=2)
    assert pooled[["patient", "status", "cores"]].to_numpy().tolist() == [
        ["P1", "ok", 2],
        ["P2", "ok", 2],
        ["P3", "missing", 0],
    ]
    positive, negative = cores.loc[[1, 4], ["positive", "negative"]].sum()
    assert pooled.loc[1, "index_percent"] == pytest.approx(
        100 * positive / (positive + negative), abs=1e-3
    )
    found = qp.objects(project)
    assert measured(named(found, "A-1")[1], "positive") == cores.loc[0, "positive"]
    assert named(found, "A-4")[1]["measurements"] == {}
    assert "ki67qp: index_percent" not in named(found, "A-5")[1]["measurements"]


def test_chosen_images_and_the_dry_run(slide, save_tiff, field, tmp_path):
    project = qp.new_project(tmp_path / "p", slide, save_tiff("b.tif", field[:400]))
    files = set(project.parent.rglob("*")), qp.hashes(project.parent)
    done = run("score", project, "--dry-run")
    assert done.returncode == 0 and done.stdout.count("would write") == 2
    assert (set(project.parent.rglob("*")), qp.hashes(project.parent)) == files
    assert "b.tif" in scored(project, images=["b.tif"]).message and not qp.objects(project, 0)
    assert "no image c.tif" in ki67qp.score_many(project, images=["c.tif"])[0].message


def test_qupaths_pixel_size_is_used(project):
    content = json.loads(project.read_bytes())
    for side in ("pixelWidth", "pixelHeight"):
        content["images"][0]["serverBuilder"]["metadata"]["pixelCalibration"][side]["value"] = 0.45
    content["images"][0]["imageName"] = "../=a/b: <i>.tif"
    project.write_text(json.dumps(content))
    outcome = scored(project)
    assert (record(outcome)["mpp"], record(outcome)["mpp_source"]) == (0.45, "QuPath")
    assert outcome.folder.parent == project.parent / "ki67qp"


def test_a_note_on_a_region_keeps_it_and_twin_ids_are_refused(project):
    scored(project)
    qp.edit(project, lambda h: qp.own(h, "Tumor")[0].setDescription("see me"))
    before = len(qp.objects(project))
    assert "kept 1" in scored(project).message and len(qp.objects(project)) == before
    qp.edit(
        project, lambda h: qp.draw(h, box(0, 0, 9, 9)).setID(qp.draw(h, box(9, 9, 20, 20)).getID())
    )
    assert "the same ID" in ki67qp.score_many(project)[0].message


@pytest.mark.parametrize("offset", [0, 150_000])
def test_no_shape_looks_edited_after_a_save(project, result, offset):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(300, 300)), 2)
    frame = box(0, 0, 2 * 10**5, 2 * 10**5)
    blobs = snapped(Heatmap(noise, (offset, offset), 7.31).above(0.03), frame)
    nuclei = result.nuclei.assign(x=result.nuclei["x"] + offset, y=result.nuclei["y"] + offset)
    far = replace(result, nuclei=nuclei, tumour=blobs, roi=shapely.MultiPolygon([frame]))
    [image] = Project(project).images()
    image.write(WriteBack(Review("", image.read(), Choice(nuclei="all")), far, blobs).changes())
    review = Review("", image.read(), Choice())
    assert len(review.untouched_regions) > 100 and review.corrections == 0


def test_a_self_crossing_region_keeps_its_area(project):
    def bow_tie(hierarchy):
        plane = qp.J("regions.ImagePlane").getDefaultPlane()
        roi = qp.J("roi.ROIs").createPolygonROI([0.0, 900, 900, 0], [0.0, 700, 0, 700], plane)
        qp.draw(hierarchy, box(0, 0, 1, 1), "Bed").setROI(roi)

    qp.edit(project, bow_tie)
    scored(project, regions="bed")
    assert named(qp.objects(project), "ki67qp ROI")[1]["area"] == 900 * 700 / 2


def test_rescoring_without_corrections_changes_no_nucleus(shared, save_tiff, tmp_path):
    fields = [np.asarray(Image.open(shared / f"data/mist/ki67-{n}.jpg")) for n in (1, 2, 3, 4)]
    slide = save_tiff("a.tif", np.hstack(fields), mpp=0.4661)
    project = qp.new_project(tmp_path / "p", slide)
    table = scored(project).folder / "nuclei.csv"
    before = table.read_bytes()
    assert not ki67qp.rescore(project)[0].failed and table.read_bytes() == before
