"""The measures of accuracy, by the code of `ki67qp evaluate`."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from scipy.stats import mannwhitneyu

import ki67qp
from ki67qp import geometry
from ki67qp.counts import NEGATIVE, POSITIVE, Count
from ki67qp.validation.case import Case
from ki67qp.validation.matching import RADIUS_UM, as_nuclei, match_classes
from ki67qp.validation.shares import region_shares
from ki67qp.validation.summary import Design, Validation

LEAST_LABELS = 50


def read_points(path: Path) -> pd.DataFrame:
    """The tumour nuclei among labels or QuPath's detections."""
    points = as_nuclei(ki67qp.read_annotations(path).points())
    return points[points["class"].isin([POSITIVE, NEGATIVE])]


def accuracy(fields: Iterable[tuple[pd.DataFrame, pd.DataFrame, float]]) -> dict[str, float]:
    """Measure (found, true, mpp) fields. Those that get no index are counted apart."""
    cases = []
    for found, true, mpp in fields:
        matches = match_classes(found, true, RADIUS_UM / mpp, ["positive", "negative"])
        cases.append(case := Case("field", matches=matches))
        if Count.of(true).total >= LEAST_LABELS:
            case.found_percent = Count.of(found).index_percent
            case.manual_percent = Count.of(true).index_percent
    figures = Validation(cases, Design(cutoffs=(), radius_um=RADIUS_UM, score=None, by=()))
    return {
        "fields": figures["cases"] + figures["no_index"],
        "no index": figures["no_index"],
        "MAE": figures.get("mae", np.nan),
        "RMSE": figures.get("rmse", np.nan),
        "bias": figures.get("bias", np.nan),
        "worst": figures.cases["absolute_error"].max(),
        "F1": figures["f1"],
        "F1 positive": figures["f1_positive"],
        "F1 negative": figures["f1_negative"],
    }


def auc(scores: np.ndarray, truth: np.ndarray) -> float:
    """The chance that a true case scores higher than a false one."""
    return mannwhitneyu(scores[truth], scores[~truth]).statistic / truth.sum() / (~truth).sum()


def filled(shape: shapely.Geometry, size: tuple[int, ...]) -> np.ndarray:
    return geometry.filled(shape, geometry.Box(0, 0, size[1], size[0]), 1)


def rates(found: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """Of two masks, or of the calls and the truth of windows."""
    tp, fp, fn, tn = (
        (found & true).sum(),
        (found & ~true).sum(),
        (~found & true).sum(),
        (~found & ~true).sum(),
    )
    shares = region_shares(tp, fp, fn, tn)
    named = {name.upper(): shares[name] for name in ("ppv", "npv", "tpr", "tnr")}
    return {"Dice": shares["dice"], "accuracy": (found == true).mean(), **named}


def dice(found: np.ndarray, true: np.ndarray) -> float:
    return rates(found, true)["Dice"]
