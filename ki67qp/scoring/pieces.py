"""The separate pieces of tissue on a slide."""

from collections.abc import Collection
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import shapely

from ..geometry import Box, filled
from ..maps import Heatmap
from .counted import Counted

# A smaller piece is listed only if it has tumour nuclei.
LEAST_MM2 = 0.1
COLUMNS = ("piece", "x", "y", "area_mm2", "positive", "negative", "index_percent")


def number_pieces(tissue: Heatmap) -> Heatmap:
    """Number the pieces from 1, the largest first. No ROI changes the numbers."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(tissue.values.view(np.uint8))
    left, top, _, _, area = stats[1:].T
    numbers = np.r_[0, np.argsort(np.lexsort((left, top, -area))) + 1]
    return replace(tissue, values=numbers.astype(np.min_scalar_type(len(numbers)))[labels])


def piece_table(pieces: Heatmap, counted: Counted, scored: shapely.Geometry) -> pd.DataFrame:
    """The part of each piece that was scored. `x` and `y` are a point on it."""
    rows, columns = pieces.values.shape
    numbers = pieces.values * filled(scored, Box(0, 0, columns, rows), pieces.downsample)
    step = 1 + max(rows, columns) // 640  # areas need no finer grid than this
    coarse, side = numbers[::step, ::step], step * pieces.downsample
    count = int(pieces.values.max()) + 1
    cells = np.bincount(coarse.ravel(), minlength=count)
    areas = cells * (side * counted.mpp / 1000) ** 2
    order, starts = np.argsort(coarse, None, kind="stable"), np.cumsum(cells) - cells
    found = []
    for number, own in enumerate(counted.counts(counted.piece, count)):
        if number and (own.total or areas[number] >= LEAST_MM2):
            y, x = np.divmod(order[starts[number] :][: cells[number]], coarse.shape[1])
            places = (x + 1j * y) * side if len(x) else counted.points[counted.by_piece[number]]
            at = places[np.abs(places - places.mean()).argmin()]
            found.append((number, at.real, at.imag, areas[number], *own[:2], own.index_percent))
    return pd.DataFrame(found, columns=COLUMNS).astype({"index_percent": float})


def piece_area(pieces: Heatmap, numbers: Collection[int]) -> shapely.Geometry:
    chosen = np.isin(pieces.values, list(numbers))
    return shapely.MultiPolygon(replace(pieces, values=chosen).above(0.5))
