"""Colour deconvolution of haematoxylin and DAB (Ruifrok and Johnston, 2001)."""

import numpy as np
from numpy.typing import NDArray

# QuPath's default H-DAB vectors, so that a DAB value means the same in both programs.
HAEMATOXYLIN = np.array([0.651, 0.701, 0.290])
DAB = np.array([0.269, 0.568, 0.778])
# The density outside their plane that marks eosin: against glass, and against neutral white.
LEAST_PINK = 0.005, 0.018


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

    Eosin absorbs mostly green, which takes a colour out of the plane of haematoxylin and DAB. That
    must show against neutral white, as the brightest part of a field without glass is pink itself,
    and against `background`, as a scanner may have a pink cast.
    """
    residual = stain_basis(HAEMATOXYLIN, DAB)[2]
    density = optical_density(rgb, background).reshape(-1, 3)
    total = density.sum(axis=1)
    stained = (total > 0.2) & (total < 3)
    if not stained.any():
        return False
    pink = -np.median(density[stained] @ residual)
    cast = -np.log10(background.max() / background) @ residual
    return bool(pink > LEAST_PINK[0] and pink + cast > LEAST_PINK[1])
