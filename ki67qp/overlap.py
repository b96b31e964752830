"""How well predicted tumour regions agree with a pathologist's, by exact area."""

from os import PathLike
from typing import TypeAlias

import shapely

from .annotations import Annotation, RoiLike
from .annotations.classes import ignored_in, tumour_in
from .annotations.ownership import Own
from .errors import RegionError
from .reading import read_annotations, read_roi
from .results import TUMOUR, Result

Regions: TypeAlias = shapely.Geometry | str | PathLike[str]


def evaluate(
    predicted: Result | Regions, truth: Regions, roi: RoiLike | None = None
) -> dict[str, float | None]:
    """Compare `Tumor` regions, and return `dice`, `iou`, `ppv`, `npv`, `tpr`, `tnr`, `fpr`, `fnr`.

    Each is a shape or a GeoJSON file, and `predicted` may be a result. They are compared in `roi`,
    or else in the tissue that a result scored. With neither there is no true negative area,
    and `npv`, `tnr` and `fpr` are None, as is any share of nothing.

    >>> evaluate(shapely.box(0, 0, 2, 1), shapely.box(1, 0, 3, 1), shapely.box(0, 0, 5, 1))["npv"]
    0.6666666666666666
    """
    within = None if roi is None else read_roi(roi).area
    if isinstance(predicted, Result):
        found, within = predicted.tumour, predicted.scored_tissue if within is None else within
    else:
        found = tumour_in(_annotations(predicted), predicted)
    return compare(found, _annotations(truth), within, truth)


def compare(
    found: shapely.Geometry,
    annotations: list[Annotation],
    within: shapely.Geometry | None,
    source: object,
) -> dict[str, float | None]:
    """ki67qp's own objects are never the truth, and `Ignore*` is left out of both sides."""
    drawn = [one for one in annotations if not Own.of(one.id)]
    true, ignored = tumour_in(drawn, source), ignored_in(drawn, source)
    if true.is_empty:
        raise RegionError(source, "no drawn region has the class Tumor", "Draw the true tumour")
    found -= ignored
    if within is not None:
        found, true, within = found & within, true & within, within - ignored
    tp, fp, fn = (found & true).area, (found - true).area, (true - found).area
    tn = None if within is None else (within - found - true).area

    def share(part: float | None, rest: float | None) -> float | None:
        return None if part is None or rest is None or part + rest == 0 else part / (part + rest)

    pairs: dict[str, tuple[float | None, float | None]]
    pairs = {"dice": (2 * tp, fp + fn), "iou": (tp, fp + fn), "ppv": (tp, fp), "npv": (tn, fn)}
    pairs |= {"tpr": (tp, fn), "tnr": (tn, fp), "fpr": (fp, tn), "fnr": (fn, tp)}
    return {name: share(*pair) for name, pair in pairs.items()}


def _annotations(regions: Regions) -> list[Annotation]:
    if isinstance(regions, shapely.Geometry):
        return [Annotation(regions, TUMOUR)]
    return list(read_annotations(regions))
