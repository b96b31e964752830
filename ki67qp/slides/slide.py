"""A calibrated slide, and views of it at other pixel sizes."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..geometry import Box
from .reader import Reader, decoding, on_white

# A view's boxes have their corners on multiples of this.
BLOCK_PX = 16
# A level still serves when its pixels are this much larger than asked for.
LEVEL_TOLERANCE = 1.1


@dataclass(frozen=True)
class Slide:
    """An open image whose pixel size is known. `source` names it in messages."""

    source: str
    reader: Reader
    mpp: float

    @property
    def box(self) -> Box:
        """The image at full resolution."""
        return Box(0, 0, *self.reader.levels[0][:2])

    def view(self, mpp: float) -> "View":
        """See the slide at about `mpp`, through the coarsest level that serves."""
        wanted = mpp / self.mpp
        serving = [
            (level.downsample, index)
            for index, level in enumerate(self.reader.levels)
            if level.downsample <= wanted * LEVEL_TOLERANCE
        ]
        downsample, index = max(serving, default=(1, 0))
        return View(self, index, max(1, round(BLOCK_PX * wanted / downsample)))


@dataclass(frozen=True)
class View:
    """A slide resampled so that `span_px` pixels of one level make `BLOCK_PX` pixels.

    Rounding the scale like this moves the pixel size by about 3 % at most. In return each block
    starts on a whole pixel of the level, so its values do not depend on the box that it is read in.
    """

    slide: Slide
    level: int
    span_px: int

    @property
    def downsample(self) -> float:
        """Full-resolution pixels per pixel of the view."""
        return self.slide.reader.levels[self.level].downsample * self.span_px / BLOCK_PX

    @property
    def mpp(self) -> float:
        return self.slide.mpp * self.downsample

    def read(self, box: Box, fill: ArrayLike) -> NDArray[np.uint8]:
        """Return (H, W, 3) RGB for a box of whole blocks, with `fill` beyond the image."""
        # Enlarging mixes in the pixels beyond a box's edge.
        around = box.grown(BLOCK_PX if self.span_px < BLOCK_PX else 0)
        return np.ascontiguousarray(self._resampled(around, fill)[box.slices(around)])

    def _resampled(self, box: Box, fill: ArrayLike) -> NDArray[np.uint8]:
        reader = self.slide.reader
        wanted = Box(*(corner // BLOCK_PX * self.span_px for corner in box))
        inside = wanted.overlap(Box(0, 0, *reader.levels[self.level][:2]))
        if inside == wanted:
            rgb = self._read(inside)
        else:
            rgb = np.empty((wanted.height, wanted.width, 3), np.uint8)
            rgb[:] = np.tile(fill, (wanted.width, 1))
            if inside.width and inside.height:
                rgb[inside.slices(wanted)] = self._read(inside)
        if self.span_px == BLOCK_PX:
            return rgb
        # Near a factor of one, averaging areas is nearly interpolation, which is far faster.
        mode = cv2.INTER_AREA if self.span_px > 1.2 * BLOCK_PX else cv2.INTER_LINEAR
        return np.asarray(cv2.resize(rgb, (box.width, box.height), interpolation=mode))

    def _read(self, box: Box) -> NDArray[np.uint8]:
        with decoding(self.slide.source):
            return on_white(self.slide.reader.read(self.level, box))
