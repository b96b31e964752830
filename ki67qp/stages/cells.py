"""Masks of stained nuclei: tidying them, and cutting them into pieces of about one nucleus."""

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .nuclei import mask_peaks
from .stains import dab_density

Mask = NDArray[np.bool_]


def tidied(mask: Mask, least_px: int, closing_px: int) -> Mask:
    """Remove the objects under `least_px` pixels, then close with a square."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    kept = (stats[:, cv2.CC_STAT_AREA] >= least_px).take(np.asarray(labels)) & mask
    square = np.ones((closing_px, closing_px), np.uint8)
    return np.asarray(cv2.morphologyEx(kept.view(np.uint8), cv2.MORPH_CLOSE, square)).view(bool)


def piece_sums(
    rgb: NDArray[np.uint8],
    background: NDArray[np.float32],
    masks: tuple[Mask, Mask],
    core: tuple[slice, slice],
    mpp: float,
) -> pd.DataFrame:
    """Give each pixel of the nuclei in `core` to the nearest peak, and sum over each peak's pixels.

    `masks` are those of all nuclei and of the positive ones. Sums from neighbouring cores add up,
    so a clump on a border loses no area. `x` and `y` are the peak's pixel, and the moments are
    about it.
    """
    nuclei, positive = masks
    darkness = np.divide(255 - rgb[..., 1], 255, dtype=np.float32)
    peaks, _ = mask_peaks(nuclei, darkness, mpp)
    if not len(peaks):  # a mask without any outline or shading
        peaks = np.argwhere(nuclei)[:1, ::-1]
    elsewhere = np.ones(nuclei.shape, np.uint8)
    elsewhere[peaks[:, 1], peaks[:, 0]] = 0
    # Peaks are labelled from 1, row by row, which is their order in `peaks`.
    labels = cv2.distanceTransformWithLabels(
        elsewhere, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )[1]
    y, x = (at + part.start for at, part in zip(np.nonzero(nuclei[core]), core, strict=True))
    owner = labels[y, x] - 1
    dx, dy = x - peaks[owner, 0], y - peaks[owner, 1]
    terms = {"pixels": None, "stained": positive[y, x], "dab": dab_density(rgb[y, x], background)}
    terms |= {"dx": dx, "dy": dy, "xx": dx * dx, "yy": dy * dy, "xy": dx * dy}
    sums = {name: np.bincount(owner, term, len(peaks)) for name, term in terms.items()}
    return pd.DataFrame({"x": peaks[:, 0], "y": peaks[:, 1], **sums})[sums["pixels"] > 0]


def measure_pieces(sums: pd.DataFrame, mpp: float) -> pd.DataFrame:
    """Add up the `piece_sums` of each peak, and give its areas and its ellipse in µm."""
    total = sums.groupby(["y", "x"], as_index=False).sum()
    mean = total.div(total["pixels"], axis=0)
    xx, yy = mean["xx"] - mean["dx"] ** 2, mean["yy"] - mean["dy"] ** 2
    xy = mean["xy"] - mean["dx"] * mean["dy"]
    # The variance along an ellipse's axis is a sixteenth of its square; a pixel's own is 1/12.
    middle, spread = (xx + yy) / 2 + 1 / 12, np.hypot((xx - yy) / 2, xy)
    return total[["x", "y"]].assign(
        positive=mean["stained"] >= 0.5,
        dab_od=mean["dab"],
        major_um=4 * mpp * np.sqrt(middle + spread),
        minor_um=4 * mpp * np.sqrt(middle - spread),
        angle_deg=np.degrees(np.arctan2(2 * xy, xx - yy)) / 2,
        area_um2=total["pixels"] * mpp**2,
        dab_area_um2=total["stained"] * mpp**2,
    )
