"""The reasons to doubt an index that come from the image, and the measures behind them."""

import math

import cv2
import numpy as np
import pandas as pd
import shapely

from ..counts import LEAST_NUCLEI
from ..maps import Heatmap
from ..stages.faults import reduced
from .artefacts import Artefacts
from .scene import Findings, Scene

# Each measure, the range outside which it raises a flag, and that flag.
LIMITS = {
    "counterstain_od": (0.13, math.inf, "weak counterstain"),
    "background_dab_od": (-math.inf, 0.09, "high DAB background"),
    "non_nuclear_share": (0, 0.3, "non-nuclear staining"),
    "nucleus_um": (4.5, 11, "pixel size contradicted"),
    "outline_um": (4.5, 10.5, "pixel size contradicted"),
    "blurred_share": (0, 0.5, "out of focus"),
    "left_out_share": (0, 0.25, "much tissue left out"),
}
# The share that is left out is counted on a grid of this many points a side.
POINTS = 128
# Ink is taken to cover tissue where it fills a gap in the tissue of up to this width.
GAP_UM, GAP_CELL_UM = 2000, 32


def measures_of(scene: Scene, found: Findings) -> dict[str, float]:
    """The last two are of what was scored, and the others of the whole slide."""
    measures = {
        "blurred_share": scene.sample.artefacts.blurred_share,
        "outline_um": _outline_diameter(found.nuclei),
        "left_out_share": _left_out_share(scene, found.artefacts),
    }
    return scene.sample.staining | {name: m for name, m in measures.items() if m is not None}


def flags_of(measures: dict[str, float]) -> tuple[str, ...]:
    """
    >>> flags_of({"counterstain_od": 0.05, "nucleus_um": 8})
    ('weak counterstain',)
    """
    raised = (
        flag
        for name, (low, high, flag) in LIMITS.items()
        if name in measures and not low <= measures[name] <= high
    )
    return tuple(dict.fromkeys(raised))


def _outline_diameter(nuclei: pd.DataFrame) -> float | None:
    """The pieces that an index by area is cut into are not nuclei."""
    if len(nuclei) < LEAST_NUCLEI or "area_um2" in nuclei:
        return None
    return round(math.sqrt((nuclei["major_um"] * nuclei["minor_um"]).median()), 2)


def _left_out_share(scene: Scene, artefacts: Artefacts) -> float | None:
    if not scene.survey.tissue.any():
        return None
    if artefacts.is_empty:
        return 0.0
    x0, y0, x1, y1 = scene.limit.bounds
    steps = (np.arange(POINTS) + 0.5) / POINTS
    x, y = (a.ravel() for a in np.meshgrid(x0 + steps * (x1 - x0), y0 + steps * (y1 - y0)))
    tissue = _section(scene).at(x, y) & shapely.contains_xy(scene.limit, x, y)
    return round(float(artefacts.hold(x[tissue], y[tissue]).mean()), 3) if tissue.any() else None


def _section(scene: Scene) -> Heatmap:
    """The survey's tissue, less the ink that lies on glass."""
    survey = scene.survey
    if survey.clean is survey.tissue or not survey.clean.any():
        return survey.tissue_map
    mpp = survey.overview.downsample * scene.slide.mpp
    factor = math.ceil(GAP_CELL_UM / mpp)
    tissue, clean = (
        reduced(m.view(np.uint8) * 255, factor) > 127 for m in (survey.tissue, survey.clean)
    )
    # The opening removes the margin that the tissue mask has around ink.
    solid = cv2.morphologyEx(clean.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    reach = round(GAP_UM / 2 / mpp / factor)
    gap = np.ones((2 * reach + 1,) * 2, np.uint8)
    closed = cv2.morphologyEx(np.pad(solid, reach), cv2.MORPH_CLOSE, gap)
    section = tissue & (closed[reach:-reach, reach:-reach] > 0)
    return Heatmap(
        section if section.any() else tissue, (0, 0), survey.overview.downsample * factor
    )
