"""A cropped or turned view of another reader."""

import numpy as np
from numpy.typing import NDArray

from ..geometry import Box
from .reader import Level, Reader


class _Wrapper(Reader):
    def __init__(self, inner: Reader) -> None:
        self.inner, self.stated_mpp = inner, inner.stated_mpp

    def close(self) -> None:
        self.inner.close()


class Cropped(_Wrapper):
    def __init__(self, inner: Reader, region: Box) -> None:
        super().__init__(inner)
        self._parts = [
            Box(*(round(corner / level.downsample) for corner in region)).overlap(
                Box(0, 0, *level[:2])
            )
            for level in inner.levels
        ]
        self.levels = [
            Level(part.width, part.height, level.downsample)
            for part, level in zip(self._parts, inner.levels, strict=True)
        ]

    def read(self, level: int, box: Box) -> NDArray[np.uint8]:
        x, y = self._parts[level][:2]
        return self.inner.read(level, Box(box.x0 + x, box.y0 + y, box.x1 + x, box.y1 + y))


class Turned(_Wrapper):
    """Turned clockwise by `quarters`."""

    def __init__(self, inner: Reader, quarters: int) -> None:
        super().__init__(inner)
        self._quarters = quarters
        self.levels = [
            Level(height, width, downsample) if quarters % 2 else Level(width, height, downsample)
            for width, height, downsample in inner.levels
        ]

    def read(self, level: int, box: Box) -> NDArray[np.uint8]:
        width, height, _ = self.levels[level]
        for _ in range(self._quarters):  # turn the box back
            box = Box(box.y0, width - box.x1, box.y1, width - box.x0)
            width, height = height, width
        return np.ascontiguousarray(np.rot90(self.inner.read(level, box), -self._quarters))
