"""Measure how a slide is stained, and how large its nuclei are, from pixels of 1 µm alone."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from .cells import Mask
from .stains import DAB, HAEMATOXYLIN, stain_basis

Plane = NDArray[Any]

# How far the measures of a nucleus reach from its centre.
REACH_UM = 8
# With fewer spots that may be nuclei nothing is measured, and more add nothing.
LEAST_SPOTS, MOST_SPOTS = 20, 1000
# Colours that are denser than this are mostly noise.
MOST_DENSITY = 1.2
TISSUE_DENSITY, STRONG_DAB = 0.04, 0.5
# A scanner's own glass may be as warm as this much DAB.
WARM_GLASS = 0.05
# This much more DAB is plainly browner.
BROWNER = 0.15

_UNMIX = np.linalg.inv(stain_basis(HAEMATOXYLIN, DAB)).T
_RAYS = np.outer(np.exp(2j * np.pi * np.arange(12) / 12), np.arange(3, REACH_UM + 1)).round()


def measure_staining(
    rgb: NDArray[np.uint8], background: NDArray[np.float32], usable: Mask
) -> dict[str, float]:
    """Measure where `usable`, which must keep `REACH_UM` from the edges.

    Returns
    -------
    dict
        `counterstain_od`, the haematoxylin of the darker unstained nuclei; `background_dab_od`,
        the DAB that lies on most of the other tissue; `non_nuclear_share`, the share of the blue
        nuclei that have brown all round; and `nucleus_um`. What cannot be measured is left out.
    """
    levels = np.arange(256).clip(1)[:, None, None]
    table = np.log10(background / levels).clip(None, MOST_DENSITY).astype(np.float32)
    density = cv2.LUT(rgb, table)
    blue, brown, mean = cv2.split(cv2.transform(density, np.r_[_UNMIX[:2], [[1 / 3] * 3]]))
    y, x = _spots(cv2.extractChannel(density, 0), 0.02, usable)
    tissue = usable[::3, ::3] & (mean[::3, ::3] > TISSUE_DENSITY)
    if len(y) < LEAST_SPOTS or not tissue.any():
        return {}
    own_blue, own_brown = (cv2.blur(plane, (3, 3)) for plane in (blue, brown))
    unstained = own_brown[y, x] < np.percentile(own_brown[y, x], 10) + BROWNER
    measures = {
        "counterstain_od": np.percentile(own_blue[y, x][unstained], 90),
        "background_dab_od": _diffuse(own_brown, tissue) + _tint(background),
        "nucleus_um": blob_diameter(255 - cv2.extractChannel(rgb, 1), usable),
    }
    y, x = _spots(blue - brown, 0.08, usable)
    if len(y) >= LEAST_SPOTS:
        rows, columns = _RAYS.imag.astype(int), _RAYS.real.astype(int)
        along = brown[y[:, None, None] + rows, x[:, None, None] + columns].max(axis=2)
        enclosed = (along > own_brown[y, x, None] + BROWNER).mean(axis=1) >= 0.75
        measures["non_nuclear_share"] = np.mean(enclosed & (own_blue[y, x] > own_brown[y, x]))
    return {name: round(float(value), 3) for name, value in measures.items()}


def _diffuse(brown: Plane, tissue: Mask) -> float:
    """The DAB of `tissue`, given at every third pixel, away from strong staining if any is."""
    away = tissue & (cv2.dilate(brown, np.ones((9, 9), np.uint8))[::3, ::3] < STRONG_DAB)
    if away.sum() < 0.05 * tissue.sum():
        return float(np.percentile(brown[::3, ::3][tissue], 10))
    return float(np.percentile(brown[::3, ::3][away], 30))


def _tint(background: NDArray[np.float32]) -> float:
    """The DAB in what was taken for glass, which in a field without any is its palest tissue.

    Green must be dimmer than red, and blue than green, so a yellow or pink cast does not count.
    """
    return max(0, float(np.min(-np.diff(np.log10(background)) / np.diff(DAB))) - WARM_GLASS)


def _spots(plane: Plane, contrast: float, usable: Mask) -> tuple[NDArray[np.intp], ...]:
    """The rows and columns of summits of about a nucleus's size."""
    smooth = cv2.GaussianBlur(plane, (7, 7), 1.5)
    summits = np.flatnonzero((smooth == cv2.dilate(smooth, np.ones((7, 7), np.uint8))) & usable)
    y, x = np.unravel_index(summits[:: 1 + len(summits) // (2 * MOST_SPOTS)], plane.shape)
    rim = _RAYS[:, -2]
    lowest = smooth[y[:, None] + rim.imag.astype(int), x[:, None] + rim.real.astype(int)].min(1)
    high = smooth[y, x] - lowest > contrast
    return y[high], x[high]


def blob_diameter(darkness: Plane, usable: Mask) -> float:
    """The typical diameter, in pixels, of the blobs that stand out most.

    A difference of Gaussians answers most to discs of 2√2 times its deviation. Its fourth power
    lets nuclei outweigh fibres and grain.
    """
    plane: Plane = cv2.GaussianBlur(darkness.astype(np.float32), (5, 5), 0.8)
    mask, weights = usable.view(np.uint8), []
    for _ in range(4):
        for deviation in (0.8, 0.8 * 2**0.5):  # each widens the blur by √2
            wider = cv2.GaussianBlur(plane, (7, 7), deviation)
            answer = cv2.threshold(plane - wider, 0, 0, cv2.THRESH_TOZERO)[1] ** 2
            weights.append(cv2.norm(answer, cv2.NORM_L2SQR, mask) / mask.size)
            plane = wider
        plane, mask = plane[::2, ::2].copy(), mask[::2, ::2].copy()
    diameters = 2**1.5 * 0.8 * 2 ** (np.arange(8) / 2 + 0.25)
    return float(np.exp(np.average(np.log(diameters), weights=np.divide(weights, diameters))))
