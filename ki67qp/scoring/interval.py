"""Confidence intervals of a positive share."""

import math

import numpy as np

from .circles import Points, Rows
from .counted import Counted

# Three halvings make eight blocks, and Student's t has one degree of freedom fewer.
HALVINGS, T_95, Z_95 = 3, 2.364624, 1.959964


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    """In percent, for independent nuclei.

    >>> np.round(wilson_interval(81 / 263, 263), 2).tolist()  # Newcombe (1998), table I
    [25.53, 36.62]
    """
    pull = Z_95**2 / count
    middle, half = share + pull / 2, math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return max(0, 100 * (middle - half) / (1 + pull)), min(100, 100 * (middle + half) / (1 + pull))


def clustered_interval(counted: Counted) -> tuple[float, float]:
    """Wilson's interval for as many independent nuclei as would vary like these.

    The variance is that between a few large blocks, which holds for any clustering that is small
    beside a block (Bester, Conley and Hansen, 2011). Clustering never narrows the interval.
    """
    blocks = [np.arange(len(counted.points))]
    for _ in range(HALVINGS):
        blocks = [half for rows in blocks for half in _halves(counted.points, rows)]
    part, whole = np.transpose([counted.weights[:, rows].sum(axis=1) for rows in blocks])
    share = min(1.0, float(part.sum() / whole.sum()))
    variance = np.var(part - share * whole, ddof=1) * len(blocks) / whole.sum() ** 2
    count = float(len(counted.points))
    if 0 < share < 1 and variance:
        count = min(count, float(share * (1 - share) / variance * (Z_95 / T_95) ** 2))
    return wilson_interval(share, count)


def _halves(points: Points, rows: Rows) -> list[Rows]:
    along = max(points.real[rows], points.imag[rows], key=np.std)
    return np.array_split(rows[np.argsort(along, kind="stable")], 2)
