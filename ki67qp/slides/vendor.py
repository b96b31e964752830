"""Scanner formats that need OpenSlide: MRXS, DICOM, NDPI, SCN and others."""

from pathlib import Path

import numpy as np
import openslide
from numpy.typing import NDArray

from ..geometry import Box
from .reader import Level, Reader

CHUNK_PX = 256


def needs_openslide(path: Path) -> bool:
    """Whether this is a format that tifffile does not read as QuPath does."""
    return openslide.OpenSlide.detect_format(path) not in (None, "aperio", "generic-tiff")


class OpenSlideReader(Reader):
    """Crops the slide to its bounds, as QuPath does by default."""

    def __init__(self, path: Path, crop: bool = True) -> None:
        self._slide = slide = openslide.OpenSlide(path)
        stated = slide.properties
        names = [f"openslide.bounds-{name}" for name in ("x", "y", "width", "height")]
        bounds = [int(stated[name]) for name in names if crop and name in stated]
        self._x, self._y, width, height = bounds if len(bounds) == 4 else (0, 0, *slide.dimensions)
        self.levels = [
            Level(round(width / downsample), round(height / downsample), downsample)
            for downsample in slide.level_downsamples
        ]
        if "openslide.mpp-x" in stated and "openslide.mpp-y" in stated:
            self.stated_mpp = float(stated["openslide.mpp-x"]), float(stated["openslide.mpp-y"])
        self.dicom_series = stated.get("dicom.SeriesInstanceUID")

    def read(self, level: int, box: Box) -> NDArray[np.uint8]:
        # OpenSlide interpolates by where a read starts. Reading on a fixed grid makes each
        # pixel the same whichever box asks for it.
        grid, downsample = Box.around(box, 1, CHUNK_PX), self.levels[level].downsample
        rgba = np.empty((grid.height, grid.width, 4), np.uint8)
        for chunk in grid.tiles(CHUNK_PX):
            start = self._x + round(chunk.x0 * downsample), self._y + round(chunk.y0 * downsample)
            region = self._slide.read_region(start, level, (CHUNK_PX, CHUNK_PX))
            rgba[chunk.slices(grid)] = np.asarray(region)
        return rgba[box.slices(grid)]

    def close(self) -> None:
        self._slide.close()
