"""Shares of true and false calls, by area or by number. A share of nothing is NaN."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Figures = dict[str, NDArray[np.float64]]


def _share(part: ArrayLike, rest: ArrayLike) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore"):
        return np.divide(part, np.add(part, rest))


def region_shares(tp: ArrayLike, fp: ArrayLike, fn: ArrayLike, tn: ArrayLike) -> Figures:
    """
    >>> shares = region_shares(0, 1, 0, 3)
    >>> [float(shares[name]) for name in ("dice", "tnr", "tpr")]
    [0.0, 0.75, nan]
    """
    wrong = np.add(fp, fn)
    pairs = {"dice": (np.multiply(tp, 2), wrong), "iou": (tp, wrong), "ppv": (tp, fp)}
    rates = {"npv": (tn, fn), "tpr": (tp, fn), "tnr": (tn, fp), "fpr": (fp, tn), "fnr": (fn, tp)}
    return {name: _share(*pair) for name, pair in [*pairs.items(), *rates.items()]}


def detection_shares(matched: ArrayLike, extra: ArrayLike, missed: ArrayLike) -> Figures:
    shares = region_shares(matched, extra, missed, np.nan)
    return {"precision": shares["ppv"], "recall": shares["tpr"], "f1": shares["dice"]}
