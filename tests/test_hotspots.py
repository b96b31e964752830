import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import ki67qp
from ki67qp.hotspots import hottest


@given(st.integers(0, 10**6), st.integers(1, 60), st.sampled_from([0, 0.02, 0.3, 0.9, 1]))
def test_the_hottest_circle_is_that_of_brute_force(seed, count, share):
    rng = np.random.default_rng(seed)
    points = rng.normal(rng.uniform(0, 900, (6, 1, 2)), rng.uniform(5, 200, (6, 1, 1)), (6, 90, 2))
    points, positive = points.reshape(-1, 2), rng.random(540) < share
    found = hottest(points, positive, count)
    assert found.positive == positive[cdist(points, points).argsort()[:, :count]].sum(1).max()
    held = np.hypot(*(points - (found.x, found.y)).T) <= found.radius_px + 1e-9
    assert (held.sum(), positive[held].sum()) == (count, found.positive)


def test_no_circle_pools_separate_pieces_of_tissue(field):
    apart = np.hstack([field, np.full((760, 400, 3), 242, np.uint8), field])
    result = ki67qp.score(apart, mpp=0.5)
    assert 500 < result.positive + result.negative < 1000 and result.hotspot_in() is None
