"""A first look at a slide: an overview, the colour of its glass and where its tissue is."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from numpy.typing import NDArray
from shapely import MultiPolygon

from ..errors import SlideError
from ..geometry import Box
from ..maps import Heatmap, Picture
from ..slides import BLOCK_PX, Slide
from ..stages import blots
from ..stages.faults import reduced
from ..stages.stains import looks_like_h_and_e
from ..stages.tissue import background_colour, is_dark_field, tissue_mask
from .folds import fold_mask
from .loop import TileLoop

PICTURE_PIXELS = 2560**2
FINEST_MPP = 0.5
# The side of a read in the file's own pixels, which bounds memory where there is no pyramid.
READ_PX = 2048


@dataclass(frozen=True, eq=False)
class Survey:
    """The masks have the pixels of `overview`. Shapes and methods use full resolution."""

    overview: Picture
    background: NDArray[np.float32]
    tissue: NDArray[np.bool_]
    clean: NDArray[np.bool_]  # the tissue outside the blots
    blots: Mapping[str, MultiPolygon] = field(default_factory=dict)  # pen marks and folds
    flags: tuple[str, ...] = ()  # why nothing is counted

    @property
    def clean_map(self) -> Heatmap:
        return Heatmap(self.clean, (0, 0), self.overview.downsample)

    @property
    def tissue_map(self) -> Heatmap:
        return Heatmap(self.tissue, (0, 0), self.overview.downsample)

    def tissue_at(self, x: NDArray[np.floating], y: NDArray[np.floating]) -> NDArray[np.bool_]:
        return self.tissue_map.at(x, y)

    def tissue_in(self, bounds: Sequence[float]) -> bool:
        (y0, y1), (x0, x1) = self.tissue_map.cells(np.array(bounds[::2]), np.array(bounds[1::2]))
        return bool(self.tissue[y0 : y1 + 1, x0 : x1 + 1].any())


def survey_slide(slide: Slide, loop: TileLoop) -> Survey:
    """Survey a slide, and refuse one that is not a brightfield colour image."""
    overview = read_picture(slide, slide.box, loop)
    rgb, mpp = overview.rgb, overview.downsample * slide.mpp
    background = background_colour(rgb, mpp)
    tissue = tissue_mask(rgb, mpp, background)
    remedy = "Give a brightfield colour image of a slide stained with DAB and haematoxylin"
    if is_dark_field(rgb, mpp, background):
        raise SlideError(slide.source, "the image has no bright background", remedy)
    red, green, blue = cv2.split(rgb)
    if tissue.any() and max(cv2.absdiff(red, green).max(), cv2.absdiff(red, blue).max()) <= 2:
        raise SlideError(
            slide.source, "the image is grey, so brown cannot be told from blue", remedy
        )
    factor = max(1, round(blots.MPP / mpp))
    small = reduced(rgb, factor)
    density = blots.densities(small, background)
    pen = blots.pen_mask(density, mpp * factor)
    if looks_like_h_and_e(small[blots.stained_pixels(density, mpp * factor, pen)], background):
        # Eosin would be counted as positive staining, so nothing is counted.
        nothing = np.zeros_like(tissue)
        return Survey(overview, background, nothing, nothing, flags=("looks like H&E",))
    cells = Heatmap(density, (0, 0), overview.downsample * factor)
    fold = fold_mask(slide, cells, ~pen, background, loop)
    shapes = {
        kind: MultiPolygon(replace(cells, values=mask.view(np.uint8)).above(0.5))
        for kind, mask in (("pen", pen), ("fold", fold))
        if mask.any()
    }
    if not shapes:
        return Survey(overview, background, tissue, tissue)
    blotted = (pen | fold).repeat(factor, 1).repeat(factor, 0)[: len(rgb), : rgb.shape[1]]
    return Survey(overview, background, tissue, tissue & ~blotted, shapes)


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
