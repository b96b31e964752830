"""Find folds: ridges on the overview that, seen closely, have several layers."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..geometry import Box
from ..maps import Heatmap
from ..slides import BLOCK_PX, Slide
from ..stages.blots import grown, is_layered, ridges
from ..stages.cells import Mask
from .loop import TileLoop

# Each of this many ridges is seen in two patches of this side, at 1 µm per pixel.
MOST_RIDGES, PATCH_PX = 100, 64
MARGIN_UM = 8


def fold_mask(
    slide: Slide, density: Heatmap, within: Mask, background: NDArray[np.float32], loop: TileLoop
) -> Mask:
    """The folds `within` a mask, on the pixels of the overview's `densities`."""
    view, mpp = slide.view(1), density.downsample * slide.mpp
    found = ridges(density.values, mpp, within)[:MOST_RIDGES]
    folds = np.zeros(within.shape, np.uint8)
    if not found:
        return folds.view(bool)
    patches = []
    for pixels in found:
        folds[pixels[:, 1], pixels[:, 0]] = 1
        middles = (pixels[[len(pixels) // 4, 3 * len(pixels) // 4]] + 0.5) * density.downsample
        corners = (middles / view.downsample / BLOCK_PX).round().astype(int) * BLOCK_PX
        patches += [Box(x, y, x, y).grown(PATCH_PX // 2) for x, y in corners.tolist()]
    on_ridge = replace(density, values=folds > 0)

    def work(patch: Box, rgb: NDArray[np.uint8]) -> bool:
        y, x = (np.mgrid[patch.y0 : patch.y1, patch.x0 : patch.x1] + 0.5) * view.downsample
        seen = (x > 0) & (y > 0) & (x < slide.box.x1) & (y < slide.box.y1)
        return is_layered(rgb, background, on_ridge.at(x, y) & seen)

    calls = loop.run("Finding folds", patches, lambda box: view.read(box, background.round()), work)
    for pixels, layered in zip(found, np.reshape(list(calls), (-1, 2)), strict=True):
        folds[pixels[:, 1], pixels[:, 0]] = layered.all()
    return grown(folds, MARGIN_UM, mpp)
