"""Models from elsewhere."""

import json
import runpy
from pathlib import Path

import cv2
import numpy as np
import onnx
import pandas as pd
import pytest
import shapely

import ki67qp
from ki67qp.models import load_stage_model

from .stand_ins import darkness_model
from .test_cli import run

DARK_PART = shapely.box(400, 240, 1040, 640)
WSINFER = {
    "spec_version": "1.0",
    "architecture": "resnet34",
    "num_classes": 2,
    "class_names": ["Other", "Tumor"],
    "patch_size_pixels": 50,
    "spacing_um_px": 0.25,
    "transform": [
        {"name": "Resize", "arguments": {"size": 32}},
        {"name": "ToTensor"},
        {"name": "Normalize", "arguments": {"mean": [0.1, 0.2, 0.3], "std": [1, 2, 3]}},
    ],
}


@pytest.fixture
def model(tmp_path):
    return lambda **options: darkness_model(tmp_path / "own.onnx", **options)


@pytest.fixture(scope="module")
def patch():
    """Pale tissue with a dark rectangle, over several blocks."""
    rgb = np.full((900, 1300, 3), (210, 210, 228), np.uint8)
    rgb[:60], rgb[240:640, 400:1040] = 242, (130, 130, 165)
    return rgb


@pytest.fixture(scope="module")
def discs():
    """Blue and brown discs, some of which touch, with their centres and which are brown."""
    rng, rgb = np.random.default_rng(0), np.full((700, 1200, 3), (222, 222, 230), np.uint8)
    grid = np.mgrid[30:1170:48, 70:690:32].reshape(2, -1).T
    centres = np.r_[grid, np.add(grid[::5], [14, 0])] + np.tile(rng.integers(0, 4), 2)
    brown = rng.random(len(centres)) < 0.3
    for centre, is_brown in zip(centres.tolist(), brown, strict=True):
        cv2.circle(rgb, centre, 8, (130, 80, 50) if is_brown else (110, 110, 175), -1)
    rgb[:40] = 242
    return rgb, centres + 0.5, brown


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"layout": "NHWC", "values": "probabilities", "channels": 1},
        {"channels": 1, "batch": 1, "side": 35},
        {"batch": 7, "dtype": "float16", "mpp": 0.3},
        {"layout": "NHWC", "dtype": "uint8", "side": None, "window_px": 16, "mpp": 1},
        {"darks": (0, 0.7, 2), "stride_px": 8},
        {"kind": "map", "side": None},
        {"kind": "map", "side": None, "pool": 8, "mpp": 1, "values": "probabilities"},
        {"kind": "map", "side": 250, "pool": 2, "layout": "NHWC", "channels": 1, "batch": 2},
        {"kind": "map", "side": 128, "halo_px": 0, "mpp": 2},
    ],
    ids=str,
)
def test_every_form_of_tumour_model_finds_the_same_region(model, patch, options):
    tumour = ki67qp.score(patch, mpp=0.5, tumour_model=model(**options)).tumour
    assert tumour.bounds == pytest.approx(DARK_PART.bounds, abs=5)
    assert tumour.area == pytest.approx(DARK_PART.area, rel=0.04)


@pytest.mark.parametrize("method", ["dcis", "ptm-net"])
def test_a_dense_map_serves_the_papers_methods_too(model, patch, method):
    found = ki67qp.score(patch, mpp=0.5, method=method, tumour_model=model(kind="map", side=None))
    assert found.tumour.bounds == pytest.approx(DARK_PART.bounds, abs=8)


def test_a_tumour_model_alone_decides_which_nuclei_count(model, field, result):
    swapped = ki67qp.score(field, mpp=0.5, tumour_model=model(darks=(2,)))
    same = ["x", "y", "positive", "dab_od"]
    pd.testing.assert_frame_equal(swapped.nuclei[same], result.nuclei[same])
    assert swapped.positive + swapped.negative == len(result.nuclei)
    assert swapped.provenance["tumour_model"] == "own.onnx"
    assert ki67qp.score(field, mpp=0.5, tumour_model=model(darks=(0,))).status == "no tumour"


@pytest.mark.parametrize("method", ["default", "dcis"])
@pytest.mark.parametrize(
    "options",
    [{"side": None}, {"side": 200, "layout": "NHWC", "channels": 1, "mpp": 0.25}],
    ids=str,
)
def test_a_detector_finds_each_nucleus_once(model, discs, tmp_path, method, options):
    rgb, centres, brown = discs
    models = {
        "tumour_model": darkness_model(tmp_path / "all.onnx", darks=(2,)),
        "nuclei_model": model(kind="nuclei", **options),
    }
    result = ki67qp.score(rgb, mpp=0.5, method=method, **models)
    assert (result.positive, result.negative) == (brown.sum(), (~brown).sum())
    found = shapely.multipoints(result.nuclei[["x", "y"]])
    assert shapely.hausdorff_distance(found, shapely.multipoints(centres)) < 2.5
    part = ki67qp.score(rgb, mpp=0.5, method=method, roi=shapely.box(0, 0, 300, 300), **models)
    assert part.provenance["dab_threshold"] == result.provenance["dab_threshold"]


