"""The DCIS paper's stain channels, and their thresholds."""

import itertools
from dataclasses import dataclass

import cv2
import numpy as np
import skimage
from numpy.typing import NDArray

LEVELS = 4096
# As in scikit-image 0.15, which the paper used. Later versions take the logarithm of the light
# itself, and with that the darkest nuclei decide Otsu's threshold.
_ABSORBED = -np.log(np.arange(256, dtype=np.float32) / 255 + 2)
_UNMIX = np.linalg.inv([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]]).T[[2, 0]]
_EXTREMES = np.array(list(itertools.product(_ABSORBED[[0, 255]], repeat=3))) @ _UNMIX.T
_TO_LEVELS = np.c_[_UNMIX, -_EXTREMES.min(0)] * (LEVELS - 1) / np.ptp(_EXTREMES, axis=0)[:, None]


def stain_levels(rgb: NDArray[np.uint8]) -> NDArray[np.uint16]:
    """Deconvolve (H, W, 3) pixels to (H, W, 2) DAB and haematoxylin, in `LEVELS` even steps."""
    return np.rint(cv2.transform(cv2.LUT(rgb, _ABSORBED), _TO_LEVELS)).astype(np.uint16)


def histogram(levels: NDArray[np.uint16]) -> NDArray[np.intp]:
    return np.bincount(levels.ravel(), minlength=LEVELS)


@dataclass(frozen=True)
class Channel:
    """One stain's lowest and highest level in an image, which its thresholds take as 0 and 1."""

    low: int
    high: int

    @classmethod
    def of(cls, counts: NDArray[np.intp]) -> "Channel":
        low, high = np.flatnonzero(counts)[[0, -1]].tolist() if counts.any() else (0, 0)
        return cls(low, max(high, low + 1))

    def threshold(self, counts: NDArray[np.intp], bias: float | None) -> float:
        """Otsu's threshold of a histogram, from 0 to 1; with a `bias`, the mean of the two."""
        level = self.high + 1  # nothing stands out of a single level
        if np.count_nonzero(counts) > 1:
            level = skimage.filters.threshold_otsu(hist=counts) + 0.5
        share = (level - self.low) / (self.high - self.low)
        return round(float(share if bias is None else (share + bias) / 2), 4)

    def level(self, threshold: float) -> float:
        return self.low + threshold * (self.high - self.low)
