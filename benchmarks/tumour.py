"""The tumour call on H&E images of unseen patients, re-stained as Ki-67."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

import ki67qp
from ki67qp.counts import NEGATIVE, POSITIVE
from ki67qp.validation.matching import RADIUS_UM
from onnx_models.training.fields import Field, load_field
from onnx_models.training.regions import MPP
from onnx_models.training.restain import whole
from onnx_models.training.sources import read_manifests

from .measures import auc, dice, filled

STAININGS = 3


def restained(
    shared: Path, name: str, stainings: int
) -> Iterator[tuple[Field, np.ndarray, np.ndarray]]:
    """Each test image of a set in random stainings, with its pixels and its positive nuclei."""
    rows = read_manifests([shared / "data/manifest.csv"]).query("set == @name and not trains")
    for number, row in rows.iterrows():
        field = load_field(row)
        for staining in range(stainings):
            yield field, *whole(np.random.default_rng([number, staining]), field)


def tumour_accuracy(
    shared: Path, name: str, model: Path | None = None, stainings: int = STAININGS
) -> dict[str, float]:
    """Dice of the regions and, where nuclei are marked, how well they are told apart."""
    found, true, tables = [], [], []
    for field, rgb, positive in restained(shared, name, stainings):
        result = ki67qp.score(rgb, mpp=MPP, model=model)
        found.append(filled(result.tumour, rgb.shape[:2]).ravel())
        true.append(field.region.ravel() == 1)
        distance, nearest = KDTree(result.nuclei[["x", "y"]]).query(field.centres + 0.5)
        near = distance < RADIUS_UM / MPP
        marks = {"tumour": field.classes[near, 0] == 1, "brown": positive[near] == 1}
        tables.append(result.nuclei.iloc[nearest[near]].assign(**marks))
    regions, nuclei = np.concatenate(true), pd.concat(tables)
    figures = {
        "Dice": dice(np.concatenate(found), regions),
        "Dice with all as tumour": dice(np.ones_like(regions), regions),
    }
    if not any(field.complete):
        return figures
    counted = (
        nuclei["class"].isin([POSITIVE, NEGATIVE]).groupby([nuclei["tumour"], nuclei["brown"]])
    )
    return figures | {
        "AUC": auc(nuclei["tumour_probability"].to_numpy(), nuclei["tumour"].to_numpy()),
        **{
            f"{'brown' if brown else 'blue'} {'tumour' if tumour else 'other'} counted": share
            for (tumour, brown), share in counted.mean().items()
        },
    }
