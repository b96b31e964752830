"""From the calls of overlapping windows to a map, and from the map to regions."""

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import MultiPolygon, Polygon

from ..geometry import areas_in
from ..maps import Heatmap


def window_means(rgb: NDArray[np.uint8], window_px: int, stride_px: int) -> NDArray[np.float64]:
    """The mean intensity of each window of (H, W, 3) pixels."""
    sums = cv2.integral(rgb, sdepth=cv2.CV_64F).sum(axis=2)
    near, far = slice(None, -window_px, stride_px), slice(window_px, None, stride_px)
    return (
        (sums[far, far] - sums[near, far] - sums[far, near] + sums[near, near]) / 3 / window_px**2
    )


def membership(calls: NDArray[np.float32], overlap: int) -> NDArray[np.float32]:
    """For each cell of one stride's side, the mean call of the windows that cover it.

    A window spans `overlap` cells. Cells near the edge have fewer windows, and are not the less
    tumour for that.

    >>> membership(np.float32([[1, 0, 0]]), 2).tolist()
    [[1.0, 0.5, 0.0, 0.0], [1.0, 0.5, 0.0, 0.0]]
    """
    padded, last = np.pad(calls, (0, overlap - 1)), (overlap - 1,) * 2
    sums = cv2.boxFilter(
        padded, -1, (overlap,) * 2, anchor=last, normalize=False, borderType=cv2.BORDER_CONSTANT
    )
    rows, columns = (np.convolve(np.ones(n), np.ones(overlap)) for n in calls.shape)
    return np.divide(sums, np.outer(np.float32(rows), np.float32(columns)), out=sums)


def defuzzified(fuzzy: Heatmap, window: float) -> list[Polygon]:
    """Cut at one half, close, erode, and drop what is smaller than a window.

    `window` is the side of one in full-resolution pixels. As the shapes run on beyond the map, the
    edge of an image is not eroded.
    """
    crisp = Heatmap((fuzzy.values >= 0.5).view(np.uint8), fuzzy.origin, fuzzy.downsample)
    outlines = crisp.above(0.5, int(window / 6 / fuzzy.downsample) + 2)
    # A disc of radius r spans 2 r + 1 pixels, and so closes a gap of exactly 2 r.
    closing, erosion = window / 6 * 1.03, window / 12
    shapes = MultiPolygon(outlines).buffer(closing, quad_segs=4)
    parts = areas_in(shapes.buffer(-closing - erosion, quad_segs=4))
    frame = shapely.box(*fuzzy.bounds)
    return [part for part in parts if part.intersection(frame).area >= window**2]
