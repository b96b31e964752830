"""Measure the stained area of the nuclei in tumour regions, as both papers do."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from shapely import MultiPolygon

from ..geometry import Box, filled
from ..maps import Band, Stage
from ..stages.cells import Mask, measure_pieces, piece_sums
from .blocks import Blocks
from .counting import DECIMALS, classified
from .scene import Findings

# Gives the masks of all nuclei and of the positive ones, from pixels and the mask of the tumour.
Segmenter = Callable[[NDArray[np.uint8], Mask], tuple[Mask, Mask]]

AREAS = {"area_um2": 3, "dab_area_um2": 3}
BANDS = (Band(0, "Negative", (0, 80, 220)), Band(1, "Positive", (255, 60, 30)))


def stained_areas(blocks: Blocks, tumour: MultiPolygon, segment: Segmenter) -> Findings:
    """A row for each piece of about one nucleus, with its areas, and the stage's picture."""
    scene, view = blocks.scene, blocks.view
    canvas = scene.canvas()
    along = [
        (start + (np.arange(cells) + 0.5) * canvas.downsample) // view.downsample
        for start, cells in zip(canvas.origin[::-1], canvas.values.shape, strict=True)
    ]

    def work(core: Box, rgb: NDArray[np.uint8]) -> pd.DataFrame:
        window = blocks.window(core)
        within = filled(tumour, window, view.downsample)
        nuclei, positive = (mask & within for mask in segment(rgb, within))
        # The canvas's pixels that lie in this core, and in no other.
        rows, columns = (
            slice(*np.searchsorted(a, core[n::2])) for a, n in zip(along, (1, 0), strict=True)
        )
        at = np.ix_(
            along[0][rows].astype(int) - window.y0, along[1][columns].astype(int) - window.x0
        )
        canvas.values[rows, columns] = np.add(nuclei[at], positive[at], dtype=np.uint8)
        masks, glass = (nuclei, positive), scene.survey.background
        sums = piece_sums(rgb, glass, masks, core.slices(window), view.mpp)
        return sums.assign(x=sums["x"] + window.x0, y=sums["y"] + window.y0)

    sums = pd.concat(scene.loop.run("Measuring nuclei", blocks.cores(tumour), blocks.read, work))
    pieces = measure_pieces(sums, view.mpp).assign(
        tumour_probability=np.nan, positive_probability=np.nan, immune=False
    )
    pieces[["x", "y"]] = (pieces[["x", "y"]] + 0.5) * view.downsample
    pieces = pieces.round({"x": 2, "y": 2} | DECIMALS | AREAS)
    table = classified(pieces, tumour, pieces["positive"]).join(pieces[list(AREAS)])
    record = {"dab_threshold": None, "dab_threshold_source": "method"}
    return Findings(
        tumour, table, record, scene.artefacts, stages=(Stage("Nuclei", canvas, BANDS),)
    )
