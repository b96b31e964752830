"""The pictures of a report: each is the plain image, and layers that a reader can switch."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from ..counts import NUCLEUS_CLASSES
from ..geometry import Box
from ..maps import Heatmap, Picture
from ..results import Result
from ..scoring.counted import Circle
from ..slides import BLOCK_PX, Slide
from .pages import jpeg_url, layer_url
from .sheet import ARTEFACT, COLOURS, REGION, ROI, Sheet, rings_of

OVERVIEW_PX = 1400
# A circle that is wider than this in the slide is shown reduced.
MOST_CLOSE_UP_PX = 4096
HEAT_STEPS = 50
_STEPS = np.linspace(0, 255, HEAT_STEPS).astype(np.uint8)[:, None]
VIRIDIS = cv2.applyColorMap(_STEPS, cv2.COLORMAP_VIRIDIS)[:, 0, ::-1].tolist()


def heat_top(heat: Heatmap) -> int:
    """The end of the colour scale, in percent."""
    known = heat.values[~np.isnan(heat.values)]
    highest = np.percentile(known, 99) if len(known) else 100
    return next((top for top in (5, 10, 20, 30, 50) if highest <= top), 100)


@dataclass(frozen=True)
class Figure:
    """`layers` are pictures by their names, the plain one first."""

    sheet: Sheet
    layers: dict[str, str]
    mpp: float


def overview_sheet(result: Result) -> Sheet:
    """The picture, without the glass around the tissue."""
    x, y, width, height = cv2.boundingRect(result.tissue.values.view(np.uint8))
    tissue = Box.around((x, y, x + width, y + height), result.tissue.downsample)
    shown = tissue.grown(max(tissue.width, tissue.height) // 20).overlap(
        Box.around(result.picture.bounds, 1)
    )
    picture = result.picture.cut(shown) if shown.width and shown.height else result.picture
    return Sheet.fitted(picture, OVERVIEW_PX)


def overview(result: Result) -> Figure:
    sheet = overview_sheet(result)
    steps = heat_on(sheet, result) * np.float32((HEAT_STEPS - 1) / heat_top(result.heat_map))
    numbers = np.nan_to_num(steps.clip(0, HEAT_STEPS - 1) + 1.5).astype(np.uint8)
    layers = {
        "image": jpeg_url(sheet.rgb),
        "heat": layer_url(numbers, [(*c, 170) for c in VIRIDIS]),
    }
    for layer, name, shapes, opacity in [
        ("tumour", REGION, result.tumour, 20),
        ("artefacts", ARTEFACT, [*result.artefacts.values()], 130),
    ]:
        if rings := rings_of(shapes or None):
            sheet.fill(canvas := sheet.blank(), rings, 1)
            sheet.outline(canvas, rings, 2, 1 + sheet.is_close(result.mpp))
            layers[layer] = layer_url(canvas, [(*COLOURS[name], opacity), (*COLOURS[name], 255)])
    layers["nuclei"] = _nuclei(sheet, result)
    if result.roi is not None:
        sheet.outline(canvas := sheet.blank(), rings_of(result.roi), 1, 2)
        layers["roi"] = layer_url(canvas, [(*COLOURS[ROI], 255)])
    return Figure(sheet, layers, result.mpp / sheet.scale)


def close_up(result: Result, circle: Circle, slide: Slide | None) -> Figure:
    """Read from the slide, or without one cut from the stored overview."""
    reach = 1.08 * circle.radius_px + 8 / result.mpp
    square = circle.x - reach, circle.y - reach, circle.x + reach, circle.y + reach
    bounds = Box.around(square, 1).overlap(Box(0, 0, *result.provenance["size_px"]))
    if slide is None:
        picture = result.picture.cut(bounds)
        sheet = Sheet(picture, max(1, 600 / max(picture.rgb.shape)))
    else:
        view = slide.view(
            slide.mpp * math.ceil(max(bounds.width, bounds.height) / MOST_CLOSE_UP_PX)
        )
        box = Box.around(bounds, 1 / view.downsample, BLOCK_PX)
        origin = box.x0 * view.downsample, box.y0 * view.downsample
        picture = Picture(view.read(box, [255] * 3), origin, view.downsample).cut(bounds)
        sheet = Sheet(picture, 1 + (len(picture.rgb) < 500))
    layers = {"image": jpeg_url(sheet.rgb), "marks": _nuclei(sheet, result)}
    return Figure(sheet, layers, result.mpp * picture.downsample)


def _nuclei(sheet: Sheet, result: Result) -> str:
    sheet.nuclei(canvas := sheet.blank(), result, {n: i for i, n in enumerate(NUCLEUS_CLASSES, 1)})
    return layer_url(canvas, [(*COLOURS[name], 255) for name in NUCLEUS_CLASSES])


def heat_on(sheet: Sheet, result: Result) -> np.ndarray:
    """The local index at each pixel of the tumour, between the cells that have one; else NaN."""
    heat, tumour = result.heat_map, sheet.blank()
    sheet.fill(tumour, rings_of(result.tumour), 1)
    step = heat.downsample * sheet.scale
    x, y = sheet.placed(heat.origin) + step / 2 - 0.5
    sums, weights = (
        cv2.warpAffine(plane, np.array([[step, 0, x], [0, step, y]]), tumour.shape[::-1])
        for plane in (np.nan_to_num(heat.values), (~np.isnan(heat.values)).astype(np.float32))
    )
    return np.where((weights > 0.25) & (tumour > 0), sums / weights.clip(0.25), np.nan)
