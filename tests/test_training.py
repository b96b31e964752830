import json

import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image

import ki67qp
from benchmarks.annotations import write_annotations
from benchmarks.index import FOLDS
from ki67qp.models import load_model
from onnx_models.training.crops import batches
from onnx_models.training.fields import load_field
from onnx_models.training.sources import read_manifests


@pytest.fixture
def own(tmp_path, field, result):
    """A user's manifest, with one image marked, one masked and one without labels."""
    Image.fromarray(field[:400, :400]).save(tmp_path / "a.png")
    nuclei = result.nuclei.query("x < 400 and y < 400")
    names = {"Tumor: Positive": "Positive", "Tumor: Negative": "negative "}
    marks = nuclei.assign(**{"class": nuclei["class"].astype(str).map(names)}).dropna()
    marks.to_csv(tmp_path / "a.csv")
    Image.fromarray(np.tri(400, dtype=np.uint8) * 255).save(tmp_path / "mask.png")
    lines = [
        "set,image,labels,mpp",
        *(f"lab,a.png,{name},0.5" for name in ("a.csv", "mask.png", "")),
    ]
    (tmp_path / "manifest.csv").write_text("\n".join(lines))
    return tmp_path / "manifest.csv"


def test_each_ki67_field_is_held_out(shared):
    held_out = json.loads((FOLDS / "held_out.json").read_bytes())
    images = pd.read_csv(shared / "data/manifest.csv").groupby("set")["image"].agg(sorted)
    folds = [image for name in held_out if "fold" in name for image in held_out[name]]
    assert sorted(folds) == sorted(held_out["without-bcdata.onnx"]) == images["bcdata"]
    assert sorted(held_out["without-shidc.onnx"]) == images["shidc"]


def test_no_measuring_image_or_patient_is_trained_on(shared):
    rows = read_manifests([shared / "data/manifest.csv"])
    trained, unseen = rows[rows["trains"]], rows[~rows["trains"]]
    assert unseen["set"].value_counts().to_dict() == {"brca-m2c": 30, "bcss": 3, "os2": 2}
    assert not set(trained["patient"].dropna()) & set(unseen["patient"].dropna())


def test_a_users_labels_reach_the_crops(own, result):
    marked, masked, bare = (load_field(row) for _, row in read_manifests([own]).iterrows())
    assert marked.classes[:, 0].all() and 0 < np.nansum(marked.positive) < len(marked.centres)
    assert masked.region[300, 100] == 1 and masked.region[100, 300] == 0
    assert np.isnan(bare.region).all() and bare.classes.all()
    batch = next(batches([marked], 8, 96, seed=0))
    grey = batch["rgb"][:, ::2, ::2].mean(axis=3)
    assert grey[batch["centre"] > 0.8].mean() < grey[~batch["marked"]].mean() - 10


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "x,y,class\n1,2,mitosis", "a.csv: the classes .*mitosis"),
        ("a.csv", "x,y,class\n1,900,positive", "a.csv: a point lies outside"),
        ("a.csv", "My marks,,\nx,y,class\n1,2,positive", "a.csv: its first line lacks"),
        ("manifest.csv", "set,image,labels\nlab,a.png,", "manifest.csv: .*mpp"),
        ("manifest.csv", "set,image,labels,mpp\nlab,a.png,,40x", "manifest.csv: .*40x"),
    ],
)
def test_bad_training_files_are_named(own, name, content, message):
    (own.parent / name).write_text(content)
    with pytest.raises(ValueError, match=message):
        load_field(read_manifests([own]).iloc[0])


def test_regions_from_qupath_are_labels(own):
    classed = [("Tumor", shapely.box(0, 0, 100, 100)), ("Stroma", shapely.box(200, 0, 300, 100))]
    write_annotations(own.parent / "a.geojson", classed)
    own.write_text("Set;Image;Labels;MPP\n;;;\nlab;a.png;a.geojson;0.25")
    region = load_field(read_manifests([own]).iloc[0]).region
    np.testing.assert_array_equal(region[25, [25, 75, 125]], [1, np.nan, 0])


def test_a_short_run_gives_a_model_that_scores(own, field, tmp_path):
    entry = pytest.importorskip("onnx_models.training.__main__", reason="needs the train extra")
    rows = read_manifests([own])
    entry.train(rows, tmp_path / "out", folds=False, jobs=1, length=0.01)
    model = tmp_path / "out/default.onnx"
    assert 0.05 <= load_model(model).spec.dab_share <= 0.3
    assert len(ki67qp.score(field, mpp=0.5, model=model).nuclei) > 100
    with pytest.raises(ValueError, match="other images"):
        entry.train(rows[:2], tmp_path / "out", folds=False, jobs=1, length=0.01)


def test_a_dense_densenet_gives_a_window_what_the_plain_one_does():
    papers = pytest.importorskip(
        "onnx_models.training.papers.densenet", reason="needs the train extra"
    )
    import torch

    for side in (48, 96, 192):
        torch.manual_seed(0)
        plain, dense = papers.DenseNet(side).pretrained().eval(), papers.DenseNet(side, 16).eval()
        dense.load_state_dict(plain.state_dict())
        window = torch.randn(2, 3, side // 2, side // 2)
        with torch.no_grad():
            pooled = plain.features[papers.FROZEN :](plain.early(window)).mean((2, 3), keepdim=True)
            torch.testing.assert_close(
                dense(window)["windows"], plain.head(pooled), atol=1e-4, rtol=0
            )
    assert sum(p.numel() for p in plain.features.parameters()) == 6_953_856  # DenseNet121's


def test_a_short_run_gives_the_papers_models(own, field, tmp_path):
    """Each export is compared with its trained network, and raises if they differ."""
    entry = pytest.importorskip("onnx_models.training.__main__", reason="needs the train extra")
    rows, out = read_manifests([own]).assign(patient=list("abc")), tmp_path / "out"
    entry.train(rows, out, False, 1, 0.003, ["dcis-48", "ptm-net", "vgg16"])
    for method, name in [("dcis", "dcis-48"), ("ptm-net", "ptm-net"), ("ptm-net", "vgg16")]:
        result = ki67qp.score(
            field[200:400, 200:400], mpp=0.5, method=method, tumour_model=out / f"{name}.onnx"
        )
        assert result.provenance["model"] == f"{name}.onnx" and result.tumour_map.values.size > 30
