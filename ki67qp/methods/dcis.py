"""The method of the DCIS paper (doi:10.1038/s41598-022-06555-3)."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from os import PathLike
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from shapely import MultiPolygon

from ..clipping import snapped
from ..errors import Ki67Error
from ..geometry import Box, filled
from ..maps import Band, Heatmap, Stage
from ..models import Device, StageModel, first_voter, shipped
from ..stages.cells import Mask, tidied
from ..stages.otsu import Channel, histogram, stain_levels
from ..stages.stains import dab_density
from ..stages.windows import defuzzified
from .areas import stained_areas
from .blocks import Blocks
from .detector import Detector
from .scene import Findings, Method, Scene
from .tumour import Mapper, load_tumour_model

MPP = 0.25
WINDOW_UM = 24
LEAST_OBJECT_PX, CLOSING_PX = 144, 5
# The halo holds the longest object that is small enough to be removed.
SIDE_PX, HALO_PX = 1024, 160
# QuPath's default threshold for a positive nucleus.
LEAST_DAB = 0.2
NO_MASK, FALLBACK = "no tumour mask", "no tumour found, so all tissue was counted"
FUZZY = tuple(
    Band(low, name, colour)
    for low, name, colour in [
        (0, "Under 1/4", (68, 1, 84)),
        (0.2499, "From 1/4", (49, 104, 142)),
        (0.4999, "From 1/2", (53, 183, 121)),
        (0.7499, "From 3/4", (253, 231, 37)),
    ]
)


@dataclass(frozen=True, kw_only=True)
class Dcis:
    """The settings of the method `dcis`: window votes, Otsu's thresholds, and an index by area.

    Attributes
    ----------
    single : bool
        Use the first model of the ensemble alone.
    no_mask : bool
        The paper's baseline, which counts all tissue.
    bias : (float, float), optional
        Thresholds for DAB and haematoxylin, from `calibrate`, to average Otsu's with.
    as_published : bool
        Leave out the two guards on the thresholds, without which the index is often far too high.
    exact_windows : bool
        Run each window alone, which is far slower.
    """

    name: ClassVar[str] = "dcis"

    single: bool = False
    no_mask: bool = False
    bias: tuple[float, float] | None = None
    as_published: bool = False
    exact_windows: bool = False

    def __post_init__(self) -> None:
        if self.bias is not None and (len(self.bias) != 2 or not all(0 < b < 1 for b in self.bias)):
            remedy = "Give the two numbers between 0 and 1 that `ki67qp calibrate` prints"
            raise Ki67Error("bias", f"{self.bias} is out of range", remedy)

    def with_models(
        self, tumour_model: str | PathLike[str] | None, detector: Detector | None, device: Device
    ) -> Method:
        if detector and (self.bias or self.as_published):
            raise Ki67Error(
                "dcis", "a nuclei model has no Otsu's threshold to set", "Give only one"
            )
        if self.no_mask:
            if tumour_model or self.single or self.exact_windows:
                raise Ki67Error("dcis", "without a mask it runs no tumour model", "Give only one")
            return partial(self._run, None, detector)
        model = load_tumour_model(tumour_model or shipped("dcis"), device)
        return partial(self._run, first_voter(model) if self.single else model, detector)

    def _run(self, model: StageModel | None, detector: Detector | None, scene: Scene) -> Findings:
        fuzzy, tumour = (None, MultiPolygon()) if model is None else self._mask(model, scene)
        flags: tuple[str, ...] = ()
        if tumour.is_empty and scene.amend(tumour).is_empty:
            tumour = snapped(scene.survey.tissue_map.above(0.5), scene.limit)
            flags = () if tumour.is_empty else (NO_MASK if self.no_mask else FALLBACK,)
        tumour = scene.artefacts.cut_from(scene.amend(tumour))
        found = (detector or self.cells)(scene, tumour)
        stages = [Stage("Share of the windows that vote for tumour", fuzzy, FUZZY)] if fuzzy else []
        stages += [scene.region_stage("Mask", tumour), *found.stages]
        record = {"method": self.name} | (model.session.recorded("model") if model else {})
        record |= asdict(self) | found.record
        return replace(found, record=record, flags=flags, tumour_map=fuzzy, stages=tuple(stages))

    def _mask(self, model: StageModel, scene: Scene) -> tuple[Heatmap, MultiPolygon]:
        fuzzy = Mapper(model, exact=self.exact_windows, votes=True)(scene)
        window = WINDOW_UM / scene.slide.mpp
        if model.spec.kind == "windows":
            window = model.window_px / model.stride_px * fuzzy.downsample
        return fuzzy, snapped(defuzzified(fuzzy, window), scene.limit)

    def cells(self, scene: Scene, tumour: MultiPolygon) -> Findings:
        """Segment the nuclei of `tumour`, and measure their areas."""
        cuts = self.thresholds(scene, tumour)

        def segment(rgb: NDArray[np.uint8], within: Mask) -> tuple[Mask, Mask]:
            levels = stain_levels(rgb)
            positive = tidied(cuts.brown(rgb, levels) & within, LEAST_OBJECT_PX, CLOSING_PX)
            blue = levels[..., 1] >= cuts.channels[1].level(cuts.haematoxylin)
            return tidied(blue & within | positive, LEAST_OBJECT_PX, CLOSING_PX), positive

        found = stained_areas(Blocks.even(scene, MPP, SIDE_PX, HALO_PX), tumour, segment)
        used = None if tumour.is_empty else [cuts.dab, cuts.haematoxylin]
        return replace(found, record=found.record | {"otsu_thresholds": used})

    def thresholds(self, scene: Scene, tumour: MultiPolygon) -> "Thresholds":
        """Otsu's thresholds of the pixels in `tumour`, in one reading for each stain."""
        blocks, bias = Blocks.even(scene, MPP, SIDE_PX, 0), self.bias or (None, None)
        artefacts = scene.artefacts

        def dab(core: Box, rgb: NDArray[np.uint8]) -> list[NDArray[np.intp]]:
            levels, within = stain_levels(rgb), filled(tumour, core, blocks.view.downsample)
            sound = ~artefacts.mask(core, blocks.view.downsample)
            parts = levels[..., 0][sound], levels[..., 1][sound], levels[..., 0][within]
            return list(map(histogram, parts))

        def haematoxylin(core: Box, rgb: NDArray[np.uint8]) -> NDArray[np.intp]:
            levels, within = stain_levels(rgb), filled(tumour, core, blocks.view.downsample)
            if not self.as_published:
                # DAB darkens this channel too, and Otsu would part brown nuclei from blue ones.
                within &= ~cuts.brown(rgb, levels)
            return histogram(levels[..., 1][within])

        def summed(step: str, area: MultiPolygon, work: Callable[..., object]) -> NDArray[np.intp]:
            parts = scene.loop.run(step, blocks.cores(area), blocks.read, work)
            return np.asarray(sum(map(np.asarray, parts)))

        *whole, in_tumour = summed("Measuring DAB", scene.limit, dab)
        channels = tuple(map(Channel.of, whole))
        glass = None if self.as_published else scene.survey.background
        cuts = Thresholds(channels, glass, channels[0].threshold(in_tumour, bias[0]))
        counts = summed("Measuring haematoxylin", tumour, haematoxylin)
        return replace(cuts, haematoxylin=channels[1].threshold(counts, bias[1]))


@dataclass(frozen=True)
class Thresholds:
    """A slide's thresholds, each from 0 to 1 of its channel's range."""

    channels: tuple[Channel, ...]
    glass: NDArray[np.float32] | None  # with it, a positive pixel must also have `LEAST_DAB`
    dab: float
    haematoxylin: float = 1

    def brown(self, rgb: NDArray[np.uint8], levels: NDArray[np.uint16]) -> Mask:
        above = levels[..., 0] >= self.channels[0].level(self.dab)
        if self.glass is not None:
            # Otsu always finds two classes, also where no nucleus is brown.
            above[above] = dab_density(rgb[above], self.glass) > LEAST_DAB
        return above
