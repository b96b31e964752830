"""Draw a result over its image."""

from collections.abc import Iterable, Mapping

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from ..results import IMMUNE, NEGATIVE, NUCLEUS_CLASSES, POSITIVE, STROMA, Colour, Result
from .geojson import CIRCLES
from .geojson import COLOURS as CLASS_COLOURS

REGION, ROI = "Tumor region", "ROI"
# Chosen to stay apart with the common kinds of colour blindness, and to show on blue and brown.
COLOURS = {
    POSITIVE: (255, 60, 30),
    NEGATIVE: (0, 80, 220),
    IMMUNE: (0, 190, 150),
    STROMA: (110, 110, 110),
    REGION: (255, 190, 0),
    ROI: (0, 0, 0),
}
LEAST_SIDE_PX, LEAST_PAGE_PX = 1400, 900
# In larger pixels a nucleus is drawn as a dot.
COARSEST_OUTLINE_MPP = 1.0
_FRACTION_BITS = 4


def draw_overlay(result: Result) -> Image.Image:
    """Return the picture with regions and nuclei marked, above a caption and a key."""
    picture = result.picture
    zoom = min(4, -(-LEAST_SIDE_PX // max(picture.rgb.shape)))
    rgb = cv2.resize(picture.rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    scale = zoom / picture.downsample

    def placed(points: NDArray[np.float64]) -> NDArray[np.float64]:
        return (points - picture.origin) * scale

    def fixed(rings: Iterable[NDArray[np.float64]]) -> list[NDArray[np.int32]]:
        # OpenCV takes fixed-point coordinates, with whole numbers at pixel centres.
        return [((placed(ring) - 0.5) * 2**_FRACTION_BITS).astype(np.int32) for ring in rings]

    def outline(rings: Iterable[NDArray[np.float64]], colour: Colour, width: int) -> None:
        cv2.polylines(rgb, fixed(rings), True, colour, width, cv2.LINE_AA, _FRACTION_BITS)

    close_up = result.mpp / scale <= COARSEST_OUTLINE_MPP
    if close_up:
        outlines = result.outlines()
        for name in reversed(NUCLEUS_CLASSES):
            width = 2 if name == POSITIVE and zoom > 1 else 1
            outline(outlines[result.nuclei["class"] == name], COLOURS[name], width)
    else:
        tinted = rgb.copy()
        cv2.fillPoly(tinted, fixed(_rings(result.tumour)), COLOURS[REGION], shift=_FRACTION_BITS)
        cv2.addWeighted(rgb, 0.8, tinted, 0.2, 0, rgb)
        # All classes are drawn in one pass, so that none covers the others.
        x, y = placed(result.nuclei[["x", "y"]].to_numpy()).astype(int).T
        colours = np.array([COLOURS[name] for name in NUCLEUS_CLASSES], np.uint8)
        at = y.clip(0, rgb.shape[0] - 1), x.clip(0, rgb.shape[1] - 1)
        rgb[at] = colours[result.nuclei["class"].cat.codes]
    for name, area in [(REGION, result.tumour), (ROI, result.roi)]:
        outline(_rings(area), COLOURS[name], 2 if close_up else 1)
    key = {
        name: colour for name, colour in COLOURS.items() if name != ROI or result.roi is not None
    }
    if result.index_by == "area":  # only the nuclei of the tumour are measured
        del key[IMMUNE], key[STROMA]
    if result.circles is not None:
        circles = result.circle_outlines()
        outline(circles, COLOURS[ROI], 7 if close_up else 2)  # an edge, unlike a region's outline
        for grade, name in CIRCLES.items():
            key[f"{grade} circle"] = colour = CLASS_COLOURS[name]
            outline(circles[result.circles["grade"] == grade], colour, 3 if close_up else 1)
    unit = max(rgb.shape[1], LEAST_PAGE_PX) // 70
    return captioned(Image.fromarray(rgb), f"{result}. Research use only.", key, unit)


def _rings(area: shapely.MultiPolygon | None) -> list[NDArray[np.float64]]:
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(area))]


def captioned(
    picture: Image.Image, caption: str, key: Mapping[str, Colour], unit: int
) -> Image.Image:
    """Put a line of text, and a key of colours, under a picture. `unit` is the height of text."""
    page = Image.new("RGB", (max(picture.width, LEAST_PAGE_PX), picture.height + 5 * unit), "white")
    page.paste(picture)
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(unit)
    x, y = float(unit), picture.height + 3 * unit
    draw.text((x, y - 2 * unit), caption, "black", font)
    for name, colour in key.items():
        draw.ellipse((x, y, x + unit, y + unit), colour)
        draw.text((x + 1.4 * unit, y), name, "black", font)
        x += 2.6 * unit + font.getlength(name)
    return page
