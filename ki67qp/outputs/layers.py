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
MOST_CLOSE_UP_PX = 2048
HEAT_STEPS = 50
_STEPS = np.linspace(0, 255, HEAT_STEPS).astype(np.uint8)[:, None]
VIRIDIS = cv2.applyColorMap(_STEPS, cv2.COLORMAP_VIRIDIS)[:, 0, ::-1].tolist()


def heat_top(heat: Heatmap) -> int:
    """The end of the colour scale, in percent."""
    highest = np.nan_to_num(heat.values).max()
    return next((top for top in (10, 25, 50) if highest <= top), 100)


@dataclass(frozen=True)
class Figure:
    """`layers` are pictures by their names, the plain one first."""

    sheet: Sheet
    layers: dict[str, str]
    mpp: float


def overview(result: Result) -> Figure:
    sheet = Sheet.fitted(result.picture, OVERVIEW_PX)
    areas = {
        "tumour": (REGION, result.tumour),
        "artefacts": (ARTEFACT, [*result.artefacts.values()]),
    }
    layers, filled = {"image": jpeg_url(sheet.rgb), "heat": ""}, {}
    for layer, (name, shapes) in areas.items():
        filled[layer] = canvas = sheet.blank()
        if rings := rings_of(shapes or None):
            sheet.fill(canvas, rings, 1)
            sheet.outline(canvas, rings, 2, 1 + sheet.is_close(result.mpp))
            fill = 30 if name == REGION else 130
            layers[layer] = layer_url(canvas, [(*COLOURS[name], fill), (*COLOURS[name], 255)])
    layers["heat"] = layer_url(
        _heat(sheet, result.heat_map) * (filled["tumour"] > 0), [(*c, 170) for c in VIRIDIS]
    )
    layers["nuclei"] = _nuclei(sheet, result)
    if result.roi is not None:
        sheet.outline(canvas := sheet.blank(), rings_of(result.roi), 1, 2)
        layers["roi"] = layer_url(canvas, [(*COLOURS[ROI], 255)])
    return Figure(sheet, layers, result.mpp / sheet.scale)


def close_up(result: Result, circle: Circle, slide: Slide | None) -> Figure:
    """Read from the slide, or without one cut from the stored overview."""
    reach = 1.08 * circle.radius_px + 8 / result.mpp
    bounds = circle.x - reach, circle.y - reach, circle.x + reach, circle.y + reach
    if slide is None:
        picture = result.picture.cut(bounds)
        sheet = Sheet(picture, max(1, 600 / max(picture.rgb.shape)))
    else:
        view = slide.view(slide.mpp * math.ceil(2 * reach / MOST_CLOSE_UP_PX))
        box = Box.around(bounds, 1 / view.downsample, BLOCK_PX)
        origin = box.x0 * view.downsample, box.y0 * view.downsample
        picture = Picture(view.read(box, [255] * 3), origin, view.downsample).cut(bounds)
        sheet = Sheet(picture, 1 + (len(picture.rgb) < 500))
    layers = {"image": jpeg_url(sheet.rgb), "marks": _nuclei(sheet, result)}
    return Figure(sheet, layers, result.mpp * picture.downsample)


def _nuclei(sheet: Sheet, result: Result) -> str:
    sheet.nuclei(canvas := sheet.blank(), result, {n: i for i, n in enumerate(NUCLEUS_CLASSES, 1)})
    return layer_url(canvas, [(*COLOURS[name], 255) for name in NUCLEUS_CLASSES])


def _heat(sheet: Sheet, heat: Heatmap) -> np.ndarray:
    """The number of each pixel's colour, between the cells that have a value."""
    step = heat.downsample * sheet.scale
    x, y = sheet.placed(heat.origin) + step / 2 - 0.5
    known = ~np.isnan(heat.values)
    sums, weights = (
        cv2.warpAffine(plane, np.array([[step, 0, x], [0, step, y]]), sheet.rgb.shape[1::-1])
        for plane in (np.nan_to_num(heat.values), known.astype(np.float32))
    )
    steps = sums / weights.clip(1e-3) * np.float32((HEAT_STEPS - 1) / heat_top(heat)) + 1.5
    return np.asarray(steps.astype(np.uint8) * (weights > 0.25))
