import json
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from onnx import numpy_helper
from PIL import Image
from typer.testing import CliRunner

import ki67qp
from benchmarks.annotations import write_annotations
from ki67qp.adaptation import graph, run
from ki67qp.adaptation.fitting import fit_threshold, fit_tumour
from ki67qp.adaptation.marks import read_marks
from ki67qp.cli import app
from ki67qp.geometry import Box
from ki67qp.models import load_model, model_from, shipped

FRAME = Box(0, 0, 1000, 760)


@pytest.fixture(scope="module")
def image(field, tmp_path_factory):
    path = tmp_path_factory.mktemp("lab") / "a lab's ş.png"
    Image.fromarray(field).save(path, compress_level=1)
    return path


@pytest.fixture(scope="module")
def regions(result):
    """Squares that lie well inside or well outside the tumour."""
    inner, outer = result.tumour.buffer(-12), result.tumour.buffer(12)
    squares = [shapely.box(*tile) for tile in FRAME.tiles(64)]
    tumour = [("Tumor", square) for square in squares if inner.contains(square)]
    return tumour[::2] + [("Stroma", s) for s in squares if not outer.intersects(s)]


@pytest.fixture(scope="module")
def blind(tmp_path_factory):
    """The shipped model, made to miss tumour as it might in another lab's staining."""
    model = onnx.load(shipped("default"))
    head = next(w for w in model.graph.initializer if w.name.endswith("head.bias"))
    bias = numpy_helper.to_array(head).copy()
    bias[[4, 11]] -= 13
    head.raw_data = bias.tobytes()
    path = tmp_path_factory.mktemp("model") / "blind.onnx"
    onnx.save(model, path)
    return path


def points_above(result, threshold):
    nuclei = result.nuclei
    groups = nuclei.groupby(np.where(nuclei["dab_od"] > threshold, "Positive", "Negative"))
    return [(name, shapely.multipoints(group[["x", "y"]])) for name, group in groups]


def adapt(image, classed, folder, **options):
    marks = write_annotations(folder / "marks.geojson", classed)
    return ki67qp.adapt([(image, marks)], folder / "lab.onnx", mpp=0.5, **options)


def test_missed_tumour_is_recovered(image, field, result, regions, blind, tmp_path):
    done = adapt(image, regions, tmp_path, model=blind)
    assert done.tumour.before_percent > 40 and done.tumour.after_percent < 5
    assert done.positivity is None and "adopted" in str(done)
    assert ki67qp.score(field, mpp=0.5, model=blind).negative < 0.2 * result.negative
    after = ki67qp.score(field, mpp=0.5, model=done.path)
    assert after.negative == pytest.approx(result.negative, rel=0.15)
    assert after.index_percent == pytest.approx(result.index_percent, abs=2)
    onnx.checker.check_model(done.path, full_check=True)
    tiled = ki67qp.score(field, mpp=0.5, model=done.path, tile_px=200)
    pd.testing.assert_frame_equal(tiled.nuclei, after.nuclei, check_exact=True)


def test_it_declines_without_a_gain(image, result, regions, tmp_path):
    points = points_above(result, result.provenance["dab_threshold"])
    marks = write_annotations(tmp_path / "marks.geojson", regions + points)
    arguments = ["adapt", image, marks, "--mpp", "0.5", "--out", tmp_path / "lab.onnx"]
    ran = CliRunner().invoke(app, list(map(str, arguments)))
    assert ran.exit_code == 3 and ran.stdout.count("no clear gain") == 2
    assert list(tmp_path.iterdir()) == [marks]


def test_points_set_the_threshold(image, field, result, tmp_path):
    strong = result.nuclei.query("positive")["dab_od"].median()
    done = adapt(image, [*points_above(result, strong), ("Fat", shapely.box(0, 0, 9, 9))], tmp_path)
    assert done.dab_threshold == pytest.approx(strong, abs=0.03) and done.unused == {"Fat": 1}
    after = ki67qp.score(field, mpp=0.5, model=done.path)
    assert after.nuclei["positive"].equals(after.nuclei["dab_od"] > done.dab_threshold)
    assert after.provenance["dab_threshold_source"] == "model" and after.tumour == result.tumour


def test_the_command_needs_no_torch(image, regions, blind, tmp_path):
    marks = write_annotations(tmp_path / "marks.geojson", regions)
    code = "import sys; sys.modules['torch'] = None; from ki67qp.cli import app; app()"
    arguments = [image, marks, "--mpp", "0.5", "--model", blind, "--out", tmp_path / "new/a.onnx"]
    subprocess.run([sys.executable, "-c", code, "adapt", *arguments], check=True)
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["a.onnx"]


