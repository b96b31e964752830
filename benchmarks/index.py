"""The index and the nuclei on the labelled Ki-67 sets, by models that never saw each field."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import ki67qp
from ki67qp.counts import NEGATIVE, POSITIVE, Count
from onnx_models.training.quantise import eight_bit_path

from .measures import LEAST_LABELS, accuracy, read_points

FOLDS = Path(__file__).parent / "folds"


def index_accuracy(shared: Path, folds: Path = FOLDS) -> pd.DataFrame:
    """A row of figures for each set and each way of finding the nuclei."""
    data = shared / "data"
    manifest = pd.read_csv(data / "manifest.csv")
    held_out = json.loads((folds / "held_out.json").read_text())

    @cache
    def scored(kind: str, image: str, mpp: float) -> pd.DataFrame:
        [model] = (name for name, unseen in held_out.items() if kind in name and image in unseen)
        path = eight_bit_path(folds / model)
        return ki67qp.score(data / image, mpp=mpp, model=path).nuclei

    def every_nucleus(field: pd.Series) -> pd.DataFrame:
        nuclei = scored("without", field.image, field.mpp)
        return nuclei.assign(**{"class": np.where(nuclei["positive"], POSITIVE, NEGATIVE)})

    ways = {
        "set left out": lambda f: scored("without", f.image, f.mpp),
        "set left out, every nucleus counted": every_nucleus,
        "QuPath 0.6.0": lambda f: read_points(shared / "baselines/qupath-0.6.0" / f.labels),
    }
    # Nearly all of `shidc` is one patient, so it cannot be cross-validated.
    sets = {
        "bcdata": {"cross-validated": lambda f: scored("fold", f.image, f.mpp)} | ways,
        "shidc": ways,
    }
    rows = {
        (name, way): accuracy(
            (find(f), read_points(data / f.labels), f.mpp)
            for f in manifest[manifest["set"] == name].itertuples()
        )
        for name, finders in sets.items()
        for way, find in finders.items()
    }
    return pd.DataFrame(rows).T


def eight_bits(shared: Path, folds: Path = FOLDS) -> pd.DataFrame:
    """The MAE on `bcdata` in floats and in 8 bits, for each way to turn and mirror its fields.

    One nucleus is nearly a point in these small fields, so a single figure is noisy.
    """
    manifest = pd.read_csv(shared / "data/manifest.csv").query("set == 'bcdata'")
    held_out, errors = json.loads((folds / "held_out.json").read_text()), []
    for model, unseen in held_out.items():
        for field in manifest[manifest["image"].isin(unseen)].itertuples():
            rgb = np.asarray(Image.open(shared / "data" / field.image).convert("RGB"))
            if (true := Count.of(read_points(shared / "data" / field.labels))).total < LEAST_LABELS:
                continue
            for bits, path in {
                "floats": folds / model,
                "8 bits": eight_bit_path(folds / model),
            }.items():
                for turn in range(8):
                    turned = np.rot90(rgb if turn < 4 else rgb[::-1], turn)
                    index = ki67qp.score(turned, mpp=field.mpp, model=path).index_percent
                    way = "cross-validated" if "fold" in model else "set left out"
                    errors.append((way, bits, turn, abs(index - true.percent)))
    table = pd.DataFrame(errors, columns=["way", "bits", "turn", "error"])
    table = table.pivot_table("error", ["way", "bits"], "turn")
    return table.assign(mean=table.mean(axis=1))
