import json

import numpy as np
import pandas as pd
import pytest

from benchmarks.accuracy import FOLDS
from ki67qp.models import load_model


def test_each_bcdata_field_is_held_out_of_one_fold(shared):
    held_out = json.loads((FOLDS / "held_out.json").read_bytes())
    fields = pd.read_csv(shared / "data/manifest.csv").query("set == 'bcdata'")["image"]
    assert sorted(image for images in held_out.values() for image in images) == sorted(fields)


def test_a_few_steps_give_a_model_that_loads(shared, tmp_path):
    entry = pytest.importorskip("onnx_models.training.job", reason="needs the train extra")
    manifest = shared / "data/manifest.csv"
    table = pd.read_csv(manifest).query("set != 'bcss'")
    kept = table.groupby("set")["image"].last().tolist() + table["image"][:1].tolist()
    left_out = [image for image in pd.read_csv(manifest)["image"] if image not in kept]

    loaded = {field.name for field in entry.load_fields(manifest, left_out)}
    assert loaded <= set(kept) and not any(name.startswith("os2") for name in loaded)
    entry.train(manifest, left_out, 3, None, tmp_path / "a.onnx")
    maps = load_model(tmp_path / "a.onnx")(np.zeros((64, 96, 3), np.uint8), np.float32([240] * 3))
    assert maps["centre"].shape == (1, 32, 48)
