"""Pictures and maps that know where on the slide they lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Polygon

from .geometry import Box, areas_in, polygons_above

Colour = tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Picture:
    """A reduced part of a slide, and where it lies."""

    rgb: NDArray[np.uint8]
    origin: tuple[float, float]
    downsample: float

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        return Heatmap(self.rgb[..., 0], self.origin, self.downsample).bounds

    def cut(self, bounds: Sequence[float]) -> "Picture":
        """The part within full-resolution bounds, which must reach into it."""
        box = Box.around(np.subtract(bounds, np.tile(self.origin, 2)), 1 / self.downsample)
        box = box.grown(1).overlap(Box(0, 0, *self.rgb.shape[1::-1]))
        x, y = (np.multiply(box[:2], self.downsample) + self.origin).tolist()
        return Picture(self.rgb[box.slices()], (x, y), self.downsample)


@dataclass(frozen=True, eq=False)
class Heatmap:
    """Values on square cells, each `downsample` full-resolution pixels wide, from `origin` on."""

    values: NDArray[Any]
    origin: tuple[float, float]
    downsample: float

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        (x, y), (rows, columns) = self.origin, self.values.shape
        return x, y, x + columns * self.downsample, y + rows * self.downsample

    def cells(
        self, x: NDArray[np.floating], y: NDArray[np.floating]
    ) -> tuple[NDArray[np.intp], ...]:
        """The rows and columns of full-resolution points, or the nearest for those outside."""
        return tuple(
            ((at - start) / self.downsample).astype(np.intp).clip(0, cells - 1)
            for at, start, cells in zip((y, x), self.origin[::-1], self.values.shape, strict=True)
        )

    def at(self, x: NDArray[np.floating], y: NDArray[np.floating]) -> NDArray[Any]:
        return self.values[self.cells(x, y)]

    def above(self, level: float, beyond: int = 2) -> list[Polygon]:
        """Outline where the values exceed `level`, and carry the edge on for `beyond` cells."""
        rows, columns = self.values.shape
        padded = np.pad(self.values, beyond, "edge")
        polygons = polygons_above(padded, level, Box(0, 0, columns, rows).grown(beyond))
        polygons = shapely.simplify(polygons, 0)  # a mask's outline has many points in a line
        return areas_in(shapely.transform(polygons, lambda p: p * self.downsample + self.origin))


class Band(NamedTuple):
    """The values above `level`, up to the next band's."""

    level: float
    name: str
    colour: Colour


class Stage(NamedTuple):
    """What one stage of a method found, for a picture."""

    title: str
    heatmap: Heatmap
    bands: tuple[Band, ...]
