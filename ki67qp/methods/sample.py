"""The blocks that stand for a whole slide, and what their pixels show of its quality."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from ..geometry import Box
from ..slides import BLOCK_PX, View
from ..stages.faults import REACH_PX, reduced
from ..stages.staining import REACH_UM, measure_staining
from .artefacts import Artefacts, Faults, Inspector
from .loop import TileLoop
from .survey import Survey

# The staining of a slide is measured in this many blocks of this side.
SAMPLE_BLOCKS, SAMPLE_PX = 64, 256


def stain_sample(view: View, survey: Survey, align_px: int) -> list[Box]:
    """Blocks spread over the darker half of the clean tissue, or all those of a small image.

    They depend on the slide alone, so a nucleus gets the same call in any ROI.
    """
    area = Box.around(view.slide.box, 1 / view.downsample, align_px)
    columns, rows = (math.ceil(side / SAMPLE_PX) for side in area[2:])
    chosen = np.arange(rows * columns)
    if len(chosen) > SAMPLE_BLOCKS:
        dark = (255 - survey.overview.rgb[..., 1]) * survey.clean
        darkness = cv2.resize(dark, (columns, rows), interpolation=cv2.INTER_AREA).ravel()
        count = max(SAMPLE_BLOCKS, int(np.count_nonzero(darkness)) // 2)
        darker = np.sort(np.argsort(darkness, kind="stable")[-count:])
        chosen = darker[np.linspace(0, count - 1, SAMPLE_BLOCKS).astype(int)]
    corners = SAMPLE_PX * np.c_[chosen % columns, chosen // columns]
    return [Box(x, y, x + SAMPLE_PX, y + SAMPLE_PX).overlap(area) for x, y in corners.tolist()]


@dataclass(frozen=True)
class Sample:
    """The `stain_sample` of `view`, with the artefacts in it and its `measure_staining`."""

    view: View
    blocks: list[Box]
    artefacts: Artefacts
    staining: dict[str, float]

    def blocks_in(self, view: View, align_px: int) -> list[Box]:
        """The same blocks in another view, with their corners on multiples of `align_px`."""
        steps = np.multiply(self.blocks, self.view.downsample / view.downsample / align_px)
        blocks = (Box(*corners) for corners in (np.ceil(steps).astype(int) * align_px).tolist())
        return [block for block in blocks if block.width and block.height]


def take_sample(inspector: Inspector, loop: TileLoop) -> Sample:
    view, survey = inspector.view, inspector.survey
    blocks = stain_sample(view, survey, BLOCK_PX)
    whole = Box.around(view.slide.box, 1 / view.downsample, BLOCK_PX)
    small = sum(block.width * block.height for block in blocks) == whole.width * whole.height
    cores = [whole] if small else [Box(x, y, x + SAMPLE_PX, y + SAMPLE_PX) for x, y, *_ in blocks]

    def read(core: Box) -> NDArray[np.uint8]:
        if small and survey.overview.downsample == view.downsample:
            return survey.overview.rgb
        return view.read(core, survey.background.round())

    def work(core: Box, rgb: NDArray[np.uint8]) -> tuple[Faults, NDArray[np.uint8]]:
        # A mirrored halo serves here, and halves the reading.
        half, halo = reduced(rgb, 2), REACH_PX // 2
        below, right = core.height // 2 - len(half), core.width // 2 - half.shape[1]
        sides = halo, halo + below, halo, halo + right
        half = np.asarray(cv2.copyMakeBorder(half, *sides, cv2.BORDER_REFLECT))
        return inspector.faults(core, half), half[halo:-halo, halo:-halo]

    faults, pixels = zip(*loop.run("Checking the stain", cores, read, work), strict=True)
    artefacts, scale = inspector.joined(faults), 2 * view.downsample
    image = Box(0, 0, *(int(side / scale) for side in view.slide.box[2:]))

    def usable(core: Box) -> NDArray[np.bool_]:
        box = Box(*(corner // 2 for corner in core))
        mask = np.zeros((box.height, box.width), bool)
        inner = box.overlap(box.overlap(image).grown(-REACH_UM))
        mask[inner.slices(box)] = True
        return mask & ~artefacts.mask(box, scale)

    staining = {}
    if survey.tissue.any():
        # Every other block is plenty for these measures.
        mask = np.vstack([usable(core) for core in cores[::2]])
        staining = measure_staining(np.vstack(pixels[::2]), survey.background, mask)
    return Sample(view, blocks, artefacts, staining)
