"""Find the nucleus whose nearest neighbours hold the most positive ones."""

from dataclasses import dataclass

import numpy as np
import scipy  # which loads `spatial` only when it is used
from numpy.typing import NDArray
from shapely import Point, Polygon

# The IKWG's hot spot.
HOTSPOT_NUCLEI = 500
CHUNK = 4096


@dataclass(frozen=True)
class Hotspot:
    """A circle around a tumour nucleus, through the last of its nearest ones."""

    x: float
    y: float
    radius_px: float
    positive: int
    negative: int

    @property
    def polygon(self) -> Polygon:
        return Point(self.x, self.y).buffer(self.radius_px)


def hottest(
    points: NDArray[np.float64], positive: NDArray[np.bool_], count: int = HOTSPOT_NUCLEI
) -> Hotspot | None:
    """The circle of `count` of the (N, 2) points with the most positives; None with too few.

    A circle's radius changes no faster than its centre moves. So one measured circle bounds the
    counts of those near it, and few need measuring. The answer is exact.

    >>> hottest(np.c_[np.arange(9.0), np.zeros(9)], np.arange(9) > 5, 3)
    Hotspot(x=7.0, y=0.0, radius_px=1.0, positive=3, negative=0)
    """
    if len(points) < count:
        return None
    every, brown, blue = (scipy.spatial.KDTree(points[rows]) for rows in (..., positive, ~positive))
    best, left = Hotspot(0, 0, 0, -1, 0), points
    typical = np.median(every.query(points[:: len(points) // 16 + 1], [count])[0]) + 1e-9
    for side in typical * np.array([1, 1 / 2, 1 / 4, 1 / 8, 0]):
        first = cell = np.arange(len(left))
        if side:  # one of each grid cell's points stands for the rest
            keys = (left // side) @ [1, 1j]
            _, first, cell = np.unique(keys, return_index=True, return_inverse=True)
        radii = np.empty(len(first))
        for start in range(0, len(first), CHUNK):
            centres = left[first[start : start + CHUNK]]
            distances, rows = every.query(centres, np.arange(1, count + 1), workers=-1)
            radii[start : start + CHUNK], found = distances[:, -1], positive[rows].sum(axis=1)
            if (most := int(found.max())) > best.positive:
                x, y, radius = np.c_[centres, distances[:, -1]][found.argmax()].tolist()
                best = Hotspot(x, y, radius, most, count - most)
        slack, radii = np.hypot(*(left - left[first][cell]).T) + 1e-6, radii[cell]
        may_win = (
            brown.query_ball_point(left, radii + slack, workers=-1, return_length=True)
            > best.positive
        )
        may_win[first] = False
        left, least = left[may_win], (radii - slack)[may_win]
        surely = blue.query_ball_point(left, least.clip(0), workers=-1, return_length=True)
        left = left[count - surely * (least > 0) > best.positive]
    return best
