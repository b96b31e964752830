"""Find pen marks and folds, on an overview with pixels of about `MPP`."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from .cells import Mask
from .stains import optical_density

MPP = 8
# Densities are held as bytes, in hundredths.
_STEPS = 100
# A pixel with no more than this is glass.
FAINT = 3
# An ink is where its two or three sums are positive. Each has weights for the densities in red,
# green and blue light, and an offset. No mixture of haematoxylin and DAB is as green, red or blue,
# and dense DAB is browner than the black.
INKS: dict[str, list[tuple[float, ...]]] = {
    "green": [(0.5, -1.25, 0.5, -0.04), (1, -1, 0, -0.1)],
    "red": [(-0.64, 1, -0.64, -0.01), (-1, 1, 0, -0.1), (-1, 0, 1, 0)],
    "blue": [(0.75, -0.25, -1.25, 0), (1, 0, -1, -0.33)],
    "black": [(1, 0, -0.9, 0), (0, 0, 1, -0.45)],
}
PEN_WIDTH_UM, PEN_MARGIN_UM = 70, 24
LEAST_CLEAN_UM2 = 3000
# For its density in green light, red ink has less than this in red, and more than this in blue.
INK_RED, INK_BLUE = 0.2, 0.6
# A ridge is this dense in red light, and this many times as dense as the tissue around it.
RIDGE_DENSITY, RIDGE_RATIO = 0.13, 1.7
# Its least density in red light, for that in blue: of each pixel, and of the whole.
PIXEL_BLUENESS, RIDGE_BLUENESS = 0.7, 0.9
# It is at most this wide, at least this long, and this many times as long as it is thick.
RIDGE_WIDTH_UM, RIDGE_LENGTH_UM, SLENDERNESS = 250, 150, 3
# Single layers of tissue have over 0.22.
MOST_FOLD_CONTRAST = 0.18


def densities(rgb: NDArray[np.uint8], background: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Optical densities, with single nuclei smoothed away. What was not scanned has none."""
    levels = np.arange(256).clip(1)[:, None, None]
    table = (_STEPS * np.log10(background / levels)).round().clip(0).astype(np.uint8)
    density = cv2.LUT(rgb, table)
    density[cv2.inRange(rgb, np.zeros(3), np.zeros(3)) > 0] = 0
    return np.asarray(cv2.medianBlur(density, 3))


def _square(across_um: float, mpp: float) -> NDArray[np.uint8]:
    return np.ones((2 * round(across_um / mpp / 2 - 0.499) + 1,) * 2, np.uint8)


def grown(mask: NDArray[Any], margin_um: float, mpp: float) -> Mask:
    """Add a margin of at least one pixel."""
    return cv2.dilate(mask, _square(2 * max(margin_um, mpp) + mpp, mpp)) > 0


def _where(density: NDArray[np.uint8], sums: list[tuple[float, ...]]) -> NDArray[np.uint8]:
    rows = np.multiply([*sums, sums[0]][:3], [1, 1, 1, _STEPS])  # three rows are the fastest
    return np.asarray(cv2.inRange(cv2.transform(density, rows), np.ones(3), np.full(3, 255.0)))


def pen_mask(density: NDArray[np.uint8], mpp: float) -> Mask:
    """Broad areas in the colour of an ink, and their fringes."""
    ink = np.bitwise_or.reduce([_where(density, sums) for sums in INKS.values()])
    broad = cv2.morphologyEx(cv2.medianBlur(ink, 5), cv2.MORPH_OPEN, _square(PEN_WIDTH_UM, mpp))
    return grown(broad, PEN_MARGIN_UM, mpp)


def stained_pixels(
    density: NDArray[np.uint8], mpp: float, pen: Mask
) -> tuple[NDArray[np.intp], ...]:
    """The rows and columns of some of the pixels that show how the tissue is stained.

    If hardly any lie outside `pen`, that is taken for eosin, unless it is as purely red as ink.
    """
    green = density[..., 1]
    at = np.flatnonzero((green > FAINT) & ~pen)
    if len(at) * mpp**2 < LEAST_CLEAN_UM2:
        at = np.flatnonzero(green > FAINT)
        in_red, in_green, in_blue = density.reshape(-1, 3)[at].sum(axis=0)
        if in_red < INK_RED * in_green and in_blue > INK_BLUE * in_green:
            at = at[:0]
    return np.unravel_index(at[:: 1 + len(at) // 20_000], pen.shape)


def ridges(density: NDArray[np.uint8], mpp: float, within: Mask) -> list[NDArray[np.intp]]:
    """The (N, 2) x and y of each long, narrow ridge of density, the densest first.

    Brown ones are passed over, as they may be cords of positive tumour.
    """
    red, _, blue = cv2.split(density)
    within = within & (red > cv2.convertScaleAbs(blue, alpha=PIXEL_BLUENESS))
    stained = red[::3, ::3][within[::3, ::3] & (red[::3, ::3] > 1)]
    if not stained.size:
        return []
    around = cv2.morphologyEx(cv2.blur(red, (5, 5)), cv2.MORPH_OPEN, _square(RIDGE_WIDTH_UM, mpp))
    least = max(RIDGE_DENSITY * _STEPS, RIDGE_RATIO * float(np.median(stained)))
    high = (red > least) & (red > cv2.convertScaleAbs(around, alpha=RIDGE_RATIO)) & within
    joined = cv2.morphologyEx(high.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3)))
    joined = cv2.morphologyEx(joined, cv2.MORPH_OPEN, np.ones((3, 3)))
    found = []
    for outline in cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(outline)
        if (length := np.hypot(width, height)) * mpp >= RIDGE_LENGTH_UM:
            framed = np.zeros((height + 2, width + 2), np.uint8)
            cv2.drawContours(framed, [outline], 0, 1, -1, offset=(1 - x, 1 - y))
            part, box = framed[1:-1, 1:-1], np.s_[y : y + height, x : x + width]
            part &= joined[box] > 0
            thickest = 2 * cv2.distanceTransform(framed, cv2.DIST_L2, 3).max()
            in_red, _, in_blue, _ = cv2.mean(density[box], part)
            if length >= SLENDERNESS * thickest and in_red >= RIDGE_BLUENESS * in_blue:
                found.append((in_red, np.add(np.argwhere(part)[:, ::-1], (x, y))))
    return [pixels for _, pixels in sorted(found, key=lambda ridge: -ridge[0])]


def is_layered(rgb: NDArray[np.uint8], background: NDArray[np.float32], ridge: Mask) -> bool:
    """Whether, in pixels of 1 µm, a ridge has little contrast for its density.

    A cord of tumour is dense through its crisp nuclei. In a fold the layers even each other out.
    """
    density = optical_density(rgb[..., 0], background[:1]).clip(0, 1)
    contrast = np.abs(density - cv2.GaussianBlur(density, (0, 0), 2))
    return bool(contrast[ridge].sum() < MOST_FOLD_CONTRAST * density[ridge].sum())
