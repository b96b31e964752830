"""What is left out of the count: the survey's pen marks and folds, and the tiles' pigment and blur.

Pigment and blur are judged on a grid that the slide alone fixes, so no tile size or ROI moves them.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import MultiPolygon

from ..clipping import snapped
from ..geometry import Box, areas_in, filled, locate
from ..slides import View
from ..stages.cells import Mask
from ..stages.faults import DETAIL_PX, REACH_PX, SPECK_PX, detail, focus, pigment_cells, reduced
from .survey import Survey

# Focus is judged on squares of this side, if at least this many of their 64 cells have tissue.
SQUARE_PX, LEAST_CELLS = 128, 8


@dataclass(frozen=True)
class Artefacts:
    """Full-resolution shapes by kind. They may overlap, and are right only where it was looked."""

    kinds: Mapping[str, MultiPolygon]
    blurred_share: float | None  # of the squares whose focus could be judged

    @cached_property
    def _all(self) -> MultiPolygon:
        parts = shapely.get_parts(list(self.kinds.values()))
        return MultiPolygon(areas_in(shapely.disjoint_subset_union_all(parts)))

    @property
    def is_empty(self) -> bool:
        return self._all.is_empty

    def hold(self, x: NDArray[np.floating], y: NDArray[np.floating]) -> Mask:
        if self.is_empty:
            return np.zeros(len(x), bool)
        return locate(self._all.geoms, x, y) >= 0

    def mask(self, box: Box, scale: float) -> Mask:
        if self.is_empty:
            return np.zeros((box.height, box.width), bool)
        return filled(self._all, box, scale)

    def cut_from(self, area: MultiPolygon) -> MultiPolygon:
        return area if self.is_empty else snapped(area.geoms, self.around(area.envelope))

    def around(self, limit: shapely.Geometry) -> shapely.Geometry:
        """What they leave of `limit`."""
        return limit if self.is_empty else limit.difference(self._all)

    def within(self, limit: MultiPolygon) -> dict[str, MultiPolygon]:
        """The kinds with area in `limit`. What two share goes to the first."""
        parts: dict[str, MultiPolygon] = {}
        for kind, shape in self.kinds.items():
            part = snapped(shape.geoms, limit)
            for earlier in parts.values():
                part = MultiPolygon(areas_in(part.difference(earlier)))
            if not part.is_empty:
                parts[kind] = part
        return parts


class Faults(NamedTuple):
    """What one tile holds."""

    specks: NDArray[np.intp]  # the column and row of each cell with pigment
    squares: NDArray[np.float64]  # column, row, cells with tissue, and their two sums of detail


@dataclass(frozen=True)
class Inspector:
    """Looks for pigment and blur in the pixels of `view`, which has the `MPP` of those stages."""

    view: View
    survey: Survey

    def read(self, core: Box) -> NDArray[np.uint8]:
        return self.view.read(core.grown(REACH_PX), self.survey.background.round())

    def work(self, core: Box, rgb: NDArray[np.uint8]) -> Faults:
        """`rgb` has `core` in its middle, and at least `REACH_PX` around it."""
        window = core.grown((len(rgb) - core.height) // 2)
        return self.faults(core, reduced(rgb[core.grown(REACH_PX).slices(window)], 2))

    def faults(self, core: Box, half: NDArray[np.uint8]) -> Faults:
        """`half` is `core` and `REACH_PX` around it, reduced by two."""

        def own(cells: NDArray[Any], side: int) -> NDArray[Any]:
            return cells[REACH_PX // side : -REACH_PX // side, REACH_PX // side : -REACH_PX // side]

        pigment = own(pigment_cells(half, self.survey.background), SPECK_PX)
        y, x = np.divmod(np.flatnonzero(pigment), pigment.shape[1])
        x, y = x + core.x0 // SPECK_PX, y + core.y0 // SPECK_PX
        specks = np.c_[x, y][self._counts(x, y, SPECK_PX, 0)]

        y, x = np.ogrid[Box(*(corner // DETAIL_PX for corner in core)).slices()]
        # The edge of the image is sharp whatever the focus.
        counts = self._counts(x, y, DETAIL_PX, DETAIL_PX)
        sums = np.dstack([counts, own(detail(half), DETAIL_PX) * counts[..., None]]).astype(float)
        (rows, tops), (columns, lefts) = (
            np.unique(at * DETAIL_PX // SQUARE_PX, return_index=True) for at in (y, x)
        )
        sums = np.add.reduceat(np.add.reduceat(sums, tops), lefts, axis=1)
        return Faults(specks, np.dstack([*np.meshgrid(columns, rows), sums]).reshape(-1, 5))

    def _counts(self, x: NDArray[Any], y: NDArray[Any], side: int, edge_px: int) -> Mask:
        """Which cells have their middle on clean tissue, and over `edge_px` within the image."""
        scale = self.view.downsample
        x, y = (x + 0.5) * side * scale, (y + 0.5) * side * scale
        x0, y0, x1, y1 = self.view.slide.box.grown(-round(edge_px * scale))
        return self.survey.clean_map.at(x, y) & ((x > x0) & (x < x1)) & ((y > y0) & (y < y1))

    def joined(self, tiles: Iterable[Faults]) -> Artefacts:
        specks, parts = map(np.concatenate, zip(*tiles, strict=True))
        squares, square = np.unique(parts[:, 0] + 1j * parts[:, 1], return_inverse=True)
        sums = np.column_stack([np.bincount(square, column) for column in parts[:, 2:].T])
        enough = sums[:, 0] >= LEAST_CELLS
        judged, blurred = focus(sums[enough, 1:] / sums[enough, :1])
        squares = squares[enough][blurred]
        kinds = {
            "pigment": self._outlined(specks, SPECK_PX),
            "blur": self._outlined(np.c_[squares.real, squares.imag], SQUARE_PX),
        }
        share = round(float(blurred[judged].mean()), 3) if judged.any() else None
        return Artefacts({**self.survey.blots, **kinds}, share)

    def _outlined(self, cells: NDArray[Any], side: int) -> MultiPolygon:
        """The union of (N, 2) cells, by way of their runs along each row."""
        if not len(cells):
            return MultiPolygon()
        x, y = cells[np.lexsort(cells.T)].T
        first = np.r_[True, (np.diff(x) != 1) | (np.diff(y) != 0)]
        runs = shapely.box(x[first], y[first], x[np.roll(first, -1)] + 1, y[first] + 1)
        union, scale = shapely.disjoint_subset_union_all(runs), side * self.view.downsample
        parts = shapely.simplify(shapely.get_parts(union), 0)
        return MultiPolygon(areas_in(shapely.transform(parts, lambda p: (p * scale).round(2))))
