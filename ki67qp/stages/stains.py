"""Colour deconvolution of haematoxylin and DAB (Ruifrok and Johnston, 2001)."""

import numpy as np
from numpy.typing import NDArray

# QuPath's default H-DAB vectors, so that a DAB value means the same in both programs.
HAEMATOXYLIN = np.array([0.651, 0.701, 0.290])
DAB = np.array([0.269, 0.568, 0.778])


def stain_basis(first: NDArray[np.floating], second: NDArray[np.floating]) -> NDArray[np.float32]:
    """Return unit rows for two stains and the residual that is perpendicular to both."""
    rows = np.stack([first, second, np.cross(first, second)])
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True), np.float32)


def optical_density(rgb: NDArray[np.uint8], background: NDArray[np.float32]) -> NDArray[np.float32]:
    """Convert (..., 3) colours to base-10 optical density against the colour of glass."""
    return np.log10(background / np.maximum(rgb, 1), dtype=np.float32)


def dab_density(rgb: NDArray[np.uint8], background: NDArray[np.float32]) -> NDArray[np.float32]:
    """Measure DAB in (..., 3) colours, as optical density.

    Examples
    --------
    >>> brown, blue = (120, 70, 40), (130, 125, 190)
    >>> dab = dab_density(np.uint8([brown, blue]), np.float32([240, 240, 240]))
    >>> bool(dab[0] > 0.8), bool(abs(dab[1]) < 0.05)
    (True, True)
    """
    unmix = np.linalg.inv(stain_basis(HAEMATOXYLIN, DAB))[:, 1]
    return np.asarray(optical_density(rgb, background) @ unmix, np.float32)


def looks_like_h_and_e(rgb: NDArray[np.uint8], background: NDArray[np.float32]) -> bool:
    """Whether the typical stained pixel of (..., 3) colours is pinker than H-DAB can be.

    Eosin absorbs mostly green. Green's share of the density is 0.35 for DAB and 0.43 for
    haematoxylin, so no mixture of the two has more. A blue H&E passes unnoticed.
    """
    density = optical_density(rgb, background).reshape(-1, 3)
    total = density.sum(axis=1)
    stained = (total > 0.2) & (total < 3)
    return bool(stained.any() and np.median(density[stained, 1] / total[stained]) > 0.47)
