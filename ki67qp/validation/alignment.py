"""Notice annotations that are offset or scaled against the image, which would score as errors."""

import math

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree
from shapely.affinity import affine_transform

from ..errors import RegionError
from ..geometry import Box, filled
from .matching import Places

SURE = "If they are right as they are, give --trust-alignment"
# Another pyramid level or magnification.
SCALES = (1 / 4, 1 / 2, 2, 4, 8, 16, 32)
LEAST_ON_TISSUE = 0.1
GRID_PX = 256
LEAST_MARKS, MOST_MARKS, SEARCH_UM, HIT_UM = 30, 400, 100, 3


def check_on_tissue(drawn: shapely.Geometry, tissue: shapely.Geometry, source: str) -> None:
    """`drawn` is regions or points. A wide outline around the tissue is on it."""
    if tissue.is_empty:
        return
    if drawn.area:
        share = (drawn & tissue).area / min(drawn.area, tissue.area)
    else:
        shapely.prepare(tissue)
        share = shapely.intersects_xy(tissue, shapely.get_coordinates(drawn)).mean()
    if share < LEAST_ON_TISSUE:
        cause = "nearly all of it lies on bare glass, so it looks offset or scaled"
        raise RegionError(source, cause, f"Check its image, --offset-px and --scale. {SURE}")


def check_regions(
    found: shapely.Geometry, true: shapely.Geometry, mpp: float | None, source: str
) -> None:
    """Raise if `true` fits `found` far better when it is moved or scaled.

    Any blob fits another when moved. So it must also fit better than its own convex hull does.
    """
    if not (found.area and true.area):
        return
    as_given = _best_fit(found, true, move=False)[0]
    if as_given > 0.8:
        return
    featureless = 2 * true.area / (true.area + true.convex_hull.area)
    least = max(0.6, as_given + 0.15, (1 + as_given) / 2)
    fits = []
    for scale in _scales(mpp):
        if 1 / 3 < true.area * scale**2 / found.area < 3:
            scaled = affine_transform(true, [scale, 0, 0, scale, 0, 0])
            dice, offset = _best_fit(found, scaled, move=scale == 1)
            if dice > least and (dice > featureless + 0.05 or (scale != 1 and mpp and dice > 0.85)):
                fits.append((dice, scale, offset))
    if fits:
        dice, scale, offset = max(fits)
        raise _misplaced(source, f"its Dice would be {dice:.2f}, not {as_given:.2f}", scale, offset)


def _best_fit(
    found: shapely.Geometry, true: shapely.Geometry, move: bool
) -> tuple[float, tuple[float, float]]:
    """The Dice on a coarse grid, and the offset of `true` that gives it."""
    bounds = np.array([found.bounds, true.bounds])
    cell = (bounds[:, 2:] - bounds[:, :2]).max() / GRID_PX
    boxes = [Box.around(own, 1 / cell) for own in bounds[[0, move]]]
    a, b = (
        filled(s, box, cell).astype(np.float32) for s, box in zip((found, true), boxes, strict=True)
    )
    if not move:
        return 2 * float((a * b).sum()) * cell**2 / (found.area + true.area), (0, 0)
    margin = np.array(b.shape)
    shared = cv2.matchTemplate(np.pad(a, margin[:, None]), b, cv2.TM_CCORR)
    _, most, _, place = cv2.minMaxLoc(shared)
    x, y = ((place - margin[::-1] + boxes[0][:2] - boxes[1][:2]) * cell).tolist()
    return 2 * most / max(1, float(a.sum() + b.sum())), (x, y)


def check_marks(nuclei: Places, marks: Places, mpp: float, source: str) -> None:
    """Raise if the marks hit far more nuclei when moved or scaled, or no more than by chance."""
    if min(len(marks), len(nuclei)) < LEAST_MARKS:
        return
    tree = KDTree(nuclei, balanced_tree=False, compact_nodes=False)
    marks = marks[np.linspace(0, len(marks) - 1, min(len(marks), MOST_MARKS)).astype(int)]
    hits = {scale: _hits(tree, marks * scale, mpp) for scale in _scales(mpp)}
    as_given = float(hits[1][SEARCH_UM, SEARCH_UM])
    around = slice(SEARCH_UM - 20, SEARCH_UM + 21)
    chance = float(np.median(hits[1][around, around]))
    scale = max(hits, key=lambda scale: hits[scale].max())
    _, best, _, place = cv2.minMaxLoc(hits[scale])
    noise = 0.5 / math.sqrt(len(marks))
    if best > max(0.5, as_given + max(0.25, 4 * noise)):
        x, y = (np.subtract(place, SEARCH_UM) / mpp).tolist()
        gain = f"{min(best, 1):.0%} of its marks would hit a nucleus, not {as_given:.0%}"
        raise _misplaced(source, gain, scale, (x, y) if scale == 1 else (0, 0))
    # Where few nuclei were found, the fault may as well be the method's, and is measured.
    if chance > 0.05 and as_given < chance + 0.1:
        cause = "its marks hit the nuclei no more than by chance, so they look offset or scaled"
        raise RegionError(source, cause, f"Check its image, --offset-px and --scale. {SURE}")


def _hits(nuclei: KDTree, marks: Places, mpp: float) -> NDArray[np.float32]:
    """For each offset in whole µm, the nuclei that a mark then hits, on average."""
    near = nuclei.query_ball_point(marks, SEARCH_UM / mpp, p=np.inf)
    offsets = np.vstack([nuclei.data[rows] - at for rows, at in zip(near, marks, strict=True)])
    edges = np.arange(-SEARCH_UM - 0.5, SEARCH_UM + 1)
    votes = np.histogramdd(offsets[:, ::-1] * mpp, [edges, edges])[0].astype(np.float32)
    disc = np.hypot(*np.ogrid[-HIT_UM : HIT_UM + 1, -HIT_UM : HIT_UM + 1]) <= HIT_UM
    # A slight dome puts the top of an even patch at its middle.
    dome = cv2.GaussianBlur(votes, (0, 0), 1.5)
    return np.asarray((cv2.filter2D(votes, -1, disc.astype(np.float32)) + 0.1 * dome) / len(marks))


def _scales(mpp: float | None) -> list[float]:
    """Also from micrometres to pixels."""
    return list(dict.fromkeys([1, *SCALES, *([1 / mpp] if mpp else [])]))


def _misplaced(source: str, gain: str, scale: float, offset: tuple[float, float]) -> RegionError:
    fault = "offset" if scale == 1 else "scaled"
    option = "--offset-px {:.0f} {:.0f}".format(*offset) if scale == 1 else f"--scale {scale:.5g}"
    cause = f"it looks {fault}: with about {option} {gain}"
    return RegionError(
        source, cause, f"Export it again in the image's pixels, or give that. {SURE}"
    )
