"""How the index varies over the tumour."""

import math
from dataclasses import replace

import cv2
import numpy as np

from ..counts import LEAST_NUCLEI
from ..maps import Heatmap
from .counted import Counted

CELL_UM, SMOOTHING_UM = 25, 50
# Fewer nuclei than this, within about the smoothing, give no local index.
LEAST_NEAR = 5
SQUARE_UM, LEAST_SQUARES = 200, 4


def local_index(counted: Counted) -> Heatmap:
    """The index under a Gaussian window, on the cells at and beside tumour nuclei."""
    grid, cell = counted.squares(CELL_UM)
    sums = [np.bincount(cell, weights, grid.values.size) for weights in (*counted.weights, None)]
    planes = np.array(sums, np.float32).reshape(3, *grid.values.shape)
    sigma = SMOOTHING_UM / CELL_UM
    part, whole, near = (
        cv2.GaussianBlur(plane, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT) for plane in planes
    )
    known = near * 2 * math.pi * sigma**2 >= LEAST_NEAR
    known &= cv2.dilate(planes[2], np.ones((3, 3))) > 0
    return replace(grid, values=np.divide(100 * part, whole, grid.values + np.nan, where=known))


def heterogeneity(counted: Counted) -> float | None:
    """The standard deviation of the index between squares, beyond that of chance, in points.

    It is the between-group component of a one-way analysis of variance of the nuclei's calls.
    """
    cell = counted.squares(SQUARE_UM)[1]
    total, brown = np.bincount(cell), np.bincount(cell, counted.positive)
    total, brown = total[total >= LEAST_NUCLEI], brown[total >= LEAST_NUCLEI]
    if len(total) < LEAST_SQUARES:
        return None
    share, nuclei, squares = brown / total, total.sum(), len(total)
    between = (total * (share - brown.sum() / nuclei) ** 2).sum() / (squares - 1)
    within = (brown * (1 - share)).sum() / (nuclei - squares)
    typical = (nuclei - (total**2).sum() / nuclei) / (squares - 1)
    return 100 * math.sqrt(max(0, between - within) / typical)