def test_a_detector_keeps_the_networks_tumour(model, field, result):
    swapped = ki67qp.score(field, mpp=0.5, nuclei_model=model(kind="nuclei", side=None))
    assert swapped.tumour.equals(result.tumour) and swapped.positive > 10
    assert {"model", "nuclei_model"} <= set(swapped.provenance)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stamp": False}, "does not state its pixel size"),
        ({"mpp": None}, "mpp: Field required"),
        ({"divisor": None}, "divisor: Field required"),
        ({"darks": (np.nan,)}, "NaN"),
        ({"says": {"values": "probabilities"}}, "outside 0 to 1"),
        ({"classes": ["a", "b", "Tumor"]}, "2 channels, but it states 3"),
        ({"side": None}, "does not state window_px"),
        ({"side": (32, 48)}, "a square"),
        ({"side": 5000}, "up to 2048"),
        ({"batch": 10**6}, "batch is fixed"),
        ({"window_px": 64}, "32 px, but it states 64"),
        ({"side": 224, "stride_px": 1}, "stride_px must be"),
        ({"dtype": "uint8", "divisor": 255}, "uint8"),
        ({"darks": (0.6, 0.7, 0.8), "outputs": None}, "names none"),
        ({"darks": (0.6, 0.7)}, "must be odd"),
        ({"says": {"kind": "map"}, "side": 128}, "its output has the shape"),
        ({"kind": "map", "says": {"kind": "windows"}}, "its output has the shape"),
        ({"kind": "map", "side": None, "pool": 3}, "its output has the shape"),
        ({"kind": "map", "side": 64}, "too small for its halo_px"),
        ({"side": None, "window_px": 32, "stride_px": 8, "shared": True}, "for 2 x 2 windows"),
        ({"kind": "nuclei", "classes": ["Background", "Mitosis"]}, "must be among"),
    ],
    ids=str,
)
def test_a_model_that_breaks_the_contract_is_refused(model, options, message):
    with pytest.raises(ki67qp.Ki67Error, match=rf"own\.onnx: .*{message}"):
        load_stage_model(model(**options))


def test_the_command_inspects_and_stamps(model, tmp_path):
    bare, out = model(stamp=False, layout="NHWC"), tmp_path / "stamped.onnx"
    before, seen = bare.read_bytes(), run("model", bare)
    assert seen.returncode == 1 and "['n', 32, 32, 3]" in seen.stdout and "mpp" in seen.stderr
    keys = ["--kind=windows", "--mpp=0.5", "--divisor=255", "--values=logits"]
    keys += ["--classes=other,TUMOUR"]
    assert run("model", bare, *keys).returncode == 2
    assert "keeps the contract" in run("model", bare, "--out", out, *keys).stdout
    spec = load_stage_model(out).spec
    assert (spec.divisor, spec.classes) == (255, ("other", "Tumor")) and bare.read_bytes() == before
    assert "the file exists" in run("model", bare, "--out", out, *keys).stderr


@pytest.mark.parametrize("channels", [1, 2])
def test_probabilities_are_not_stamped_as_logits(model, tmp_path, channels):
    given = model(values="probabilities", channels=channels)
    with pytest.raises(ki67qp.Ki67Error, match="holds no logits"):
        ki67qp.stamp_model(given, tmp_path / "out.onnx", values="logits")
    assert not (tmp_path / "out.onnx").exists()


def test_weights_beside_the_file_are_taken_in(model, tmp_path):
    split = tmp_path / "split/model.onnx"
    split.parent.mkdir()
    onnx.save(onnx.load(model()), split, save_as_external_data=True, size_threshold=0)
    ki67qp.stamp_model(split, tmp_path / "one.onnx", mpp=1)
    assert load_stage_model(tmp_path / "one.onnx").spec.mpp == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_wsinfer_config(model, tmp_path, encoding):
    (config := tmp_path / "config.json").write_text(json.dumps(WSINFER), encoding)
    ki67qp.stamp_model(model(stamp=False), tmp_path / "out.onnx", config)
    stamped = load_stage_model(tmp_path / "out.onnx")
    assert stamped.window_px * stamped.spec.mpp == 50 * 0.25
    image = stamped.prepared(np.full((1, 1, 3), 102, np.uint8), np.float32([200] * 3))
    np.testing.assert_allclose(image.ravel(), [0.3, 0.1, 0.1 / 3], rtol=1e-5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(WSINFER | {"transform": [{"name": "Scale"}]}), "Scale"),
        (json.dumps(WSINFER | {"transform": []}), "lacks ToTensor"),
        (json.dumps(WSINFER | {"spacing_um_px": 0}), "spacing_um_px"),
        ("[" * 100_000, "recursion"),
        ("[]", "not a JSON object"),
    ],
    ids=range(5),
)
def test_a_bad_config_is_named(model, tmp_path, content, message):
    (tmp_path / "config.json").write_text(content)
    with pytest.raises(ki67qp.Ki67Error, match=rf"config\.json: .*{message}"):
        ki67qp.stamp_model(model(stamp=False), tmp_path / "out.onnx", tmp_path / "config.json")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("example", "library"), [("pytorch", "onnxscript"), ("keras", "tf2onnx")])
def test_the_examples_export_models_that_score(example, library, tmp_path, monkeypatch):
    pytest.importorskip(library, reason=f"needs {library}")
    monkeypatch.chdir(tmp_path)
    done = runpy.run_path(str(Path(__file__).parents[1] / f"examples/export_{example}.py"))
    ours, theirs = done["labelled"].tumour, done["result"].tumour
    assert 2 * (ours & theirs).area / (ours.area + theirs.area) > 0.8
