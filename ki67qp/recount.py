"""Count a result again for another region or setting, from its table of nuclei."""

from collections.abc import Collection
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from shapely import MultiPolygon

from .annotations import RoiLike
from .clipping import snapped
from .counts import NEGATIVE, POSITIVE
from .errors import Ki67Error, RegionError
from .geometry import Box, areas_in, covers, locate
from .methods.choice import check_dab_threshold
from .methods.ptm_net import marked_circles
from .reading import frame_of
from .regions import read_roi
from .results import Result
from .scoring.pieces import piece_area


def recount(
    result: Result,
    *,
    roi: RoiLike | None = None,
    without_pieces: Collection[int] = (),
    dab_threshold: float | None = None,
    **rules: Any,
) -> Result:
    """What is not given stays as it is in `result`."""
    record = {"rules": asdict(replace(result.rules, **rules))}
    result = replace(result, provenance={**result.provenance, **record})
    if dab_threshold is not None:
        result = _with_threshold(result, dab_threshold)
    if roi is not None:
        image = Box(0, 0, *result.provenance["size_px"])
        area = read_roi(roi, frame_of(result)).within(image, result.image)
        if not covers(result.scored_area, area):
            cause = "part of the ROI lies outside what was scored"
            raise RegionError(result.image, cause, "Score the image again, with this ROI")
        result = _within(result, area)
    if numbers := sorted(set(without_pieces)):
        if numbers[0] < 1 or numbers[-1] > result.piece_map.values.max():
            cause = f"it has no piece {numbers[0] if numbers[0] < 1 else numbers[-1]}"
            raise RegionError(result.image, cause, "Give numbers from its report or pieces.csv")
        left = result.scored_area - piece_area(result.piece_map, numbers)
        if (area := snapped(areas_in(left), result.scored_area)).is_empty:
            raise RegionError(result.image, "nothing is left to count in", "Keep a piece")
        result = _within(result, area, without_pieces=numbers)
    if result.circles is not None:
        result = replace(result, circles=marked_circles(result.nuclei, result.mpp))
    return result


def _with_threshold(result: Result, threshold: float) -> Result:
    check_dab_threshold(threshold)
    if result.index_by == "area":
        raise Ki67Error("DAB threshold", "an index by area sets its own", "Leave it out")
    nuclei = result.nuclei.assign(positive=result.nuclei["dab_od"] > threshold)
    tumour = nuclei["class"].isin([POSITIVE, NEGATIVE])
    nuclei.loc[tumour, "class"] = np.where(nuclei["positive"][tumour], POSITIVE, NEGATIVE)
    record = {"dab_threshold": threshold, "dab_threshold_source": "user"}
    return replace(result, nuclei=nuclei, provenance={**result.provenance, **record})


def _within(result: Result, area: MultiPolygon, **record: Any) -> Result:
    tumour, (x, y) = snapped(result.tumour.geoms, area), result.nuclei[["x", "y"]].to_numpy().T
    kept = locate(area.geoms, x, y) >= 0
    nuclei = result.nuclei[kept].assign(region=locate(tumour.geoms, x[kept], y[kept]) + 1)
    clipped = {kind: snapped(own.geoms, area) for kind, own in result.artefacts.items()}
    return replace(
        result,
        nuclei=nuclei.reset_index(drop=True),
        tumour=tumour,
        roi=area,
        provenance={**result.provenance, "roi_wkt": area.wkt, **record},
        artefacts={kind: own for kind, own in clipped.items() if not own.is_empty},
        stages=(),
    )
