"""Blocks for models whose reach is not known.

Blocks lie on a grid that the slide alone fixes. So, although a model may see differently in
different blocks, no tile size, thread count or ROI changes what it gives.
"""

import math
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from ..geometry import Box
from ..models import StageModel
from ..slides import BLOCK_PX, View
from .grid import Grid, widened
from .scene import Scene
from .survey import READ_PX

DENSE_PX = 512


@dataclass(frozen=True)
class Blocks:
    """Cores of `side` pixels of a view that cover `area`, read with `halo` before and after."""

    scene: Scene
    view: View
    area: Box
    side: int
    halo: tuple[int, int]

    @classmethod
    def even(cls, scene: Scene, mpp: float, side: int, halo: int, step: int = 1) -> "Blocks":
        """Cover the slide. The last cores are cut short, to a multiple of `step`."""
        view = scene.slide.view(mpp)
        area = Box.around(scene.slide.box, 1 / view.downsample, step)
        return cls(scene, view, area, side, (halo, halo))

    @classmethod
    def dense(cls, scene: Scene, model: StageModel, least_halo: int = 0) -> "Blocks":
        """Blocks of the sizes that a dense model takes."""
        spec = model.spec
        if model.fixed_px:
            side = model.fixed_px - 2 * spec.halo_px
            return cls.even(scene, spec.mpp, side, spec.halo_px, side)
        halo = math.ceil(max(spec.halo_px, least_halo) / spec.align_px) * spec.align_px
        return cls.even(scene, spec.mpp, DENSE_PX, halo, spec.align_px)

    def cores(self, limit: shapely.Geometry, margin_um: float = 0) -> list[Box]:
        grid = Grid(self.view, self.scene.survey, self.side, self.side)
        cores = [tile.overlap(self.area) for tile in grid.near(limit, margin_um, self.halo)]
        first = Box(0, 0, self.side, self.side).overlap(self.area)
        return [core for core in cores if core.width and core.height] or [first]

    def window(self, core: Box) -> Box:
        return widened(core, self.halo)

    def read(self, core: Box) -> NDArray[np.uint8]:
        """Read in parts, as a coarse view of a file without a pyramid spans many of its pixels."""
        box = self.window(core)
        whole, glass = Box.around(box, 1, BLOCK_PX), self.scene.survey.background.round()
        rgb = np.empty((whole.height, whole.width, 3), np.uint8)
        for part in whole.tiles(BLOCK_PX * max(1, READ_PX // self.view.span_px)):
            rgb[part.slices(whole)] = self.view.read(part, glass)
        return rgb[box.slices(whole)]
