"""Compare one prediction with what a pathologist has drawn and marked on its image."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from ..annotations import Annotations
from ..annotations.classes import classed_areas, ignored_in, tumour_in
from ..counts import NEGATIVE, POSITIVE, TUMOUR, Count
from ..errors import Ki67Error, RegionError
from ..geometry import areas_in, locate
from ..results import Result
from .alignment import MOST_MARKS, check_marks, check_on_tissue, check_regions
from .matching import RADIUS_UM, Matches, as_nuclei, marked_classes, match_classes, nucleus_class
from .overlap import Overlap
from .predictions import Prediction
from .shares import region_shares

# Marks are taken to cover only a part if most tumour nuclei are further than this from any.
UNMARKED_UM = 100
MOST_RADIUS_UM = 20


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `evaluate` that bear on each case."""

    within: Literal["tissue", "roi"] = "tissue"
    radius_um: float = RADIUS_UM
    trust_alignment: bool = False

    def __post_init__(self) -> None:
        if self.within not in ("tissue", "roi"):
            raise Ki67Error("within", f"{self.within!r} is not known", "Give tissue or roi")
        if not 0 < self.radius_um <= MOST_RADIUS_UM:
            remedy = f"Give up to {MOST_RADIUS_UM} µm"
            raise Ki67Error("radius", f"{self.radius_um} is out of range", remedy)


class Backdrop(NamedTuple):
    """A `Picture`, as JPEG."""

    jpeg: bytes
    origin: tuple[float, float]
    downsample: float


@dataclass
class Case:
    """What has been found out about one case. `facts` are those that it can be grouped by."""

    name: str
    record: dict[str, Any] = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    mpp: float | None = None
    overlap: Overlap | None = None
    region: str | None = None  # that the overlap is in, in words
    matches: dict[str, Matches] = field(default_factory=dict)
    found_percent: float | None = None
    manual_percent: float | None = None
    picture: Backdrop | Path | Result | None = None  # for its map, or else for its overlay

    @property
    def region_figures(self) -> dict[str, float]:
        shares = region_shares(*self.overlap.areas) if self.overlap else {}
        return {name: float(share) for name, share in shares.items()}


def compare(
    case: Case,
    found: Prediction,
    drawn: Annotations,
    roi: shapely.Geometry | None,
    settings: Settings,
) -> None:
    """Fill in the regions and the nuclei, as far as both sides have them."""
    source, points = drawn.source, drawn.points()
    true, marks = tumour_in(drawn, source), as_nuclei(points)
    regions = [one for one in drawn if one.geometry.area]
    others = [one for one in regions if not classed_areas(one, source)]
    has_regions = found.tumour is not None and (
        not true.is_empty or _says_none(drawn, found.tumour)
    )
    has_marks = found.nuclei is not None and len(marks) > 0
    if has_regions and found.drawn_tumour:
        remedy = "Score it again without --drawn-tumour"
        raise RegionError(case.name, "its tumour was drawn, not found", remedy)

    unused = Counter(f"{one.class_name or 'unclassified'!r} regions" for one in others)
    for name, count in points["class"].value_counts().items():
        if not (has_marks and nucleus_class(name)):
            unused[f"{name or 'unclassified'!r} points"] = count
    listed = ", ".join(f"{count:,} {what}" for what, count in unused.items())
    if not (has_regions or has_marks):
        cause = f"no drawn region has the class {TUMOUR}, and no marked nucleus can be compared"
        remedy = "Class them, or map their classes, as with --class unclassified=Tumor"
        if len(marks) or not true.is_empty:
            cause, remedy = "one side has only regions or scores", "Give the image's results"
        raise RegionError(source, cause + f" (it has {listed})" * bool(unused), remedy)
    case.notes += [f"{source}: not compared: {listed}"] * bool(unused)

    case.mpp, ignored = found.mpp, ignored_in(drawn, source)
    limits = [area for area in (roi, found.scored) if area is not None]
    limit = shapely.intersection_all(limits) if limits else None
    if limit is not None and not limit.area:
        raise RegionError(case.name, "the ROI lies outside what was scored", "Score it there first")
    if has_regions:
        _compare_regions(case, found, true, limit, ignored, source, settings)
    if has_marks:
        counted = [one.geometry for one in others] if roi is None else []
        _compare_nuclei(case, found, marks, limit, ignored, counted, source, settings)


