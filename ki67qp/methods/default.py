"""The default method: one network gives tumour regions and classed nuclei, and DAB positivity."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from shapely import MultiPolygon, Polygon

from ..geometry import Box
from ..models import Model, StageModel
from ..stages.faults import REACH_PX
from ..stages.nuclei import Columns
from .artefacts import Faults
from .counting import Positivity, classified, inside, table_of
from .detector import Detector
from .scene import ROI_MARGIN_UM, Findings, Scene
from .tiler import Tiler
from .tumour import Mapper, tidy_regions


@dataclass(frozen=True)
class Default:
    """The network does the stages that no other model is given for."""

    network: Model
    dab_threshold: float | None = None
    tumour_model: StageModel | None = None
    detector: Detector | None = None

    def __call__(self, scene: Scene) -> Findings:
        record, heatmap = {"method": "default"}, None
        if self.tumour_model is None:
            found = self._by_network(scene)
            if self.detector:
                record, found = record | found.record, self.detector(scene, found.tumour)
        else:
            record |= self.tumour_model.session.recorded("tumour_model")
            heatmap = Mapper(self.tumour_model)(scene)
            tumour = tidy_regions(heatmap.above(0.5), scene, scene.artefacts)
            found = (self.detector or self._by_network)(scene, tumour)
        return replace(found, record=record | found.record, tumour_map=heatmap)

    def _by_network(self, scene: Scene, given: MultiPolygon | None = None) -> Findings:
        """A nucleus must look like tumour and lie in a region; in `given` ones, all count."""
        tiler, inspector = Tiler.of(scene, self.network), scene.inspector
        # Looking for artefacts in the network's own tiles saves a reading.
        alone = given is None and self.detector is None
        inspects = alone and tiler.view == inspector.view and tiler.halo_px >= REACH_PX

        def work(core: Box, rgb: NDArray[np.uint8]) -> tuple[Columns, list[Polygon], list[Faults]]:
            return *tiler.work(core, rgb), [inspector.work(core, rgb)] if inspects else []

        cores = tiler.cores(scene.limit, ROI_MARGIN_UM, scene.loop)
        tiles, regions, faults = zip(
            *scene.loop.run("Scoring", cores, tiler.read, work), strict=True
        )
        artefacts = inspector.joined(chain(*faults)) if inspects else scene.artefacts
        tumour = given
        if tumour is None:
            tumour = tidy_regions(tiler.joined(cores, list(chain(*regions))), scene, artefacts)
        nuclei = table_of(tiles)
        if self.dab_threshold is None:
            positivity = positivity_of(tiler, scene, nuclei if scene.roi is None else None)
        else:
            positivity = Positivity(self.dab_threshold, "user")
        nuclei = inside(nuclei, scene.limit, artefacts)
        barred = (nuclei["tumour_probability"] <= 0.5) & (given is None)
        table = classified(nuclei, tumour, positivity(nuclei), barred)
        record = self.network.session.recorded("model") | positivity.record
        return Findings(tumour, table, record, artefacts)


def positivity_of(tiler: Tiler, scene: Scene, nuclei: pd.DataFrame | None = None) -> Positivity:
    """The model's way to call this slide. `nuclei`, those of the whole slide, saves a reading."""
    spec = tiler.model.spec
    if spec.dab_threshold is not None or spec.dab_share is None:
        return Positivity(spec.dab_threshold, "model")
    if nuclei is None:

        def measure(core: Box, rgb: NDArray[np.uint8]) -> Columns:
            return tiler.nuclei(core, rgb, tiler.model(rgb, tiler.survey.background))

        found = scene.loop.run("Measuring the stain", tiler.sample, tiler.read, measure)
        nuclei = table_of(list(found))
    return Positivity.of_slide(nuclei, spec.dab_share, scene.sample.artefacts)
