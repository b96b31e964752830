"""Draw a result over its image."""

import cv2
from PIL import Image

from ..counts import IMMUNE, NUCLEUS_CLASSES, STROMA
from ..results import Result
from .geojson import CIRCLES
from .geojson import COLOURS as CLASS_COLOURS
from .sheet import (
    ARTEFACT,
    COLOURS,
    HOTSPOT,
    LEAST_PAGE_PX,
    REGION,
    ROI,
    Sheet,
    captioned,
    rings_of,
)

LEAST_SIDE_PX = 1400


def draw_overlay(result: Result) -> Image.Image:
    """Return the picture with regions, nuclei and hotspots marked, above a caption and a key."""
    sheet = Sheet.fitted(result.picture, max(LEAST_SIDE_PX, *result.picture.rgb.shape))
    rgb, close_up = sheet.rgb, sheet.is_close(result.mpp)
    areas = {
        REGION: rings_of(result.tumour),
        HOTSPOT: rings_of([spot.polygon for spot in result.hotspots] or None),
        ARTEFACT: rings_of(list(result.artefacts.values()) or None),
        ROI: rings_of(result.roi),
    }
    tinted = rgb.copy()
    for name in [ARTEFACT] if close_up else [REGION, ARTEFACT]:
        sheet.fill(tinted, areas[name], COLOURS[name])
    cv2.addWeighted(rgb, 0.8, tinted, 0.2, 0, rgb)
    sheet.nuclei(rgb, result, COLOURS)
    for name, rings in areas.items():
        sheet.outline(rgb, rings, COLOURS[name], 4 if name == HOTSPOT else 1 + close_up)
    key = {n: c for n, c in COLOURS.items() if n in (*NUCLEUS_CLASSES, REGION) or areas[n]}
    if result.index_by == "area":  # only the nuclei of the tumour are measured
        del key[IMMUNE], key[STROMA]
    if result.circles is not None:
        circles = result.circle_outlines()
        # A dark edge tells them from a region's outline.
        sheet.outline(rgb, circles, COLOURS[ROI], 7 if close_up else 2)
        for grade, name in CIRCLES.items():
            key[f"{grade} circle"] = colour = CLASS_COLOURS[name]
            sheet.outline(rgb, circles[result.circles["grade"] == grade], colour, 1 + 2 * close_up)
    unit = max(rgb.shape[1], LEAST_PAGE_PX) // 80
    return captioned(Image.fromarray(rgb), f"{result}. Research use only.", key, unit)
