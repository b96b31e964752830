"""The measures of accuracy."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import cdist
from scipy.stats import mannwhitneyu

from ki67qp.results import NEGATIVE, POSITIVE, Count

MATCH_UM = 6
LEAST_LABELS = 50


def read_points(path: Path) -> pd.DataFrame:
    """Read labels or QuPath's detections, with ki67qp's class names."""
    points = pd.read_csv(path)
    names = points["class"].str.lower().map({"positive": POSITIVE, "negative": NEGATIVE})
    return points.assign(**{"class": names})


def count_matches(found: np.ndarray, true: np.ndarray, radius: float) -> int:
    """The most one-to-one pairs of points that are within `radius`."""
    return int((maximum_bipartite_matching(csr_array(cdist(found, true) <= radius)) >= 0).sum())


def accuracy(fields: Iterable[tuple[pd.DataFrame, pd.DataFrame, float]]) -> dict[str, float]:
    """Measure (found, true, mpp) fields. Those that get no index are counted apart."""
    differences, tallies = [], {POSITIVE: np.zeros(2), NEGATIVE: np.zeros(2)}
    for found, true, mpp in fields:
        if Count.of(true).total >= LEAST_LABELS:
            index = Count.of(found).index_percent
            differences.append(np.nan if index is None else index - Count.of(true).index_percent)
        for name, tally in tallies.items():
            a, b = (
                table.loc[table["class"] == name, ["x", "y"]].to_numpy() for table in (found, true)
            )
            tally += 2 * count_matches(a, b, MATCH_UM / mpp), len(a) + len(b)
    positive, negative = (matched / total for matched, total in tallies.values())
    errors = pd.Series(differences)
    return {
        "fields": len(errors),
        "no index": errors.isna().sum(),
        "MAE": errors.abs().mean(),
        "bias": errors.mean(),
        "worst": errors.abs().max(),
        "F1": (positive + negative) / 2,
        "F1 positive": positive,
        "F1 negative": negative,
    }


def auc(scores: np.ndarray, truth: np.ndarray) -> float:
    """The chance that a true case scores higher than a false one."""
    return mannwhitneyu(scores[truth], scores[~truth]).statistic / truth.sum() / (~truth).sum()


def filled(shape: shapely.Geometry, size: tuple[int, ...]) -> np.ndarray:
    """Which pixels of an image of `size` have their centre in `shape`."""
    y, x = np.indices(size) + 0.5
    shapely.prepare(shape)
    return shapely.contains_xy(shape, x, y)


def dice(found: np.ndarray, true: np.ndarray) -> float:
    return 2 * (found & true).sum() / (found.sum() + true.sum())


def rates(found: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """Of all calls, of the positive and the negative calls, and of the true and the false cases."""
    right = found == true
    among = {"accuracy": ..., "PPV": found, "NPV": ~found, "TPR": true, "TNR": ~true}
    return {name: pd.Series(right[cases]).mean() for name, cases in among.items()}
