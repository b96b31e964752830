"""Tell tissue from glass on an overview of the slide."""

import cv2
import numpy as np
from numpy.typing import NDArray

SMOOTHING_UM = 2.0
MARGIN_UM = 40.0
# Tissue differs from glass by this share of the light in at least one channel.
LEAST_CONTRAST = 0.025
# Glass is this bright in every channel, and its weakest channel has this share of its strongest.
DARKEST_GLASS, LEAST_WHITENESS = 80, 0.55
# In brightfield, at most these shares are dark: of the bright pixels with their gaps of up to
# twice this distance, and of all that is within this distance of them.
MOST_DARK, SURROUNDINGS_UM = (0.22, 0.65), 20


def _smooth(rgb: NDArray[np.uint8], mpp: float) -> NDArray[np.uint8]:
    size = 2 * round(SMOOTHING_UM / mpp / 2) + 1
    return np.asarray(cv2.blur(rgb, (size, size)))


def background_colour(rgb: NDArray[np.uint8], mpp: float) -> NDArray[np.float32]:
    """Estimate the colour of unstained glass.

    Parameters
    ----------
    rgb : (H, W, 3) uint8
    mpp : float
        Pixel size of `rgb` in µm.

    Returns
    -------
    (3,) float32
        The median of the brightest 3 % of pixels. Pure white is left out, as scanners and
        exports use it for what they did not scan.

    Examples
    --------
    >>> rgb = np.full((40, 40, 3), (230, 228, 210), np.uint8)
    >>> rgb[:20] = (120, 130, 180)
    >>> background_colour(rgb, mpp=2).tolist()
    [230.0, 228.0, 210.0]
    """
    step = max(1, round(np.sqrt(rgb.size / 1e6)))
    pixels = _smooth(rgb, mpp)[::step, ::step].reshape(-1, 3)
    brightness = pixels[:, 0].astype(np.uint16) + pixels[:, 1] + pixels[:, 2]
    scanned = (brightness > 0) & (brightness < 3 * 255)
    if not scanned.any():
        return np.full(3, 255, np.float32)
    brightest = scanned & (brightness >= np.percentile(brightness[scanned], 97))
    return np.median(pixels[brightest], axis=0).clip(1).astype(np.float32)


def is_dark_field(rgb: NDArray[np.uint8], mpp: float, background: NDArray[np.float32]) -> bool:
    """Whether (H, W, 3) pixels shine on a dark ground, as in fluorescence.

    Then `background` is dim or coloured, or the bright pixels are specks among dark ones. Black
    padding and ink are dark too, but lie to one side of what is bright.
    """
    if background.min() < max(DARKEST_GLASS, LEAST_WHITENESS * background.max()):
        return True
    step = max(1, int(4 / mpp))
    rgb, glass = np.ascontiguousarray(rgb[::step, ::step]), background.astype(float)
    dark, dim = (cv2.inRange(rgb, np.zeros(3), share * glass) for share in (0.4, 0.75))
    dark[cv2.subtract(rgb[..., 0], rgb[..., 2]) > 0.06 * glass[0]] = 0  # brown
    square = np.ones((2 * int(np.ceil(SURROUNDINGS_UM / mpp / step)) + 1,) * 2, np.uint8)
    near = cv2.dilate(255 - dim, square)
    between = cv2.erode(near, square, borderValue=0)
    shares = (cv2.mean(dark, mask)[0] / 255 for mask in (between, near))
    return any(share > most for share, most in zip(shares, MOST_DARK, strict=True))


def tissue_mask(
    rgb: NDArray[np.uint8], mpp: float, background: NDArray[np.float32]
) -> NDArray[np.bool_]:
    """Mark where there may be tissue.

    The mask only saves work, so it errs on the side of tissue: a fixed, low contrast keeps fat
    and pale stroma that Otsu's threshold would lose, and a margin covers the gaps in them.

    Parameters
    ----------
    rgb : (H, W, 3) uint8
    mpp : float
        Pixel size of `rgb` in µm.
    background : (3,) float32
        The colour of glass.

    Returns
    -------
    (H, W) bool
    """
    smooth = _smooth(rgb, mpp)
    glass = cv2.inRange(smooth, background.astype(float) * (1 - LEAST_CONTRAST), np.full(3, 255.0))
    unscanned = cv2.inRange(smooth, np.zeros(3), np.zeros(3))
    tissue = ((glass == 0) & (unscanned == 0)).astype(np.uint8)
    return np.asarray(cv2.dilate(tissue, _margin(mpp)) > 0)


def without_margin(tissue: NDArray[np.bool_], mpp: float) -> NDArray[np.bool_]:
    """A `tissue_mask` taken back to the tissue's edge. The gaps that it has covered stay in."""
    return np.asarray(cv2.erode(tissue.view(np.uint8), _margin(mpp)) > 0)


def _margin(mpp: float) -> NDArray[np.uint8]:
    return np.ones((2 * int(np.ceil(MARGIN_UM / mpp)) + 1,) * 2, np.uint8)
