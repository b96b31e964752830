"""A first look at a slide: an overview, the colour of its glass and where its tissue is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from ..errors import SlideError
from ..geometry import Box
from ..results import Heatmap, Picture
from ..slides import BLOCK_PX, Slide
from ..stages.stains import looks_like_h_and_e
from ..stages.tissue import background_colour, tissue_mask
from .loop import TileLoop

PICTURE_PIXELS = 2560**2
FINEST_MPP = 0.5
# The side of a read in the file's own pixels, which bounds memory where there is no pyramid.
READ_PX = 2048
DARKEST_GLASS = 80


@dataclass(frozen=True, eq=False)
class Survey:
    """`tissue` has the pixels of `overview`. Methods take full-resolution coordinates."""

    overview: Picture
    background: NDArray[np.float32]
    tissue: NDArray[np.bool_]
    flags: tuple[str, ...] = ()

    @property
    def tissue_map(self) -> Heatmap:
        return Heatmap(self.tissue, (0, 0), self.overview.downsample)

    def tissue_at(self, x: NDArray[np.floating], y: NDArray[np.floating]) -> NDArray[np.bool_]:
        return self.tissue_map.at(x, y)

    def tissue_in(self, bounds: Sequence[float]) -> bool:
        (x0, x1), (y0, y1) = (
            self._index(np.array(bounds[::2]), 1),
            self._index(np.array(bounds[1::2]), 0),
        )
        return bool(self.tissue[y0 : y1 + 1, x0 : x1 + 1].any())

    def _index(self, at: NDArray[np.floating], axis: int) -> NDArray[np.intp]:
        return (at / self.overview.downsample).astype(np.intp).clip(0, self.tissue.shape[axis] - 1)


def survey_slide(slide: Slide, loop: TileLoop) -> Survey:
    """Survey a slide, and refuse one that is not a brightfield colour image."""
    overview = read_picture(slide, slide.box, loop)
    rgb, mpp = overview.rgb, overview.downsample * slide.mpp
    background = background_colour(rgb, mpp)
    tissue = tissue_mask(rgb, mpp, background)
    remedy = "Give a brightfield colour image of a slide stained with DAB and haematoxylin"
    if background.min() < DARKEST_GLASS:
        raise SlideError(slide.source, "the image has no bright background", remedy)
    red, green, blue = cv2.split(rgb)
    if tissue.any() and max(cv2.absdiff(red, green).max(), cv2.absdiff(red, blue).max()) <= 2:
        raise SlideError(
            slide.source, "the image is grey, so brown cannot be told from blue", remedy
        )
    if looks_like_h_and_e(rgb[::4, ::4], background):
        # Eosin would be counted as positive staining, so nothing is counted.
        return Survey(overview, background, np.zeros_like(tissue), ("looks like H&E",))
    return Survey(overview, background, tissue)


def read_picture(slide: Slide, bounds: Sequence[float], loop: TileLoop) -> Picture:
    """Read part of a slide, reduced to about `PICTURE_PIXELS` at most."""
    part = Box.around(bounds, 1)
    reduction = math.sqrt(part.width * part.height / PICTURE_PIXELS)
    # Pyramids and the fastest resampling both go by whole factors.
    view = slide.view(max(FINEST_MPP, slide.mpp * math.ceil(reduction)))
    blocks = Box.around(bounds, 1 / view.downsample, BLOCK_PX)
    tiles = list(blocks.tiles(BLOCK_PX * max(1, READ_PX // view.span_px)))
    rgb = np.empty((blocks.height, blocks.width, 3), np.uint8)
    parts = loop.run("Reading", tiles, lambda tile: view.read(tile, [255] * 3), lambda *both: both)
    for tile, pixels in parts:
        rgb[tile.slices(blocks)] = pixels
    # The last row and column would be mixed with the fill.
    width, height = (max(1, int(side / view.downsample)) for side in slide.box[2:])
    origin = blocks.x0 * view.downsample, blocks.y0 * view.downsample
    rgb = rgb[: max(1, height - blocks.y0), : max(1, width - blocks.x0)]
    return Picture(np.ascontiguousarray(rgb), origin, view.downsample)
