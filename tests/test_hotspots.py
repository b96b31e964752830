import math

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import ki67qp
from benchmarks.scores import result_of
from ki67qp.scoring.circles import Circles

SEEDS, SHARES = st.integers(0, 10**6), st.sampled_from([0, 0.02, 0.3, 0.9, 1])


def clumps(seed, share, each=200):
    rng = np.random.default_rng(seed)
    spread = rng.uniform(5, 200, (6, 1, 2))
    xy = rng.normal(rng.uniform(1000, 1900, (6, 1, 2)), spread, (6, each, 2)).reshape(-1, 2)
    return xy, rng.random(len(xy)) < share


def check_greedy(found, xy, shares, radii, wanted):
    """Each is the best of all the circles that overlap none before it."""
    for spot in found:
        row = np.hypot(*(xy - (spot.x, spot.y)).T).argmin()
        assert spot.index_percent == pytest.approx(100 * shares.max())
        assert (shares[row], radii[row]) == pytest.approx((shares.max(), spot.radius_px))
        shares = np.where(np.hypot(*(xy - xy[row]).T) > radii + radii[row], shares, -1)
    assert len(found) == wanted or shares.max() < 0


@given(SEEDS, st.integers(20, 500), SHARES)
def test_hotspots_are_those_of_brute_force(seed, count, share):
    xy, positive = clumps(seed, share)
    distances = cdist(xy, xy)
    shares, radii = (
        positive[distances.argsort()[:, :count]].mean(1),
        np.sort(distances)[:, count - 1],
    )
    result = result_of(xy, positive).rescore(hotspot_nuclei=count, hotspots=4)
    check_greedy(result.hotspots, xy, shares, radii, 4)
    assert result.hotspot_percent == pytest.approx(100 * shares.max())
    assert shapely.contains_xy(result.hotspots[0].polygon, xy).sum() in range(count, count + 4)


@given(SEEDS, st.integers(20, 100), SHARES, st.floats(0.002, 0.2))
def test_hotspots_of_a_fixed_area_are_those_of_brute_force(seed, least, share, area):
    (xy, positive), radius = clumps(seed, share), 1000 * math.sqrt(area / math.pi)
    within = cdist(xy, xy) <= radius
    shares = np.where(within.sum(1) >= least, (within & positive).sum(1) / within.sum(1), -1)
    result = result_of(xy, positive).rescore(hotspot_nuclei=least, hotspot_mm2=area)
    check_greedy(result.hotspots, xy, shares, np.full(len(xy), radius), 3)


@given(SEEDS, st.integers(1, 200), SHARES, st.sampled_from([1e-9, 1, 25, 5000]))
def test_no_bound_is_too_low_even_for_nuclei_on_a_grid(seed, count, share, step):
    xy, positive = clumps(seed, share, 40)
    xy = (xy / step).round() * step
    xy = xy[xy[:, 1].argsort()]
    circles, rows = Circles(xy @ [1, 1j], positive, count), np.arange(len(xy))
    for steps in (2, 3, 12, 48):
        assert (circles.at_most(rows, steps) >= circles.measure(rows)[0] / count).all()


def test_there_is_no_hotspot_with_one_nucleus_too_few():
    xy, positive = clumps(0, 0.3)
    assert result_of(xy[:499], positive[:499]).hotspot_percent is None
    assert result_of(xy[:500], positive[:500]).hotspot_percent == positive[:500].sum() / 5


def test_no_circle_pools_separate_pieces_of_tissue(field):
    apart = np.hstack([field, np.full((760, 400, 3), 242, np.uint8), field])
    result = ki67qp.score(apart, mpp=0.5)
    assert 500 < result.positive + result.negative < 1000 and result.hotspots == []
