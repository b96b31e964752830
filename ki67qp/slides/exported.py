"""Pixels that QuPath has exported for ki67qp, as a folder of PNG tiles named `x-y.png`."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..geometry import Box
from .reader import Level, Reader

TILE_PX = 1024


class ExportedReader(Reader):
    """Only the level at `downsample` exists, so it must be as fine as any that is asked for."""

    def __init__(self, folder: Path, size: tuple[int, int], downsample: int) -> None:
        self._folder, self._tile = folder, lru_cache(maxsize=32)(self._decode)
        self.levels = [Level(size[0] // d, size[1] // d, d) for d in sorted({1, downsample})]

    def _decode(self, x: int, y: int) -> NDArray[np.uint8]:
        with Image.open(self._folder / f"{x}-{y}.png") as tile:
            return np.asarray(tile.convert("RGB"))

    def read(self, level: int, box: Box) -> NDArray[np.uint8]:
        if level != len(self.levels) - 1:
            raise ValueError("the pixels were exported at a lower resolution")
        rgb = np.empty((box.height, box.width, 3), np.uint8)
        for tile in Box.around(box, 1, TILE_PX).tiles(TILE_PX):
            part = tile.overlap(box)
            rgb[part.slices(box)] = self._tile(tile.x0, tile.y0)[part.slices(tile)]
        return rgb
