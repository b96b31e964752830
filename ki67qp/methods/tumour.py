"""Map one class over a slide, with a window classifier or a dense model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike

import cv2
import numpy as np
from numpy.typing import NDArray
from shapely import MultiPolygon, Polygon

from ..clipping import snapped, without_specks
from ..counts import TUMOUR
from ..errors import ModelError
from ..geometry import Box
from ..maps import Heatmap
from ..models import Device, StageModel, load_stage_model
from ..stages.windows import membership, window_means
from .artefacts import Artefacts
from .blocks import Blocks
from .scene import ROI_MARGIN_UM, Scene

# The side of a block of windows, not counting their overhang.
WINDOWS_PX = 768
# A dense map is kept on cells of about this side.
CELL_UM = 4
# Smaller tumour regions and holes, of about two cells, are noise.
LEAST_REGION_UM2 = 500


def load_tumour_model(path: str | PathLike[str], device: Device) -> StageModel:
    model = load_stage_model(path, device)
    if model.spec.kind == "nuclei" or TUMOUR not in model.spec.classes:
        remedy = f"Give a model of the kind windows or map, with a class {TUMOUR}"
        stated = f"its kind is {model.spec.kind}, with the classes {', '.join(model.spec.classes)}"
        raise ModelError(path, stated, remedy)
    return model


def tidy_regions(polygons: list[Polygon], scene: Scene, artefacts: Artefacts) -> MultiPolygon:
    """Drop the specks, and clip to what is scored."""
    large = without_specks(polygons, LEAST_REGION_UM2 / scene.slide.mpp**2)
    return snapped(large, artefacts.around(scene.limit))


@dataclass(frozen=True)
class Mapper:
    """One way to run a model of the kind `windows` or `map`."""

    model: StageModel
    name: str = TUMOUR  # of the class
    exact: bool = False  # one inference per window, even where windows could share
    votes: bool = False  # round each window's probability
    tissue_below: float = math.inf  # a window of a higher mean intensity is background

    def __call__(self, scene: Scene) -> Heatmap:
        """For windows, the mean over those that cover each cell."""
        if self.model.spec.kind == "map":
            return self._dense(scene)
        calls = self.windows(scene)
        values = (calls.values > 0.5).astype(np.float32) if self.votes else calls.values
        overlap = round(self.model.window_px / self.model.stride_px)
        x, y = np.subtract(calls.origin, (overlap - 1) / 2 * calls.downsample).tolist()
        return Heatmap(membership(values, overlap), (x, y), calls.downsample)

    def window_blocks(self, scene: Scene) -> Blocks:
        """A core holds the top left corners of its windows. The last may overhang by a stride."""
        side, stride = self.model.window_px, self.model.stride_px
        view = scene.slide.view(self.model.spec.mpp)
        far = (
            stride * (max(0, math.ceil((size / view.downsample - side) / stride)) + 1)
            for size in scene.slide.box[2:]
        )
        core = stride * max(1, WINDOWS_PX // stride)
        return Blocks(scene, view, Box(0, 0, *far), core, (0, side - stride))

    def centres(self, blocks: Blocks, core: Box) -> NDArray[np.float64]:
        """The full-resolution x and y of the middle of a core's windows, as (2, rows, columns)."""
        stride = self.model.stride_px
        y, x = np.mgrid[core.y0 : core.y1 : stride, core.x0 : core.x1 : stride]
        return (np.stack([x, y]) + self.model.window_px / 2) * blocks.view.downsample

    def on_tissue(self, blocks: Blocks, core: Box, rgb: NDArray[np.uint8]) -> NDArray[np.bool_]:
        means = window_means(rgb, self.model.window_px, self.model.stride_px)
        tissue = blocks.scene.survey.tissue_at(*self.centres(blocks, core))
        return tissue & (means < self.tissue_below)

    def windows(self, scene: Scene) -> Heatmap:
        """The probability of each window, on the cell at its middle."""
        model, blocks = self.model, self.window_blocks(scene)

        def work(core: Box, rgb: NDArray[np.uint8]) -> NDArray[np.float32]:
            wanted = self.on_tissue(blocks, core, rgb)
            image = model.prepared(rgb, scene.survey.background)
            if model.spec.shared and not self.exact and wanted.any():
                return model.all_windows(image) @ model.channels(self.name) * wanted
            return model.each_window(image, wanted) @ model.channels(self.name)

        margin_um = ROI_MARGIN_UM + model.window_px * model.spec.mpp
        return self._joined(blocks, margin_um, model.stride_px, work)

    def _dense(self, scene: Scene) -> Heatmap:
        model, blocks = self.model, Blocks.dense(scene, self.model)
        step = math.gcd(blocks.side, *blocks.area[2:], model.fixed_px or model.spec.align_px)
        cell = max(n for n in range(1, max(1, int(CELL_UM / model.spec.mpp)) + 1) if step % n == 0)

        def work(core: Box, rgb: NDArray[np.uint8]) -> NDArray[np.float32]:
            found = model.dense(model.prepared(rgb, scene.survey.background))
            edge = blocks.halo[0] * len(found) // len(rgb)
            inner = found[edge : len(found) - edge, edge : found.shape[1] - edge]
            size = core.width // cell, core.height // cell
            values = cv2.resize(
                inner @ model.channels(self.name), size, interpolation=cv2.INTER_AREA
            )
            y, x = np.ogrid[core.y0 : core.y1 : cell, core.x0 : core.x1 : cell]
            scale = blocks.view.downsample
            tissue = scene.survey.tissue_at((x + cell / 2) * scale, (y + cell / 2) * scale)
            return np.asarray(values * tissue)

        return self._joined(blocks, ROI_MARGIN_UM, cell, work)

    def _joined(
        self,
        blocks: Blocks,
        margin_um: float,
        cell_px: int,
        work: Callable[[Box, NDArray[np.uint8]], NDArray[np.float32]],
    ) -> Heatmap:
        """Lay what `work` gives for each core on one map, with a cell of zeros around the work."""
        scene, scale = blocks.scene, blocks.view.downsample
        cores = blocks.cores(scene.limit, margin_um)
        corners = np.array(cores) // cell_px
        hull = Box(*corners[:, :2].min(axis=0).tolist(), *corners[:, 2:].max(axis=0).tolist())
        frame = hull.grown(1).overlap(Box(*(corner // cell_px for corner in blocks.area)))
        values = np.zeros((frame.height, frame.width), np.float32)
        parts = scene.loop.run(f"Mapping {self.name}", cores, blocks.read, work)
        for part, cells in zip(parts, corners.tolist(), strict=True):
            values[Box(*cells).slices(frame)] = part
        shift = (blocks.halo[1] - blocks.halo[0]) / 2
        x, y = ((corner * cell_px + shift) * scale for corner in frame[:2])
        return Heatmap(values, (x, y), cell_px * scale)
