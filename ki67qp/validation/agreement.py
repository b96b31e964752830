"""How well two sets of scores agree, each figure with its 95 % confidence interval."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import fdtri, stdtrit

from ..scoring.interval import Z_95, wilson_interval
from ..scoring.rules import Cutoff

Scores = NDArray[np.float64]

FAR_POINTS = 20
RESAMPLES, LEAST_RESAMPLED = 2000, 5


class Estimate(NamedTuple):
    """What is not defined is NaN."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


def pooled(rows: ArrayLike, figures: Callable[..., Mapping[str, Scores]]) -> dict[str, Estimate]:
    """Figures of the column sums of a row per case, with percentile bootstrap intervals."""
    table = np.asarray(rows, float)
    values = figures(*table.sum(axis=0))
    if (cases := len(table)) < LEAST_RESAMPLED:
        return {name: Estimate(float(value)) for name, value in values.items()}
    table, rng = table[np.lexsort(table.T)], np.random.default_rng(67)  # whatever their order
    sums = [table[rng.integers(cases, size=cases)].sum(axis=0) for _ in range(RESAMPLES)]
    found = {}
    for name, drawn in figures(*np.transpose(sums)).items():
        known = drawn[~np.isnan(drawn)]
        ends = np.percentile(known, [2.5, 97.5]).tolist() if len(known) else []
        found[name] = Estimate(float(values[name]), *ends)
    return found


def agreement(found: Scores, true: Scores, cutoffs: Sequence[Cutoff]) -> dict[str, Estimate]:
    """Every figure for scores in percent. A difference is `found` less `true`."""
    if not (cases := len(found)):
        return {}
    errors = found - true
    far = int((np.abs(errors).round(9) > FAR_POINTS).sum())
    figures = pooled(
        np.c_[np.abs(errors), errors**2, np.ones(cases)],
        lambda absolute, squared, n: {"mae": absolute / n, "rmse": np.sqrt(squared / n)},
    )
    figures |= bland_altman(errors)
    figures["over_20"] = Estimate(far)
    figures["over_20_percent"] = Estimate(100 * far / cases, *wilson_interval(far / cases, cases))
    figures |= {"icc": icc(np.c_[found, true]), "ccc": ccc(found, true)}
    for cutoff in cutoffs:
        sides = ([cutoff.passed_by(score) for score in scores] for scores in (found, true))
        figures[f"kappa_{cutoff.percent:g}"] = kappa(*sides)
    return figures


def bland_altman(errors: Scores) -> dict[str, Estimate]:
    """The bias and the limits of agreement, with the intervals of Bland and Altman (1999)."""
    n, bias = len(errors), float(errors.mean())
    if n < 2:
        return {"bias": Estimate(bias), "limit_low": Estimate(), "limit_high": Estimate()}
    deviation, t = float(errors.std(ddof=1)), float(stdtrit(n - 1, 0.975))

    def at(z: float) -> Estimate:
        value, half = bias + z * deviation, t * deviation * math.sqrt(1 / n + z**2 / (2 * n - 2))
        return Estimate(value, value - half, value + half)

    return {"bias": at(0), "limit_low": at(-Z_95), "limit_high": at(Z_95)}


def icc(ratings: Scores) -> Estimate:
    """ICC(2,1) of a row per case and a column per rater (Shrout and Fleiss, 1979)."""
    n, k = ratings.shape
    if n < 3 or not np.ptp(ratings):
        return Estimate()
    of_cases, of_raters = ratings.mean(axis=1), ratings.mean(axis=0)
    cases, raters = k * of_cases.var(ddof=1), n * of_raters.var(ddof=1)
    left = ratings - of_cases[:, None] - of_raters + ratings.mean()
    error = (left**2).sum() / ((n - 1) * (k - 1))
    value = float((cases - error) / (cases + (k - 1) * error + k * (raters - error) / n))
    a, b = k * value * raters, (n * (1 + (k - 1) * value) - k * value) * error
    if value > 1 - 1e-12 or not a + b:
        return Estimate(value)
    freedom = (a + b) ** 2 / (a**2 / (k - 1) + b**2 / ((n - 1) * (k - 1)))
    rest = k * raters + (k * n - k - n) * error
    factors = 1 / fdtri(n - 1, freedom, 0.975), fdtri(freedom, n - 1, 0.975)
    with np.errstate(invalid="ignore", divide="ignore"):
        ends = [float(n * (f * cases - error) / (rest + n * f * cases)) for f in factors]
    return Estimate(value, *ends)


def ccc(x: Scores, y: Scores) -> Estimate:
    """Lin's concordance, with the interval of its z-transform (Lin, 1989, corrected 2000)."""
    n, shift = len(x), float(x.mean() - y.mean())
    if n < 3 or not np.ptp([x, y]):
        return Estimate()
    (x_variance, covariance), (_, y_variance) = np.cov(x, y, ddof=0).tolist()
    value = 2 * covariance / (x_variance + y_variance + shift**2)
    if not (np.ptp(x) and np.ptp(y) and 1e-12 < abs(value) < 1 - 1e-12):
        return Estimate(value)
    spread, rest = math.sqrt(x_variance * y_variance), 1 - value**2
    r, u2 = covariance / spread, shift**2 / spread
    variance = (
        (1 - r**2) * value**2 / (rest * r**2)
        + 2 * value**3 * (1 - value) * u2 / (r * rest**2)
        - value**4 * u2**2 / (2 * r**2 * rest**2)
    ) / (n - 2)
    half = Z_95 * math.sqrt(max(0, variance))
    return Estimate(value, *(math.tanh(math.atanh(value) + end) for end in (-half, half)))


def kappa(first: Sequence[bool], second: Sequence[bool]) -> Estimate:
    """Cohen's kappa, with the interval of Fleiss, Cohen and Everitt (1969).

    That has no width when all cases agree, or one rater never varies, and is then left out.
    """
    n = len(first)
    table = np.bincount(np.add(np.multiply(first, 2), second), minlength=4).reshape(2, 2) / n
    rows, columns = table.sum(axis=1), table.sum(axis=0)
    if n < 2 or (chance := float(rows @ columns)) > 1 - 1e-12:
        return Estimate()
    value = (float(table.trace()) - chance) / (1 - chance)
    scores = np.eye(2) - (columns[:, None] + rows) * (1 - value)
    variance = (table * (scores - (table * scores).sum()) ** 2).sum() / (n * (1 - chance) ** 2)
    if variance < 1e-12:
        return Estimate(value)
    half = Z_95 * math.sqrt(variance)
    return Estimate(value, max(-1, value - half), min(1, value + half))
