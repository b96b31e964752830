"""Which tiles to work on."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from ..geometry import Box
from ..slides import View
from .survey import Survey


@dataclass(frozen=True)
class Grid:
    """Tiles of `side` pixels of a view, which start on multiples of `anchor`."""

    view: View
    survey: Survey
    side: int
    anchor: int

    def near(
        self, limit: shapely.Geometry, margin_um: float, reach: tuple[int, int] = (0, 0)
    ) -> list[Box]:
        """The tiles that, with `reach` before and after, have tissue near `limit`.

        There is always one, so that a table of what they hold has columns.
        """
        scale, margin = self.view.downsample, margin_um / self.view.slide.mpp
        bounds = (0, 0, 1, 1) if limit.is_empty else limit.bounds
        near = Box.around(bounds, 1).grown(round(margin)).overlap(self.view.slide.box)
        shapely.prepare(limit)

        def wanted(tile: Box) -> bool:
            bounds = [corner * scale for corner in widened(tile, reach)]
            return self.survey.tissue_in(bounds) and limit.dwithin(shapely.box(*bounds), margin)

        tiles = list(Box.around(near, 1 / scale, self.anchor).tiles(self.side))
        return [tile for tile in tiles if wanted(tile)] or tiles[:1]

    def trimmed(self, tile: Box, reach: int) -> Box:
        """Without the rows and columns that have no tissue within `reach`."""
        ratio, tissue = self.view.downsample / self.survey.overview.downsample, self.survey.tissue
        cells = Box.around(tile.grown(reach), ratio).overlap(Box(0, 0, *tissue.shape[::-1]))
        x, y, width, height = cv2.boundingRect(tissue[cells.slices()].astype(np.uint8))
        # A cell more on each side, as the last of the overview stands for what lies beyond it.
        held = np.add([x - 1, y - 1, x + width + 1, y + height + 1], cells[:2] * 2) / ratio
        part = Box.around(held + reach * np.array([-1, -1, 1, 1]), 1, self.anchor).overlap(tile)
        return part if part.width and part.height else tile


def widened(box: Box, by: tuple[int, int]) -> Box:
    return Box(box.x0 - by[0], box.y0 - by[0], box.x1 + by[1], box.y1 + by[1])