def test_the_graph_applies_the_fitted_correction_twice_over(field, tmp_path):
    model, glass = graph.with_features(load_model()), np.float32([242] * 3)
    maps = model(field[:256, :256], glass)
    grown = [maps[n].repeat(k := 64 // maps[n].shape[1], 1).repeat(k, 2) for n in model.extra]
    correction = np.random.default_rng(0).normal(0, 0.05, sum(map(len, grown)) + 1)
    odds = np.exp(np.tensordot(correction[:-1], np.vstack(grown), 1) + correction[-1])
    for times in (1, 2):
        (path := tmp_path / f"{times}.onnx").write_bytes(graph.corrected(model, correction, None))
        model = graph.with_features(model_from(path, path.read_bytes()))
        for name in ("tumour", "classes"):
            p, found = maps[name][0], model(field[:256, :256], glass)[name][0]
            np.testing.assert_allclose(
                found, p * odds**times / (p * odds**times + 1 - p), atol=2e-3
            )


def test_a_correction_that_only_memorises_its_regions_is_declined():
    region = np.repeat(np.arange(8), 30)
    nuclei = pd.DataFrame({"region": region, "tumour": region % 2 == 0, "probability": 0.4})
    trial, _ = fit_tumour(nuclei, np.eye(8, dtype=np.float32)[region])
    assert not trial.adopted and trial.after_percent >= 50


@given(st.floats(0.1, 1.5), st.integers(0, 9))
def test_the_fitted_threshold_separates_separable_marks(edge, seed):
    dab = edge + np.random.default_rng(seed).uniform(0.02, 0.08, 40) * np.tile([-1, 1], 20)
    nuclei = pd.DataFrame({"dab_od": dab, "positive": dab > edge, "called": False})
    trial, threshold = fit_threshold(nuclei)
    assert ((dab > threshold) == (dab > edge)).all() and trial.adopted


def test_inner_and_ignored_regions_are_cut_out(tmp_path):
    classed = [
        ("immune CELLS", shapely.box(10, 10, 20, 20)),
        ("Tumour", shapely.box(0, 0, 100, 100)),
        ("Ignore*", shapely.box(90, 0, 900, 700)),
        ("Tumor: Positive", shapely.Point(5, 6)),
        ("Positive", shapely.box(0, 0, 5, 5)),
    ]
    marks = read_marks(write_annotations(tmp_path / "a.json", classed), FRAME)
    assert [r.area for r in marks.regions] == [100, 8900] and marks.tumour == [False, True]
    assert marks.points.tolist() == [[5, 6]] and marks.unused == ["Positive"]


def test_large_regions_are_sampled(image, regions, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "MOST_BLOCKS", 7)
    totals = {}
    adapt(image, regions, tmp_path, progress=lambda step, _, total: totals.update({step: total}))
    assert totals["Reading the marks"] == 7


@pytest.mark.parametrize(
    ("classed", "message"),
    [
        ([], "no annotation has a class"),
        ([("Tumor", shapely.box(0, 0, 900, 700))], "too few marks"),
        ([("Stroma", shapely.box(0, 0, 1, 1)), ("Negative", shapely.Point(1, 1))], "too few"),
        ([("Tumor", shapely.box(2000, 0, 2100, 99))], "outside the image"),
        ([("Positive", shapely.Point(5, 5000))], "outside the image"),
    ],
)
def test_unusable_marks_are_refused(image, tmp_path, classed, message):
    with pytest.raises(ki67qp.Ki67Error, match=rf"marks\.geojson: .*{message}"):
        adapt(image, classed, tmp_path)
    assert not (tmp_path / "lab.onnx").exists()


def test_no_file_is_replaced(image, regions, blind, tmp_path):
    (tmp_path / "lab.onnx").write_text("mine")
    with pytest.raises(ki67qp.Ki67Error, match="exists"):
        adapt(image, regions, tmp_path, model=blind)
    assert (tmp_path / "lab.onnx").read_text() == "mine"


def test_an_image_given_twice_cannot_leak_into_its_own_check(image, tmp_path):
    with pytest.raises(ki67qp.Ki67Error, match="twice"):
        ki67qp.adapt([(image, "a.json"), (image, "b.json")], tmp_path / "a.onnx")


def test_a_model_without_features_still_adapts(image, regions, blind, tmp_path):
    model = onnx.load(blind)
    spec = json.loads(model.metadata_props[0].value) | {"features": []}
    onnx.helper.set_model_props(model, {"ki67qp": json.dumps(spec)})
    onnx.save(model, tmp_path / "plain.onnx")
    assert adapt(image, regions, tmp_path, model=tmp_path / "plain.onnx").tumour.adopted
