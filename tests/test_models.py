import json

import numpy as np
import onnx
import onnxruntime
import pytest

import ki67qp
from benchmarks.quality import left_out
from ki67qp.models import load_model, shipped
from ki67qp.models.session import PROVIDERS
from onnx_models.training.quantise import quantise
from onnx_models.training.sources import read_manifests

GLASS = np.float32([243, 242, 241])


@pytest.fixture
def altered(tmp_path):
    """Save the shipped model with changed metadata, or with its graph changed by `edit`."""

    def alter(edit=lambda model: None, **changes):
        model = onnx.load(shipped("default"))
        spec = json.loads(model.metadata_props[0].value) | changes
        stated = {key: value for key, value in spec.items() if value is not None}
        onnx.helper.set_model_props(model, {"ki67qp": json.dumps(stated)})
        edit(model)
        onnx.save(model, tmp_path / "other.onnx")
        return tmp_path / "other.onnx"

    return alter


def test_the_stated_halo_covers_what_the_network_sees(field):
    model, core = load_model(), 32
    halo = model.spec.halo_px
    whole = model(field[:640, :640], GLASS)
    window = slice(320 - halo, 320 + core + halo)
    for name, part in model(field[window, window], GLASS).items():
        stride = 640 // whole[name].shape[1]
        here, there = (slice(at // stride, (at + core) // stride) for at in (halo, 320))
        np.testing.assert_allclose(part[:, here, here], whole[name][:, there, there], atol=1e-5)


@pytest.mark.parametrize(
    "change",
    [
        *({key: None} for key in ["mpp", "mean", "std", "classes", "halo_px"]),
        {"mpp": 0},
        {"std": [0, 1, 1]},
        {"classes": ["a", "b", "c"]},
        {"halo_px": -1},
        {"format": 2},
    ],
    ids=str,
)
def test_metadata_is_checked_at_load(altered, change):
    with pytest.raises(ki67qp.Ki67Error, match=rf"other\.onnx: .*{next(iter(change))}"):
        load_model(altered(**change))


def test_the_stated_classes_and_pixel_size_are_used(altered, field, result):
    swapped = ki67qp.score(
        field, mpp=0.5, model=altered(classes=["Stroma", "Immune cells", "Tumor"])
    )
    assert swapped.negative < 0.1 * result.negative
    assert swapped.provenance["model_sha256"] != result.provenance["model_sha256"]
    coarser = ki67qp.score(field, mpp=1, model=altered(mpp=1))
    # The quality checks go by µm, and take some nests of such huge nuclei for folds.
    x, y = result.nuclei[["x", "y"]].to_numpy(int).T
    kept = ~left_out(coarser)[y, x]
    assert kept.sum() > 200 and len(coarser.nuclei) == pytest.approx(kept.sum(), rel=0.02)


def test_a_model_that_states_no_dab_share_makes_its_own_call(altered, field):
    plain = altered(dab_share=None, dab_threshold=None, features=None)
    result = ki67qp.score(field, mpp=0.5, model=plain)
    assert result.nuclei["positive"].equals(result.nuclei["positive_probability"] > 0.5)
    assert result.positive > 10 and result.provenance["dab_threshold"] is None


def test_nan_output_is_refused(altered):
    def spoil(model):
        head = next(w for w in model.graph.initializer if w.name.endswith("head.bias"))
        head.raw_data = np.full(head.dims, np.nan, np.float32).tobytes()

    with pytest.raises(ki67qp.Ki67Error, match="NaN"):
        load_model(altered(spoil))


def test_a_missing_output_is_refused(altered):
    with pytest.raises(ki67qp.Ki67Error, match="does not run"):
        load_model(altered(lambda model: model.graph.output.pop()))


def test_files_that_are_not_models(tmp_path):
    with pytest.raises(ki67qp.Ki67Error, match="No such file"):
        load_model(tmp_path / "a.onnx")
    (tmp_path / "a.onnx").write_text("weights")
    with pytest.raises(ki67qp.Ki67Error, match="not a usable ONNX"):
        load_model(tmp_path / "a.onnx")


@pytest.mark.parametrize("method", ["default", "ptm-net", "dcis"])
@pytest.mark.parametrize("device", ["cuda", "directml", "coreml", "tpu"])
def test_a_missing_device_is_an_error(field, method, device):
    if PROVIDERS.get(device, [""])[0] in onnxruntime.get_available_providers():
        pytest.skip(f"this onnxruntime has {device}")
    with pytest.raises(ki67qp.Ki67Error, match=device):
        ki67qp.score(field, mpp=0.5, method=method, device=device)


def test_the_8_bit_network_is_that_of_the_floats(shared, tmp_path, field):
    rows = read_manifests([shared / "data/manifest.csv"]).query("set == 'mist'")[::6]
    quantise(rows, shipped("default"), tmp_path / "8.onnx")
    rgb, glass = field[:752, :992], np.float32([243, 242, 241])
    floats = load_model(shipped("default"))(rgb, glass)
    for model in (load_model(), load_model(tmp_path / "8.onnx")):
        for name, values in model(rgb, glass).items():
            assert np.abs(values - floats[name]).mean() < 0.015
