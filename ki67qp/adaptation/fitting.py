"""Fit the corrections, and measure each on marks that it was not fitted to."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit

from ..models import MOST_DAB

FOLDS = 5
LEAST_REGIONS, LEAST_NUCLEI_IN_REGION = 2, 5
FULL_REGION = 100
LEAST_POINTS = 10
LEAST_GAIN_POINTS = 1.0
# Holds the correction near zero, so that a few regions do not undo what the model knows.
RIDGE = 0.5
# The constant cannot memorise a region, so it may move this many times as far as a weight.
LOOSE = 30
# A Tumor region also holds stromal and immune cells, so its least tumour-like are not used.
STRAY_SHARE = 0.2
# Of all the unmarked rows together, against all the marked ones.
UNMARKED_WEIGHT = 1.0


@dataclass(frozen=True)
class Trial:
    """How many held-out nuclei were called wrongly without and with a correction, in percent."""

    before_percent: float
    after_percent: float
    held_out: int  # regions or points; each was held out once
    adopted: bool

    @classmethod
    def of(cls, before: pd.Series, after: pd.Series, weights: NDArray[np.float64]) -> "Trial":
        """A gain must also exceed its standard error, or chance would often pass for one."""
        gains = 100 * (before.astype(float) - after.astype(float)).to_numpy()
        gain = weights @ gains
        error = np.linalg.norm(weights * (gains - gain))
        adopted = bool(gain >= LEAST_GAIN_POINTS and gain > error)
        return cls(float(100 * weights @ before), float(100 * weights @ after), len(gains), adopted)


def _folds(kinds: pd.Series) -> NDArray[np.intp]:
    """Deal rows to folds so that each fold leaves some of both kinds to fit on."""
    return np.argsort(np.argsort(kinds.to_numpy(), kind="stable")) % FOLDS


def _balanced(regions: pd.DataFrame) -> NDArray[np.float64]:
    """Tumour and the rest weigh the same. A region weighs by its nuclei, up to a point."""
    sizes = regions["size"].clip(upper=FULL_REGION)
    shares = sizes / sizes.groupby(regions["first"]).transform("sum")
    return np.asarray(shares / shares.sum())


def fit_tumour(
    nuclei: pd.DataFrame, features: NDArray[np.float32]
) -> tuple[Trial, NDArray[np.float64]] | None:
    """Fit a linear correction to the logit of tumour; None with too few regions.

    Whole regions are held out. Rows of the `region` -1 are unmarked, and should keep their
    probability; with them, marks of one kind are enough. Returns the weight of each feature, and
    last the constant.
    """
    unmarked = (nuclei["region"] < 0).to_numpy()
    by_region = nuclei.groupby("region")["probability"]
    stray = nuclei["tumour"] & (by_region.rank(method="first", pct=True) <= STRAY_SHARE)
    large = by_region.transform("size") >= LEAST_NUCLEI_IN_REGION
    marked = (~stray & large).to_numpy() & ~unmarked
    regions = nuclei[marked].groupby("region")["tumour"].agg(["first", "size"])
    kinds = regions["first"]
    if (len(kinds) if unmarked.any() else min(kinds.sum(), (~kinds).sum())) < LEAST_REGIONS:
        return None
    nuclei, features = nuclei[marked | unmarked], features[marked | unmarked]
    region, probability = kinds.index.get_indexer(nuclei["region"]), nuclei["probability"]
    marked, truth = region >= 0, np.where(region >= 0, nuclei["tumour"], probability)
    offset = logit(probability.to_numpy(float).clip(1e-6, 1 - 1e-6))
    mean, spread = features.mean(axis=0), features.std(axis=0)
    spread += 0.3 * spread.sum() / max(1, len(spread)) + 1e-6  # so a silent feature stays small
    design = np.c_[(features - mean) / spread, np.full(len(features), LOOSE)]

    def fitted(chosen: NDArray[np.bool_]) -> NDArray[np.float64]:
        shares = np.zeros(len(kinds))
        shares[chosen] = _balanced(regions[chosen])
        kept = UNMARKED_WEIGHT / max(1, (~marked).sum())
        weights = np.where(marked, (shares / regions["size"].to_numpy())[region], kept)

        def loss(change: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            score = offset + design @ change
            value = weights @ (np.logaddexp(0, score) - truth * score) + RIDGE / 2 * change @ change
            return value, (weights * (expit(score) - truth)) @ design + RIDGE * change

        return minimize(loss, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B").x

    folds, held_out = _folds(kinds), offset.copy()
    for fold in np.unique(folds):
        rows = marked & (folds[region] == fold)
        held_out[rows] += design[rows] @ fitted(folds != fold)
    wrong = (pd.Series((score > 0) != truth)[marked] for score in (offset, held_out))
    before, after = (calls.groupby(region[marked]).mean() for calls in wrong)
    *change, constant = fitted(folds >= 0)
    weights = change / spread
    return Trial.of(before, after, _balanced(regions)), np.r_[
        weights, LOOSE * constant - weights @ mean
    ]


def fit_threshold(nuclei: pd.DataFrame) -> tuple[Trial, float] | None:
    """Fit the DAB threshold that calls the fewest marked nuclei wrongly; None with too few."""
    truth, dab = nuclei["positive"].to_numpy(), nuclei["dab_od"].to_numpy()
    if min(truth.sum(), (~truth).sum()) < LEAST_POINTS:
        return None
    folds, held_out = _folds(nuclei["positive"]), np.empty(len(dab), bool)
    for fold in range(FOLDS):
        rows = folds == fold
        held_out[rows] = dab[rows] > _best_threshold(dab[~rows], truth[~rows])
    before, after = (pd.Series(c != truth) for c in (nuclei["called"].to_numpy(), held_out))
    return Trial.of(before, after, np.full(len(dab), 1 / len(dab))), _best_threshold(dab, truth)


def _best_threshold(dab: NDArray[np.float64], positive: NDArray[np.bool_]) -> float:
    candidates = np.arange(0.01, MOST_DAB, 0.005)
    missed, passed = (
        np.searchsorted(np.sort(dab[p]), candidates, "right") for p in (positive, ~positive)
    )
    wrong = missed - passed
    best = candidates[wrong == wrong.min()]
    return round(float(best[len(best) // 2]), 3)
