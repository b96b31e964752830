"""Find black pigment and measure detail, in pixels of `MPP` whose sides are multiples of 16.

Each value depends only on pixels within `REACH_PX`, and is a whole number, so tiles agree exactly.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from .cells import Mask

MPP, REACH_PX = 0.5, 48
SPECK_PX, DETAIL_PX = 8, 16
# Shares of the light of glass: the most that black passes in any channel, the most by which its
# red and blue differ, and the least by which red exceeds blue in the rim of black DAB.
BLACK, NEUTRAL, BROWN = 0.15, 0.045, 0.07
# Of the 16 square µm of a cell, and of the 144 around it.
LEAST_BLACK_UM2, LEAST_BROWN_UM2 = 5, 3
# How many cells deep a brown rim vouches for the black within it.
RIM_CELLS = 3
# In grey levels: a sensor's noise, and the least coarse detail that focus can be judged by.
NOISE, LEAST_DETAIL = 2.2, 6
# Sharp tissue has over 0.55, and a Gaussian blur of 1.5 µm leaves about 0.43.
LEAST_SHARPNESS = 0.46

_NEIGHBOURS = np.ones((3, 3), np.uint8)


def reduced(image: NDArray[Any], factor: int) -> NDArray[Any]:
    """The means of squares of pixels. The last row and column are repeated to fill theirs."""
    below, right = (-side % factor for side in image.shape[:2])
    if below or right:
        image = cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_REPLICATE)
    size = image.shape[1] // factor, len(image) // factor
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def pigment_cells(half: NDArray[np.uint8], background: NDArray[np.float32]) -> Mask:
    """The cells of `SPECK_PX` in or beside black that has no brown rim, from `reduced(rgb, 2)`.

    The densest DAB is black too, but turns brown where it thins out.
    """

    def area(mask: NDArray[Any]) -> NDArray[np.uint8]:
        return reduced(reduced(mask & 16, 2), 2)

    red, green, blue = cv2.split(half)
    limits = (BLACK * background).astype(np.uint8)
    dark = ((red <= limits[0]) & (green <= limits[1]) & (blue <= limits[2])).view(np.uint8) * 255
    solid = area(dark) >= LEAST_BLACK_UM2
    if not solid.any():
        return solid
    warmth = cv2.addWeighted(red, 200 / background[0], blue, -200 / background[2], 128)
    # Pure black was not scanned, or is DAB beyond the scanner's range.
    neutral = (warmth >= 128 - round(200 * NEUTRAL)) & (warmth <= 128 + round(200 * NEUTRAL))
    black = area(dark * (neutral & (red > 0)).view(np.uint8)) >= LEAST_BLACK_UM2
    if not black.any():
        return black
    rim = cv2.dilate(dark, _NEIGHBOURS) * (warmth > 128 + round(200 * BROWN)).view(np.uint8)
    brown = cv2.boxFilter(area(rim), -1, (3, 3), normalize=False) >= LEAST_BROWN_UM2
    for _ in range(RIM_CELLS):
        brown |= _grown(brown & solid)
    return _grown(black & ~brown)


def _grown(mask: Mask) -> Mask:
    return cv2.dilate(mask.view(np.uint8), _NEIGHBOURS) > 0


def detail(half: NDArray[np.uint8]) -> NDArray[np.float32]:
    """The mean squared Laplacian at 2 and 4 µm per pixel, as (rows, columns, 2) of `DETAIL_PX`."""
    fine = reduced(cv2.extractChannel(half, 1), 2)
    planes = ((fine, 4), (reduced(fine, 2), 2))
    return np.dstack([reduced(cv2.Laplacian(p, cv2.CV_32F) ** 2, cell) for p, cell in planes])


def focus(mean_detail: NDArray[np.floating]) -> tuple[Mask, Mask]:
    """Which (N, 2) means of `detail` have enough contrast to be judged, and which are blurred.

    >>> [found.tolist() for found in focus(np.array([[40, 50], [20, 50], [2, 2]]) ** 2)]
    [[True, True, False], [False, True, False]]
    """
    fine, coarse = mean_detail.T
    judged = coarse > LEAST_DETAIL**2
    return judged, judged & (fine - NOISE**2 < LEAST_SHARPNESS**2 * coarse)
