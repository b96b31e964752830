"""The default method: one network gives tumour regions and classed nuclei.

A tile is read with a halo that covers all that its results depend on, and owns the nuclei whose
peak lies in its core. So each nucleus is found once, and the same whatever the tiles are.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from shapely import MultiPolygon, Polygon

from ..geometry import Box, areas_in, locate, polygons_above, snapped, without_specks
from ..models import Model
from ..results import IMMUNE, NEGATIVE, NUCLEUS_CLASSES, POSITIVE, STROMA
from ..slides import Slide, View
from ..stages.nuclei import Columns, measure_nuclei
from .loop import TileLoop
from .survey import Survey

# The tumour map is outlined on cells of this many of the model's pixels.
CELL_PX = 8
# How far beyond its core a tile uses the model's maps, for peaks and outlines.
REACH_PX = 16
# Smaller tumour regions and holes, of about two cells, are noise.
LEAST_REGION_UM2 = 500
# Tiles this near a ROI are scored too, so that a region that it cuts is not taken for a speck.
ROI_MARGIN_UM = 100


def find_tumour_and_nuclei(
    slide: Slide, survey: Survey, roi: MultiPolygon | None, model: Model, loop: TileLoop
) -> tuple[MultiPolygon, pd.DataFrame]:
    """Return the tumour regions and the table of nuclei, inside `roi` if there is one."""
    tiler = _Tiler(slide.view(model.spec.mpp), survey, model)
    limit = MultiPolygon([shapely.box(*slide.box)]) if roi is None else roi
    found = list(loop.run("Scoring", tiler.cores(limit, loop.tile_px), tiler.read, tiler.work))

    pieces = [piece for _, polygons in found for piece in polygons]
    joined = areas_in(shapely.disjoint_subset_union_all(pieces))
    tumour = snapped(without_specks(joined, LEAST_REGION_UM2 / slide.mpp**2), limit)
    nuclei = pd.DataFrame(
        {
            name: np.concatenate([columns.pop(name) for columns, _ in found])
            for name in list(found[0][0])
        }
    )
    inside = locate(limit.geoms, nuclei["x"].to_numpy(), nuclei["y"].to_numpy()) >= 0
    return tumour, _classified(nuclei[inside].sort_values(["y", "x"], ignore_index=True), tumour)


@dataclass(frozen=True)
class _Tiler:
    """Works in the pixels of `view`, and hands back full-resolution coordinates."""

    view: View
    survey: Survey
    model: Model

    def _aligned(self, pixels: int) -> int:
        return math.ceil(pixels / self.model.spec.align_px) * self.model.spec.align_px

    def _window(self, core: Box) -> Box:
        return core.grown(self._aligned(self.model.spec.halo_px + REACH_PX))

    def cores(self, limit: MultiPolygon, tile_px: int) -> list[Box]:
        """The tiles with tissue near `limit`. There is always one, so the table has columns."""
        scale, margin = self.view.downsample, ROI_MARGIN_UM / self.view.slide.mpp
        near = Box.around(limit.bounds, 1).grown(round(margin)).overlap(self.view.slide.box)
        area = Box.around(near, 1 / scale, self.model.spec.align_px)
        shapely.prepare(limit)

        def wanted(core: Box) -> bool:
            bounds = [corner * scale for corner in core.grown(REACH_PX)]
            return self.survey.tissue_in(bounds) and limit.dwithin(shapely.box(*bounds), margin)

        cores = list(area.tiles(self._aligned(tile_px)))
        return [core for core in cores if wanted(core)] or cores[:1]

    def read(self, core: Box) -> NDArray[np.uint8]:
        return self.view.read(self._window(core), self.survey.background.round())

    def work(self, core: Box, rgb: NDArray[np.uint8]) -> tuple[Columns, list[Polygon]]:
        maps = self.model(rgb, self.survey.background)
        nuclei = measure_nuclei(rgb, self.survey.background, maps, self.model.spec)
        return self._owned(core, nuclei), self._regions(core, maps["tumour"][0])

    def _owned(self, core: Box, nuclei: Columns) -> Columns:
        pixel = nuclei.pop("pixel") + self._window(core)[:2]
        x, y = ((pixel + nuclei.pop("shift")) * self.view.downsample).round(2).T
        owned = ((pixel >= core[:2]) & (pixel < core[2:])).all(axis=1) & self.survey.tissue_at(x, y)
        nuclei |= {f"{axis}_um": nuclei.pop(axis) * self.view.mpp for axis in ("major", "minor")}
        return {name: column[owned] for name, column in (nuclei | {"x": x, "y": y}).items()}

    def _regions(self, core: Box, probability: NDArray[np.float32]) -> list[Polygon]:
        window = Box.around(self._window(core), 1 / CELL_PX)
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


def _classified(nuclei: pd.DataFrame, tumour: MultiPolygon) -> pd.DataFrame:
    """A nucleus is tumour if it both looks like it and lies in a tumour region."""
    region = locate(tumour.geoms, nuclei["x"].to_numpy(), nuclei["y"].to_numpy()) + 1
    is_tumour = (region > 0) & (nuclei["tumour_probability"] > 0.5)
    positive = nuclei["positive_probability"] > 0.5
    cases = {POSITIVE: is_tumour & positive, NEGATIVE: is_tumour, IMMUNE: nuclei["immune"]}
    codes = np.select(
        list(cases.values()),
        [NUCLEUS_CLASSES.index(name) for name in cases],
        NUCLEUS_CLASSES.index(STROMA),
    )
    calls = {"class": pd.Categorical.from_codes(codes, NUCLEUS_CLASSES), "positive": positive}
    decimals = {"dab_od": 3, "tumour_probability": 3, "positive_probability": 3}
    decimals |= {"major_um": 1, "minor_um": 1, "angle_deg": 0}
    measurements = nuclei[list(decimals)].astype(float).round(decimals)
    return nuclei[["x", "y"]].assign(**calls, region=region).join(measurements)
