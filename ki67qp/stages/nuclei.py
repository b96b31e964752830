"""Turn a model's maps into nuclei and their measurements."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ..counts import IMMUNE, NEGATIVE, POSITIVE, STROMA, TUMOUR
from ..geometry import ellipse_points
from ..models import Maps, ModelSpec, StageModel
from ..models.stage_spec import BACKGROUND, DETECTED
from .stains import dab_density

Columns = dict[str, NDArray[Any]]

# Two centres are never closer than this.
SEPARATION_PX = 6
# The same for the peaks of a mask, and the nucleus that is assumed where no shape is given.
SEPARATION_UM, DIAMETER_UM = 3, 7
# A sunflower spiral: evenly spread points, which stop short of the uncertain rim.
_SAMPLES = 0.8 * np.sqrt((np.arange(24) + 0.5) / 24) * np.exp(2.39996j * np.arange(24))


def find_peaks(
    heat: NDArray[np.float32], threshold: float, radius: int
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Find the points of `heat` that are above `threshold` and the highest within `radius`.

    Returns their (N, 2) x and y, and the (N, 2) shifts to the summit between pixels.

    >>> heat = np.zeros((9, 9), np.float32)
    >>> heat[4, 2:4] = 1
    >>> [found.tolist() for found in find_peaks(heat, 0.5, 2)]
    [[[2, 4]], [[0.5, 0.0]]]
    """
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    disc = x * x + y * y <= radius * radius + 1
    # Of equal neighbours the first wins, so that a flat summit is one peak.
    earlier = (disc & (y * len(disc) + x < 0)).astype(np.uint8)
    later = np.ascontiguousarray(earlier[::-1, ::-1])
    peaks = (heat > threshold) & (heat > cv2.dilate(heat, earlier))
    peaks &= heat >= cv2.dilate(heat, later)
    rows, columns = (index + 1 for index in np.nonzero(peaks[1:-1, 1:-1]))
    # The vertex of the parabola through a peak and its two neighbours, on each axis.
    before = np.c_[heat[rows, columns - 1], heat[rows - 1, columns]] - heat[rows, columns, None]
    after = np.c_[heat[rows, columns + 1], heat[rows + 1, columns]] - heat[rows, columns, None]
    return np.c_[columns, rows], (after - before) / (-2 * (before + after))


def mask_peaks(
    mask: NDArray[np.bool_], shading: NDArray[np.float32], mpp: float
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """`find_peaks` for the nuclei of a mask: the points deepest in it.

    Within a clump, where all is deep, `shading` from 0 to 1 decides.
    """
    depth_um = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5) * np.float32(mpp)
    heat = np.minimum(depth_um, DIAMETER_UM / 2) + 2 * shading * mask
    heat = cv2.GaussianBlur(heat, (0, 0), 0.8 / mpp) * mask
    return find_peaks(heat, 0, max(1, round(SEPARATION_UM / mpp)))


def measure_nuclei(
    rgb: NDArray[np.uint8], background: NDArray[np.float32], maps: Maps, spec: ModelSpec
) -> Columns:
    """Find and measure the nuclei of one image.

    Parameters
    ----------
    rgb : (H, W, 3) uint8
        Pixels at the model's scale.
    background : (3,) float32
        The colour of glass.
    maps : dict of (C, h, w) float32
        The model's outputs for `rgb`.
    spec : ModelSpec

    Returns
    -------
    dict of arrays with N rows
        `pixel`, the (x, y) of the pixel that owns each nucleus; `shift`, from that pixel's corner
        to the centre; the model's probabilities; the ellipse, in pixels; and the mean DAB density.
    """
    stride = len(rgb) // maps["centre"].shape[1]
    heat = np.asarray(cv2.GaussianBlur(maps["centre"][0], (3, 3), 0))
    cell, summit = find_peaks(heat, spec.centre_threshold, max(1, SEPARATION_PX // stride))
    pixel, shift = cell * stride, (summit + 0.5) * stride

    def at_centres(name: str) -> NDArray[np.float32]:
        x, y = (pixel // (len(rgb) // maps[name].shape[1])).T
        return maps[name][:, y, x]

    size, cos, sin = at_centres("shape")
    diameter = 2 * np.exp(size).clip(1, 15) / spec.mpp
    stretch = np.exp(np.hypot(cos, sin).clip(0, 0.7))
    major, minor, angle = (
        diameter * stretch,
        diameter / stretch,
        np.degrees(np.arctan2(sin, cos) / 2),
    )

    classes = dict(zip(spec.classes, at_centres("classes"), strict=True))
    return _with_dab(rgb, background, pixel, shift, (major, minor, angle)) | {
        "tumour_probability": classes[TUMOUR],
        "immune": classes[IMMUNE] > classes[STROMA],
        "positive_probability": at_centres("positive")[0],
    }


def detect_nuclei(
    rgb: NDArray[np.uint8], background: NDArray[np.float32], detector: StageModel
) -> Columns:
    """As `measure_nuclei`, for a detector whose map has a blob or a whole shape at each nucleus.

    A probability that the detector's classes do not give is NaN.
    """
    spec, found = detector.spec, detector.dense(detector.prepared(rgb, background))
    stride = len(rgb) // len(found)
    heat = found @ detector.channels(*set(DETECTED) - {BACKGROUND})
    cell, summit = mask_peaks(heat > spec.centre_threshold, heat, spec.mpp * stride)
    there = found[cell[:, 1], cell[:, 0]]

    def share(part: tuple[str, ...], rest: tuple[str, ...]) -> NDArray[np.float32]:
        if not all(detector.channels(*names).any() for names in (part, rest)):
            return np.full(len(cell), np.nan, np.float32)
        return there @ detector.channels(*part) / (there @ detector.channels(*part, *rest) + 1e-9)

    across = np.full(len(cell), DIAMETER_UM / spec.mpp)
    circles = across, across, np.zeros(len(cell))
    return _with_dab(rgb, background, cell * stride, (summit + 0.5) * stride, circles) | {
        "tumour_probability": share((TUMOUR, POSITIVE, NEGATIVE), (IMMUNE, STROMA)),
        "immune": there @ detector.channels(IMMUNE) > there @ detector.channels(STROMA),
        "positive_probability": share((POSITIVE,), (NEGATIVE,)),
    }


def _with_dab(
    rgb: NDArray[np.uint8],
    background: NDArray[np.float32],
    pixel: NDArray[np.intp],
    shift: NDArray[np.floating],
    ellipses: tuple[NDArray[np.floating], NDArray[np.floating], NDArray[np.floating]],
) -> Columns:
    spread = ellipse_points(*ellipses, _SAMPLES)
    x = pixel[:, :1] + np.floor(shift[:, :1] + spread.real).astype(int)
    y = pixel[:, 1:] + np.floor(shift[:, 1:] + spread.imag).astype(int)
    places = np.ravel_multi_index((y, x), rgb.shape[:2], mode="clip")
    samples = rgb.reshape(-1, 3).take(places, axis=0)
    columns = {"pixel": pixel, "shift": shift, "dab_od": dab_density(samples, background).mean(1)}
    return columns | dict(zip(("major", "minor", "angle_deg"), ellipses, strict=True))