def _says_none(drawn: Annotations, found: shapely.Geometry) -> bool:
    """Whether no `Tumor` means no tumour: nothing is drawn, or most of `found` is ruled out.

    A few such regions may only be corrections, on an image whose tumour nobody has drawn.
    """
    classed = (pair for one in drawn for pair in classed_areas(one, drawn.source))
    if other := [area for area, is_tumour in classed if is_tumour is False]:
        return bool((found - shapely.union_all(other)).area <= found.area / 2)
    return not (len(drawn) or drawn.left_out)


def _compare_regions(
    case: Case,
    found: Prediction,
    true: shapely.Geometry,
    limit: shapely.Geometry | None,
    ignored: shapely.Geometry,
    source: str,
    settings: Settings,
) -> None:
    assert found.tumour is not None
    tumour = shapely.union_all(areas_in(found.tumour))
    if not (settings.trust_alignment or true.is_empty):
        check_regions(tumour, true, found.frame and found.mpp, source)
        if found.tissue is not None:
            check_on_tissue(true, found.tissue, source)
    if limit is not None and not true.is_empty and not true.intersects(limit):
        cause = "all its tumour lies outside the region that is compared"
        raise RegionError(source, cause, "Give the ROI that was annotated")
    whole = found.frame and limit and limit.equals(shapely.box(0, 0, *found.frame.size_px))
    case.region = None if limit is None else "the image" if whole else "the ROI"
    if settings.within == "tissue" and found.tissue is not None:
        limit, case.region = found.tissue & limit, f"the tissue in {case.region}"
    case.overlap = Overlap.of(tumour, true, limit, ignored)


def _compare_nuclei(
    case: Case,
    found: Prediction,
    marks: pd.DataFrame,
    limit: shapely.Geometry | None,
    ignored: shapely.Geometry,
    frames: list[shapely.Geometry],
    source: str,
    settings: Settings,
) -> None:
    """`frames` may be the boxes that the marks were counted in."""
    assert found.nuclei is not None
    if not (mpp := found.mpp):
        raise RegionError(case.name, "its pixel size is not known", "Give it with --mpp")
    places = marks[["x", "y"]].to_numpy()
    if not settings.trust_alignment:
        scored = marks if found.scored is None else marks[_inside(marks, found.scored)]
        check_marks(found.nuclei[["x", "y"]].to_numpy(), scored[["x", "y"]].to_numpy(), mpp, source)
        if found.tissue is not None:
            sample = shapely.multipoints(places[:: 1 + len(places) // MOST_MARKS])
            check_on_tissue(sample, found.tissue, source)

    boxes = shapely.union_all([one for one in frames if _inside(marks, one).any()])
    if _inside(marks, boxes).mean() > 0.95:
        limit = boxes if limit is None else limit & boxes
        case.notes.append(f"{source}: nuclei are compared in the drawn regions that hold marks")
    nuclei, marks = (
        table[(True if limit is None else _inside(table, limit)) & ~_inside(table, ignored)]
        for table in (found.nuclei, marks)
    )
    if len(marks) < len(places):
        case.notes.append(
            f"{source}: left out {len(places) - len(marks):,} marks outside the region"
        )
    if not len(marks):
        raise RegionError(source, "no mark lies in the region", "Give the ROI that was marked")

    counted = nuclei.loc[nuclei["class"].isin([POSITIVE, NEGATIVE]), ["x", "y"]].to_numpy()
    if len(counted) and (marks["class"] != POSITIVE).any():
        tree = KDTree(marks[["x", "y"]], balanced_tree=False, compact_nodes=False)
        far = tree.query(counted[:: 1 + len(counted) // 2000])[0] > UNMARKED_UM / mpp
        if far.mean() > 0.5:
            cause = f"its marks cover only a part: {far.mean():.0%} of the nuclei are far from any"
            raise RegionError(source, cause, "Draw a box around what was counted, or give --roi")
    case.matches = match_classes(nuclei, marks, settings.radius_um / mpp, marked_classes(marks))
    if "negative" in case.matches:
        case.found_percent = Count.of(nuclei).index_percent
        case.manual_percent = Count.of(marks).index_percent


def _inside(table: pd.DataFrame, area: shapely.Geometry) -> np.ndarray:
    if not (parts := areas_in(area)):
        return np.zeros(len(table), bool)
    return locate(parts, table["x"].to_numpy(), table["y"].to_numpy()) >= 0
