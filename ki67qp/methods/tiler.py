"""Run a full model on the tiles of a slide.

A tile is read with a halo that covers all that its results depend on, and owns the nuclei whose
peak lies in its core. So each nucleus is found once, and the same whatever the tiles are.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Polygon

from ..clipping import joined
from ..geometry import Box, areas_in, polygons_above
from ..models import Maps, Model
from ..slides import View
from ..stages.nuclei import Columns, measure_nuclei
from .counting import owned
from .grid import Grid
from .loop import TileLoop
from .scene import Scene
from .survey import Survey

# The tumour map is outlined on cells of this many of the model's pixels.
CELL_PX = 8
# How far beyond its core a tile uses the model's maps, for peaks and outlines.
REACH_PX = 16
# For an image that would otherwise leave cores idle.
SMALL_TILE_PX = 1024


@dataclass(frozen=True)
class Tiler:
    """Works in the pixels of `view`, and hands back full-resolution coordinates."""

    view: View
    survey: Survey
    model: Model
    sample: list[Box]

    @classmethod
    def of(cls, scene: Scene, model: Model) -> "Tiler":
        view = scene.slide.view(model.spec.mpp)
        return cls(view, scene.survey, model, scene.sample.blocks_in(view, model.spec.align_px))

    def _aligned(self, pixels: int) -> int:
        return math.ceil(pixels / self.model.spec.align_px) * self.model.spec.align_px

    @property
    def halo_px(self) -> int:
        return self._aligned(self.model.spec.halo_px + REACH_PX)

    def window(self, core: Box) -> Box:
        """What is read for a core."""
        return core.grown(self.halo_px)

    def cores(self, limit: shapely.Geometry, margin_um: float, loop: TileLoop) -> list[Box]:
        """The tiles with tissue near `limit`. There is always one, so the table has columns."""
        for tile_px in (loop.tile_px, min(loop.tile_px, SMALL_TILE_PX)):
            grid = Grid(self.view, self.survey, self._aligned(tile_px), self.model.spec.align_px)
            if len(tiles := grid.near(limit, margin_um, (REACH_PX, REACH_PX))) >= loop.cores:
                break
        return [grid.trimmed(tile, REACH_PX) for tile in tiles]

    def read(self, core: Box) -> NDArray[np.uint8]:
        return self.view.read(self.window(core), self.survey.background.round())

    def work(self, core: Box, rgb: NDArray[np.uint8]) -> tuple[Columns, list[Polygon]]:
        """The nuclei that a core owns, and its pieces of the tumour regions."""
        maps = self.model(rgb, self.survey.background)
        return self.nuclei(core, rgb, maps), self._regions(core, maps["tumour"][0])

    def nuclei(self, core: Box, rgb: NDArray[np.uint8], maps: Maps) -> Columns:
        nuclei = measure_nuclei(rgb, self.survey.background, maps, self.model.spec)
        return owned(nuclei, core, self.window(core), self.view, self.survey, self.sample)

    def joined(self, cores: list[Box], pieces: list[Polygon]) -> list[Polygon]:
        scale = self.view.downsample
        return joined(pieces, shapely.box(*np.transpose(cores) * scale), CELL_PX * scale)

    def _regions(self, core: Box, probability: NDArray[np.float32]) -> list[Polygon]:
        window = Box.around(self.window(core), 1 / CELL_PX)
        # One more cell on each side makes the outlines of neighbouring tiles overlap.
        cells = Box.around(core, 1 / CELL_PX).grown(1)
        coarse = cv2.resize(
            probability, (window.width, window.height), interpolation=cv2.INTER_AREA
        )
        scale = CELL_PX * self.view.downsample
        y, x = np.ogrid[cells.y0 : cells.y1, cells.x0 : cells.x1]
        tissue = self.survey.tissue_at((x + 0.5) * scale, (y + 0.5) * scale)
        polygons = polygons_above(coarse[cells.slices(window)] * tissue, 0.5, cells)
        # Rounding makes the copies of a vertex in two tiles equal.
        return areas_in(shapely.transform(polygons, lambda points: (points * scale).round(2)))
