"""The statistics, against published examples and other libraries."""

import numpy as np
import pandas as pd
import pingouin
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import proportion_confint

from ki67qp.scoring.rules import CUTOFFS
from ki67qp.validation.agreement import agreement, bland_altman, ccc, icc
from ki67qp.validation.groups import between_groups

# Bland and Altman, Lancet 1986: peak flow by two meters.
LARGE = [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427]
MINI = [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451]


def scores(seed, cases):
    rng = np.random.default_rng(seed)
    true = rng.uniform(0, 50, cases).round()
    return (0.9 * true + rng.normal(4, 9, cases)).clip(0).round(1), true


def test_the_icc_of_shrout_and_fleiss():
    table = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    assert icc(np.array(table, float)) == pytest.approx((0.29, 0.02, 0.76), abs=0.005)


def test_the_limits_of_bland_and_altman():
    figures = bland_altman(np.subtract(LARGE, MINI, dtype=float))
    assert figures["bias"] == pytest.approx((-2.1, -22.0, 17.8), abs=0.06)
    deviation = (figures["limit_high"].value - figures["limit_low"].value) / 2 / 1.96
    assert deviation == pytest.approx(38.8, abs=0.05)


@pytest.mark.filterwarnings("ignore:::pingouin")
@pytest.mark.parametrize("seed", range(4))
def test_figures_equal_other_libraries(seed):
    found, true = scores(seed, 40)
    figures, errors = agreement(found, true, CUTOFFS["breast"]), found - true

    long = pd.DataFrame({"case": [*range(40)] * 2, "rater": [0] * 40 + [1] * 40})
    theirs = pingouin.intraclass_corr(long.assign(score=[*found, *true]), "case", "rater", "score")
    assert figures["icc"].value == pytest.approx(theirs["ICC"][1])
    assert figures["icc"][1:] == pytest.approx(theirs.filter(like="CI").iloc[1, 0], abs=0.005)

    sides = {5: np.greater, 20: np.greater_equal, 30: np.greater_equal}
    for cutoff, passes in sides.items():
        other = cohens_kappa(pd.crosstab(passes(found, cutoff), passes(true, cutoff)).to_numpy())
        expected = other.kappa, other.kappa_low, min(1, other.kappa_upp)
        assert figures[f"kappa_{cutoff}"] == pytest.approx(expected, abs=1e-6)

    assert figures["bias"][1:] == pytest.approx(stats.ttest_1samp(errors, 0).confidence_interval())
    far = proportion_confint(figures["over_20"].value, 40, method="wilson")
    assert figures["over_20_percent"][1:] == pytest.approx(np.multiply(far, 100), abs=1e-4)
    drawn = stats.bootstrap([abs(errors)], np.mean, method="percentile", random_state=0)
    assert figures["mae"] == pytest.approx((abs(errors).mean(), *drawn.confidence_interval), 0.03)
    assert figures["rmse"].value == pytest.approx(np.linalg.norm(errors) / 40**0.5)
    # Lin's definition: the squared distance from the diagonal, against that without correlation.
    chance = np.subtract.outer(found, true)
    assert figures["ccc"].value == pytest.approx(1 - (errors**2).mean() / (chance**2).mean())


def test_the_intervals_of_the_ccc_and_the_limits_cover():
    rng, covered = np.random.default_rng(0), []
    for _ in range(1500):
        x, y = rng.multivariate_normal([0, 0.5], [[1, 0.9], [0.9, 1.44]], 40).T
        concordance, limit = ccc(x, y), bland_altman(y - x)["limit_high"]
        truths = [(concordance, 1.8 / 2.69), (limit, 0.5 + 1.96 * 0.8)]
        covered.append([found.low < true < found.high for found, true in truths])
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.017)


@given(st.lists(st.tuples(*[st.sampled_from([0, 5, 20, 30, 0.1, 64.7, 100])] * 2), min_size=1))
def test_figures_keep_their_bounds_and_symmetries(pairs):
    found, true = np.array(pairs, float).T
    one, other = (agreement(*two, CUTOFFS["breast"]) for two in [(found, true), (true, found)])
    assert abs(one["bias"].value) <= one["mae"].value + 1e-9 <= one["rmse"].value + 2e-9
    for name in ("mae", "rmse", "over_20", "icc", "ccc", "kappa_20"):
        assert one[name].value == pytest.approx(other[name].value, nan_ok=True, abs=1e-9)
    for name, (value, low, high) in one.items():
        assert not (low > high or np.isinf([value, low, high]).any())
        assert not (name in ("icc", "ccc", "kappa_20") and value > 1 + 1e-9)


def test_what_cannot_be_known_is_undefined():
    same = agreement(np.full(6, 10.0), np.full(6, 10.0), CUTOFFS["breast"])
    assert np.isnan([same[name].value for name in ("icc", "ccc", "kappa_20")]).all()
    perfect = agreement(np.arange(40.0), np.arange(40.0), CUTOFFS["breast"])
    assert perfect["kappa_20"] == pytest.approx((1, np.nan, np.nan), nan_ok=True)


def test_three_groups_by_a_worked_example():
    # Rank sums 6, 15 and 24 give H = 7.2, and with two degrees of freedom p = exp(-H / 2).
    groups = [pd.Series([1, 2, 3]) + 3 * n for n in range(3)]
    assert between_groups(groups) == ("Kruskal-Wallis", pytest.approx(np.exp(-3.6)))
