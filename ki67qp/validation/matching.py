"""Match found nuclei to marked ones, one to one."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree

from ..annotations.classes import IS_POSITIVE, class_parts
from ..counts import IMMUNE, NEGATIVE, POSITIVE, STROMA, TUMOUR
from ..errors import RegionError

Places = NDArray[np.float64]

RADIUS_UM = 6
# Each class that is compared, and the names that belong to it.
CLASSES = {
    "positive": (POSITIVE,),
    "negative": (NEGATIVE,),
    "tumour": (POSITIVE, NEGATIVE, TUMOUR),
    "immune": (IMMUNE,),
    "stroma": (STROMA,),
}
_BASES = {"tumor": TUMOUR, "stroma": STROMA, "immune cells": IMMUNE, "lymphocyte": IMMUNE}
MOST_NEIGHBOURS = 50


class Matches(NamedTuple):
    """The places of the marks that were matched, of the extra nuclei, and of the missed marks."""

    matched: Places
    extra: Places
    missed: Places


def nucleus_class(name: str) -> str | None:
    """ki67qp's name for the class of a mark.

    >>> [nucleus_class(name) for name in ("positive", "Tumour: 2+", "Stroma: Positive", "Type 1")]
    ['Tumor: Positive', 'Tumor: Positive', 'Stroma', None]
    """
    parts = class_parts(name)
    if parts[-1] in IS_POSITIVE and parts[:-1] in ([], ["tumor"]):
        return POSITIVE if IS_POSITIVE[parts[-1]] else NEGATIVE
    return _BASES.get(parts[0])


def as_nuclei(points: pd.DataFrame) -> pd.DataFrame:
    """Those with a class of nucleus, under ki67qp's names."""
    names = points["class"].map({name: nucleus_class(name) for name in points["class"].unique()})
    return points.assign(**{"class": names})[names.notna()]


def match(found: Places, true: Places, radius: float) -> Matches:
    """The most one-to-one pairs that are within `radius`, of (N, 2) points.

    >>> len(match(np.array([[0, 0], [1, 0], [2, 0]]), np.array([[1, 0], [-1, 0]]), 1).matched)
    2
    """
    # Neighbours that are also near in memory make both steps several times faster.
    found, true = (p[np.lexsort((p[:, 0], p[:, 1] // (8 * radius)))] for p in (found, true))
    trees = [KDTree(points, balanced_tree=False, compact_nodes=False) for points in (found, true)]
    sample = found[:: 1 + len(found) // 1000]
    if trees[1].query_ball_point(sample, radius, return_length=True).sum() > (
        MOST_NEIGHBOURS * len(sample)
    ):
        cause = f"over {MOST_NEIGHBOURS} marks lie within the radius of a typical nucleus"
        raise RegionError("nuclei", cause, "Check the radius, the pixel size and the marks' scale")
    near = trees[0].sparse_distance_matrix(trees[1], radius, output_type="ndarray")
    graph = csr_array((np.ones(len(near), bool), (near["i"], near["j"])), (len(found), len(true)))
    partner = maximum_bipartite_matching(graph, "column")
    hit = np.zeros(len(true), bool)
    hit[partner[partner >= 0]] = True
    return Matches(true[hit], found[partner < 0], true[~hit])


def marked_classes(marks: pd.DataFrame) -> list[str]:
    """Those that the marks cover. Negative marks cover the positives too."""
    present = set(marks["class"].unique())
    others = [name for name in ("immune", "stroma") if present & set(CLASSES[name])]
    if TUMOUR in present:  # some marks do not say whether they are stained
        return ["tumour", *others]
    if NEGATIVE in present:
        return ["positive", "negative", *others]
    return ["positive"] * (POSITIVE in present) + others


def match_classes(
    found: pd.DataFrame, true: pd.DataFrame, radius: float, compared: list[str]
) -> dict[str, Matches]:
    def places(table: pd.DataFrame, name: str) -> Places:
        return table.loc[table["class"].isin(CLASSES[name]), ["x", "y"]].to_numpy(float)

    return {name: match(places(found, name), places(true, name), radius) for name in compared}
