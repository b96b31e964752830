"""The index and the nuclei on the labelled Ki-67 sets, by models that never saw each field."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import ki67qp
from ki67qp.counts import NEGATIVE, POSITIVE

from .measures import accuracy, read_points

FOLDS = Path(__file__).parent / "folds"


def index_accuracy(shared: Path, folds: Path = FOLDS) -> pd.DataFrame:
    """A row of figures for each set and each way of finding the nuclei."""
    data = shared / "data"
    manifest = pd.read_csv(data / "manifest.csv")
    held_out = json.loads((folds / "held_out.json").read_text())

    @cache
    def scored(kind: str, image: str, mpp: float) -> pd.DataFrame:
        [model] = (name for name, unseen in held_out.items() if kind in name and image in unseen)
        return ki67qp.score(data / image, mpp=mpp, model=folds / model).nuclei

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
