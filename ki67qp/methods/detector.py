"""Count the nuclei of tumour regions with a detector from elsewhere."""

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import MultiPolygon

from ..counts import NEGATIVE, POSITIVE
from ..geometry import Box
from ..models import StageModel
from ..stages.nuclei import Columns, detect_nuclei
from .blocks import Blocks
from .counting import Positivity, classified, inside, owned, table_of
from .scene import Findings, Scene

DAB_SHARE = 0.15  # as fitted for the shipped model


@dataclass(frozen=True)
class Detector:
    """A model of the kind `nuclei`, and the user's DAB threshold, if any."""

    model: StageModel
    dab_threshold: float | None

    def __call__(self, scene: Scene, tumour: MultiPolygon) -> Findings:
        blocks, survey = Blocks.dense(scene, self.model), scene.survey
        calls_them = {POSITIVE, NEGATIVE} <= set(self.model.spec.classes)
        by_slide = self.dab_threshold is None and not calls_them
        sample = scene.sample.blocks_in(blocks.view, 1) if by_slide else []

        def work(core: Box, rgb: NDArray[np.uint8]) -> Columns:
            found = detect_nuclei(rgb, survey.background, self.model)
            return owned(found, core, blocks.window(core), blocks.view, survey, sample)

        sampled = shapely.box(*np.reshape(sample, (-1, 4)).T * blocks.view.downsample)
        cores = blocks.cores(shapely.union_all([scene.limit, *sampled]))
        nuclei = table_of(list(scene.loop.run("Finding nuclei", cores, blocks.read, work)))
        if by_slide:
            positivity = Positivity.of_slide(nuclei, DAB_SHARE, scene.sample.artefacts)
        else:
            source = "model" if self.dab_threshold is None else "user"
            positivity = Positivity(self.dab_threshold, source)
        nuclei = inside(nuclei, scene.limit, scene.artefacts)
        table = classified(nuclei, tumour, positivity(nuclei), nuclei["tumour_probability"] <= 0.5)
        record = self.model.session.recorded("nuclei_model") | positivity.record
        return Findings(tumour, table, record, scene.artefacts)
