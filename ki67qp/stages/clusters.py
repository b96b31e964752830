"""Subtractive clustering (Chiu, 1994)."""

import heapq

import numpy as np
import scipy  # which loads `spatial` only when it is used
from numpy.typing import NDArray

# Chiu's own settings: the wider radius of the subtraction, and the two limits of potential.
SQUASH, ACCEPT, REJECT = 1.5, 0.5, 0.15
# Beyond this many radii a point's influence is about 1e-7.
REACH = 2
CHUNK = 20_000


def cluster_centres(points: NDArray[np.float64], radius: float) -> list[int]:
    """Choose centres among (N, 2) points, the densest first, and return their rows.

    >>> cluster_centres(np.array([[0, 0], [1, 0], [2, 0], [50, 0], [51, 0], [53, 0]]), 10)
    [1, 4]
    """
    points, potential = points / radius, np.empty(len(points))
    tree = scipy.spatial.KDTree(points)
    for start in range(0, len(points), CHUNK):
        part = scipy.spatial.KDTree(points[start : start + CHUNK])
        pairs = part.sparse_distance_matrix(tree, REACH, output_type="ndarray")
        potential[start : start + CHUNK] = np.bincount(pairs["i"], np.exp(-4 * pairs["v"] ** 2))

    first, nearest, centres = potential.max(initial=0), np.full(len(points), np.inf), []
    # Potentials only fall, so an entry that is out of date is put back when it comes up.
    queue = sorted(zip((-potential).tolist(), range(len(points)), strict=True))
    while queue:
        queued, index = heapq.heappop(queue)
        share = (height := potential[index]) / first
        if share < REJECT:
            continue
        if height < -queued:
            heapq.heappush(queue, (-height, index))
        elif share > ACCEPT or nearest[index] + share >= 1:
            near = tree.query_ball_point(points[index], REACH * SQUASH)
            distance = np.hypot(*(points[near] - points[index]).T)
            potential[near] -= height * np.exp(-4 * (distance / SQUASH) ** 2)
            nearest[near] = np.minimum(nearest[near], distance)
            centres.append(index)
    return centres
