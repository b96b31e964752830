"""Draw a method's stages side by side, each over the image."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..maps import Stage
from ..results import Result
from .sheet import captioned

PANEL_PX, GAP_PX, OPACITY = 900, 16, 0.6


def draw_stages(result: Result) -> Image.Image:
    picture = result.picture
    height, width = picture.rgb.shape[:2]
    zoom = PANEL_PX / max(height, width)
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    rgb = np.asarray(Image.fromarray(picture.rgb).resize(size, Image.Resampling.LANCZOS))
    y, x = (np.add(np.ogrid[:n], 0.5) * picture.downsample / zoom for n in size[::-1])
    x, y = x + picture.origin[0], y[:, None] + picture.origin[1]

    def tinted(stage: Stage) -> NDArray[np.uint8]:
        x0, y0, x1, y1 = stage.heatmap.bounds
        values = stage.heatmap.at(x, y) * ((x0 <= x) & (x < x1) & (y0 <= y) & (y < y1))
        colours = rgb.copy()
        for band in stage.bands:
            colours[values > band.level] = band.colour
        return np.asarray(cv2.addWeighted(rgb, 1 - OPACITY, colours, OPACITY, 0))

    panels = [captioned(Image.fromarray(rgb), "Image", {}, 20)]
    for stage in result.stages:
        key = {band.name: band.colour for band in stage.bands}
        panels.append(captioned(Image.fromarray(tinted(stage)), stage.title, key, 20))
    columns = 2 if len(panels) == 4 else 3
    across, down = (side + GAP_PX for side in panels[0].size)
    page = Image.new("RGB", (columns * across, math.ceil(len(panels) / columns) * down), "white")
    for number, panel in enumerate(panels):
        page.paste(panel, (number % columns * across, number // columns * down))
    return page
