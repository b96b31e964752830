"""Which tiles to work on."""

from dataclasses import dataclass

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


def widened(box: Box, by: tuple[int, int]) -> Box:
    return Box(box.x0 - by[0], box.y0 - by[0], box.x1 + by[1], box.y1 + by[1])
