"""The method of the PTM-NET paper (doi:10.1038/s41598-019-49139-4)."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from os import PathLike
from typing import ClassVar

import cv2
import numpy as np
import pandas as pd
import scipy  # which loads `spatial` only when it is used
from numpy.typing import NDArray
from shapely import MultiPolygon

from ..counts import GRADES, IMMUNE, NEGATIVE, POSITIVE, Count
from ..geometry import areas_in
from ..maps import Band, Stage
from ..models import Device, StageModel, load_stage_model, shipped
from ..stages.cells import Mask, tidied
from ..stages.clusters import cluster_centres
from .areas import stained_areas
from .blocks import Blocks
from .detector import Detector
from .scene import Findings, Method, Scene
from .tumour import Mapper, load_tumour_model, tidy_regions

TISSUE_BELOW = 235
BANDS = (
    Band(0, "Not tumour", (40, 90, 220)),
    Band(0.55, "Over 0.55", (255, 230, 0)),
    Band(0.65, "Over 0.65", (255, 140, 0)),
    Band(0.75, "Over 0.75", (220, 0, 0)),
)
INFILTRATE = Band(0.5, "Infiltrate", (0, 190, 150))
# At one half, pale nuclei lose much of their area.
CELL_LEVEL = 0.3
# The smallest nucleus is 9 µm², as in the DCIS paper. The halo holds the longest smaller object.
LEAST_OBJECT_PX, CLOSING_PX, HALO_PX = 36, 3, 64
# A circle is 100 pixels across.
RADIUS_UM = 25
GRADE_LIMITS = (20, 35, 50)
# One or two brown cells on their own are no region of high proliferation.
LEAST_IN_CIRCLE = 5


@dataclass(frozen=True, kw_only=True)
class PtmNet:
    """The settings of the method `ptm-net`: a tumour map less infiltrate, and graded circles.

    Attributes
    ----------
    exact_windows : bool
        Run each window alone. With the shipped models this gives the same, more slowly.
    """

    name: ClassVar[str] = "ptm-net"

    exact_windows: bool = False

    def with_models(
        self, tumour_model: str | PathLike[str] | None, detector: Detector | None, device: Device
    ) -> Method:
        model = load_tumour_model(tumour_model or shipped("ptm-net"), device)
        return partial(self._run, model, detector)

    def _run(self, model: StageModel, detector: Detector | None, scene: Scene) -> Findings:
        infi_net = load_stage_model(shipped("infi-net"), model.session.device)
        mapper = Mapper(model, exact=self.exact_windows, tissue_below=TISSUE_BELOW)
        probability, infiltrate = mapper(scene), replace(mapper, model=infi_net, name=IMMUNE)(scene)
        found = MultiPolygon(probability.above(BANDS[1].level))
        excluded = MultiPolygon(infiltrate.above(INFILTRATE.level))
        tumour = tidy_regions(areas_in(found.difference(excluded)), scene, scene.artefacts)
        tumour = scene.artefacts.cut_from(scene.amend(tumour))

        cells = (detector or partial(_cells, model.session.device))(scene, tumour)
        record = model.session.recorded("model") | infi_net.session.recorded("infiltrate_model")
        return replace(
            cells,
            record={"method": self.name} | record | asdict(self) | cells.record,
            tumour_map=probability,
            stages=(
                Stage("Probability of tumour", probability, BANDS),
                Stage("INFI-NET", infiltrate, (INFILTRATE,)),
                scene.region_stage("Tumour less infiltrate", tumour),
                *cells.stages,
            ),
            circles=marked_circles(cells.nuclei, scene.slide.mpp),
        )


def _cells(device: Device, scene: Scene, tumour: MultiPolygon) -> Findings:
    """Threshold what PTM-NET's activation maps show of all nuclei, and of those with DAB."""
    model = load_stage_model(shipped("ptm-net-cells"), device)

    def segment(rgb: NDArray[np.uint8], within: Mask) -> tuple[Mask, Mask]:
        maps = model.dense(model.prepared(rgb, scene.survey.background))
        any_stain, dab = (
            cv2.resize(plane, rgb.shape[1::-1]) > CELL_LEVEL for plane in cv2.split(maps)
        )
        positive = tidied(dab & within, LEAST_OBJECT_PX, CLOSING_PX)
        return tidied(any_stain & within | positive, LEAST_OBJECT_PX, CLOSING_PX), positive

    found = stained_areas(Blocks.dense(scene, model, HALO_PX), tumour, segment)
    return replace(found, record=model.session.recorded("nuclei_model") | found.record)


def marked_circles(nuclei: pd.DataFrame, mpp: float) -> pd.DataFrame:
    """The circles around clusters of positive nuclei in which the index is over 20 %."""
    radius = RADIUS_UM / mpp
    counted = nuclei[nuclei["class"].isin([POSITIVE, NEGATIVE])]
    positive = counted.loc[counted["class"] == POSITIVE, ["x", "y"]].to_numpy()
    centres = positive[cluster_centres(positive, radius)]
    pairs = scipy.spatial.KDTree(centres).sparse_distance_matrix(
        scipy.spatial.KDTree(counted[["x", "y"]]), radius, output_type="ndarray"
    )
    counts = Count.in_groups(counted.iloc[pairs["j"]], pairs["i"], len(centres))
    ratio = np.round([c.percent if c.total >= LEAST_IN_CIRCLE else 0.0 for c in counts], 2)
    circles = pd.DataFrame(centres, columns=["x", "y"]).assign(
        radius_um=RADIUS_UM,
        ratio_percent=ratio,
        grade=pd.cut(ratio, [*GRADE_LIMITS, np.inf], labels=GRADES),
    )
    return circles.dropna().sort_values("ratio_percent", ascending=False, ignore_index=True)
