"""How well predicted tumour regions agree with a pathologist's, by exact area."""

from os import PathLike
from pathlib import Path
from typing import TypeAlias

import shapely

from .annotations import RoiLike, read_geojson, read_roi, tumour_of
from .errors import RegionError
from .results import Result

Regions: TypeAlias = Result | shapely.Geometry | str | PathLike[str]


def evaluate(
    predicted: Regions, truth: Regions, roi: RoiLike | None = None
) -> dict[str, float | None]:
    """Compare `Tumor` regions, and return `dice`, `iou`, `ppv`, `npv`, `tpr`, `tnr`, `fpr`, `fnr`.

    Each argument is a result, a shape or a GeoJSON file. The comparison is made inside `roi`, or
    else in the tissue that a predicted result scored. With neither there is no true negative area,
    and `npv`, `tnr` and `fpr` are None, as is any share of nothing.

    >>> evaluate(shapely.box(0, 0, 2, 1), shapely.box(1, 0, 3, 1), shapely.box(0, 0, 5, 1))["npv"]
    0.6666666666666666
    """
    found, true = _tumour(predicted, drawn=False), _tumour(truth, drawn=True)
    within = None if roi is None else read_roi(roi).area
    if within is None and isinstance(predicted, Result):
        within = predicted.scored_tissue
    if within is not None:
        found, true = found & within, true & within
    tp, fp, fn = (found & true).area, (found - true).area, (true - found).area
    tn = None if within is None else (within - found - true).area

    def share(part: float | None, rest: float | None) -> float | None:
        return None if part is None or rest is None or part + rest == 0 else part / (part + rest)

    pairs: dict[str, tuple[float | None, float | None]]
    pairs = {"dice": (2 * tp, fp + fn), "iou": (tp, fp + fn), "ppv": (tp, fp), "npv": (tn, fn)}
    pairs |= {"tpr": (tp, fn), "tnr": (tn, fp), "fpr": (fp, tn), "fnr": (fn, tp)}
    return {name: share(*pair) for name, pair in pairs.items()}


def _tumour(regions: Regions, drawn: bool) -> shapely.Geometry:
    if isinstance(regions, Result):
        return regions.tumour
    if isinstance(regions, shapely.Geometry):
        return regions if regions.is_empty else read_roi(regions).area
    tumour = tumour_of(read_geojson(Path(regions)), regions, drawn)
    if drawn and tumour.is_empty:
        raise RegionError(
            regions, "no drawn region has the class Tumor", "Class the tumour as Tumor"
        )
    return tumour
