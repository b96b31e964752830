"""Find pen marks and folds, on an overview with pixels of about `MPP`."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from .cells import Mask

MPP = 8
# Densities are held as bytes, in hundredths.
_STEPS = 100
# A pixel with no more than this is glass.
FAINT = 3
# An ink is where all its sums are positive. Each has weights for the densities in red, green and
# blue light, and an offset. No mixture of haematoxylin and DAB is as green, red or blue, and dense
# DAB is browner than the black.
INKS: dict[str, list[tuple[float, ...]]] = {
    "green": [(0.5, -1.25, 0.5, -0.04), (1, -1, 0, -0.1)],
    "red": [(-0.7, 1, -0.7, -0.03), (-1, 1, 0, -0.2)],
    "blue": [(0.75, -0.25, -1.25, 0), (1, 0, -1, -0.33)],
    "black": [(1, 0, -0.9, 0), (0, 0, 1, -0.45)],
}
PEN_WIDTH_UM, PEN_MARGIN_UM = 70, 24
# A fold is this dense in red light, and this many times as dense as the tissue around it.
FOLD_DENSITY, FOLD_RATIO = 0.15, 2.0
FOLD_WIDTH_UM, FOLD_LENGTH_UM, FOLD_MARGIN_UM = 250, 200, 8
# The least density in red light, for that in blue, of each pixel and of the whole.
PIXEL_BLUENESS, FOLD_BLUENESS = 0.7, 0.92
# Its length is at least this many times its greatest width.
FOLD_SLENDERNESS = 3


def densities(rgb: NDArray[np.uint8], background: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Optical densities, with single nuclei smoothed away. What was not scanned has none."""
    levels = np.arange(256).clip(1)[:, None, None]
    table = (_STEPS * np.log10(background / levels)).round().clip(0).astype(np.uint8)
    density = cv2.LUT(rgb, table)
    density[cv2.inRange(rgb, np.zeros(3), np.zeros(3)) > 0] = 0
    return np.asarray(cv2.medianBlur(density, 3))


def _square(across_um: float, mpp: float) -> NDArray[np.uint8]:
    return np.ones((2 * round(across_um / mpp / 2 - 0.499) + 1,) * 2, np.uint8)


def _grown(mask: NDArray[Any], margin_um: float, mpp: float) -> Mask:
    return cv2.dilate(mask, _square(2 * max(margin_um, mpp) + mpp, mpp)) > 0


def _where(density: NDArray[np.uint8], sums: list[tuple[float, ...]]) -> NDArray[np.uint8]:
    rows = np.multiply([*sums, sums[0]], [1, 1, 1, _STEPS])  # three rows are the fastest
    return np.asarray(cv2.inRange(cv2.transform(density, rows), np.ones(3), np.full(3, 255.0)))


def pen_mask(density: NDArray[np.uint8], mpp: float) -> Mask:
    """Broad areas in the colour of an ink, and their fringes."""
    ink = np.bitwise_or.reduce([_where(density, sums) for sums in INKS.values()])
    broad = cv2.morphologyEx(cv2.medianBlur(ink, 5), cv2.MORPH_OPEN, _square(PEN_WIDTH_UM, mpp))
    return _grown(broad, PEN_MARGIN_UM, mpp)


def fold_mask(density: NDArray[np.uint8], mpp: float, tissue: Mask) -> Mask:
    """Long, narrow ridges of density in `tissue`. Brown ones may be cords of positive tumour."""
    red, _, blue = cv2.split(density)
    tissue = tissue & (red > cv2.convertScaleAbs(blue, alpha=PIXEL_BLUENESS))
    stained = red[::3, ::3][tissue[::3, ::3] & (red[::3, ::3] > 1)]
    if not stained.size:
        return np.zeros_like(tissue)
    around = cv2.morphologyEx(cv2.blur(red, (5, 5)), cv2.MORPH_OPEN, _square(FOLD_WIDTH_UM, mpp))
    least = max(FOLD_DENSITY * _STEPS, FOLD_RATIO * float(np.median(stained)))
    ridge = (red > least) & (red > cv2.convertScaleAbs(around, alpha=FOLD_RATIO)) & tissue
    joined = cv2.morphologyEx(ridge.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3)))
    joined = np.asarray(cv2.morphologyEx(joined, cv2.MORPH_OPEN, np.ones((3, 3))), np.uint8)
    folds = np.zeros(joined.shape, np.uint8)
    for outline in cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(outline)
        if (length := np.hypot(width, height)) * mpp >= FOLD_LENGTH_UM:
            part = np.zeros((height + 2, width + 2), np.uint8)
            cv2.drawContours(part, [outline], 0, 1, -1, offset=(1 - x, 1 - y))
            box = np.s_[y : y + height, x : x + width]
            part[1:-1, 1:-1] &= joined[box] > 0
            thickest = 2 * cv2.distanceTransform(part, cv2.DIST_L2, 3).max()
            in_red, _, in_blue, _ = cv2.mean(density[box], part[1:-1, 1:-1])
            if length >= FOLD_SLENDERNESS * thickest and in_red >= FOLD_BLUENESS * in_blue:
                folds[box] |= part[1:-1, 1:-1]
    return _grown(folds, FOLD_MARGIN_UM, mpp)
