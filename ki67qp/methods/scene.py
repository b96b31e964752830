"""What every method is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import shapely
from shapely import MultiPolygon

from ..geometry import Box, filled
from ..maps import Band, Heatmap, Picture, Stage
from ..slides import BLOCK_PX, Slide
from ..stages import faults
from .artefacts import Artefacts, Inspector
from .grid import Grid
from .loop import TILE_PX, TileLoop
from .sample import Sample, take_sample
from .survey import Survey, read_picture

# Tiles this near a ROI are scored too, so that a region that it cuts is not taken for a speck.
ROI_MARGIN_UM = 100


@dataclass(frozen=True, eq=False)
class Scene:
    """A surveyed slide, the region to score, and how the work is divided."""

    slide: Slide
    survey: Survey
    roi: MultiPolygon | None
    loop: TileLoop
    # A person's changes to the tumour, for methods that measure no nuclei outside it.
    amend: Callable[[MultiPolygon], MultiPolygon] = field(default=lambda tumour: tumour)

    @cached_property
    def limit(self) -> MultiPolygon:
        return MultiPolygon([shapely.box(*self.slide.box)]) if self.roi is None else self.roi

    @cached_property
    def picture(self) -> Picture:
        if self.roi is None:
            return self.survey.overview
        return read_picture(self.slide, self.roi.bounds, self.loop)

    @cached_property
    def inspector(self) -> Inspector:
        return Inspector(self.slide.view(faults.MPP), self.survey)

    @cached_property
    def sample(self) -> Sample:
        return take_sample(self.inspector, self.loop)

    @cached_property
    def artefacts(self) -> Artefacts:
        """Those in and near `limit`, by a reading of their own."""
        inspector = self.inspector
        cores = Grid(inspector.view, self.survey, TILE_PX, BLOCK_PX).near(self.limit, ROI_MARGIN_UM)
        found = self.loop.run("Finding artefacts", cores, inspector.read, inspector.work)
        return inspector.joined(found)

    def canvas(self) -> Heatmap:
        """Zeros on the pixels of `picture`."""
        picture = self.picture
        return Heatmap(
            np.zeros(picture.rgb.shape[:2], np.uint8), picture.origin, picture.downsample
        )

    def region_stage(self, title: str, area: MultiPolygon) -> Stage:
        canvas = self.canvas()
        box = Box(*(round(corner / canvas.downsample) for corner in canvas.bounds))
        canvas.values[filled(area, box, canvas.downsample)] = 1
        return Stage(title, canvas, (Band(0, "Counted", (255, 190, 0)),))


@dataclass(frozen=True, eq=False)
class Findings:
    """The fields of a `Result` that a method fills. `record` joins its provenance."""

    tumour: MultiPolygon
    nuclei: pd.DataFrame
    record: dict[str, Any]
    artefacts: Artefacts
    flags: tuple[str, ...] = ()
    tumour_map: Heatmap | None = None
    stages: tuple[Stage, ...] = ()
    circles: pd.DataFrame | None = None


Method = Callable[[Scene], Findings]
