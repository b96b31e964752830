"""Where a pathologist wants the count, and what they have corrected."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
import scipy  # which loads `spatial` only when it is used
import shapely
from shapely import MultiPolygon, Polygon

from ..annotations import Annotation, checked_shape
from ..annotations.classes import IS_POSITIVE, class_parts, classed_areas, ignored_in, layered
from ..annotations.ownership import (
    NUCLEUS,
    REGION,
    ROI,
    Own,
    is_untouched,
    on_grid,
    shape_signature,
)
from ..clipping import snapped
from ..counts import IMMUNE, LEAST_NUCLEI, NEGATIVE, POSITIVE, STROMA
from ..errors import Ki67Error, RegionError
from ..geometry import Box, areas_in, covers, locate
from ..methods.ptm_net import marked_circles
from ..results import Result
from .objects import Snapshot

# A corrected nucleus stands for the one found within this distance.
MATCH_UM = 3


@dataclass(frozen=True, kw_only=True)
class Choice:
    """The options of `score_many` that a rescoring must repeat."""

    regions: tuple[str, ...] = ()
    roi_wkt: str | None = None
    drawn_tumour: bool = False
    nuclei: Literal["hotspots", "all", "none"] = "hotspots"
    least_nuclei: int = 100

    def __post_init__(self) -> None:
        if self.nuclei not in ("hotspots", "all", "none"):
            raise Ki67Error("nuclei", f"{self.nuclei!r} is not known", "Give hotspots, all or none")
        if self.least_nuclei < LEAST_NUCLEI:
            cause = f"{self.least_nuclei} nuclei give no index"
            raise Ki67Error("least nuclei", cause, f"Give {LEAST_NUCLEI} or more")


@dataclass(frozen=True)
class Review:
    """An image's objects, read in the light of a `Choice`.

    A run takes only edits of ki67qp's own objects as corrections, so that regions drawn to validate
    it stay apart from it. A rescoring counts what is on the screen, whoever drew it.
    """

    source: str
    snapshot: Snapshot
    choice: Choice
    rescoring: bool = False

    def __post_init__(self) -> None:
        ids = [one.id for one in self.snapshot.annotations]
        if len(set(ids)) < len(ids):
            remedy = "In QuPath, use Objects > Refresh duplicate object IDs"
            raise RegionError(self.source, "two of its annotations have the same ID", remedy)

    @cached_property
    def theirs(self) -> list[Annotation]:
        """The annotations that a person has drawn or edited."""
        return [one for one in self.snapshot.annotations if not is_untouched(one)]

    @cached_property
    def untouched_regions(self) -> list[Annotation]:
        return [a for a in self.snapshot.annotations if _kind(a) == REGION and is_untouched(a)]

    def area_of(self, annotations: list[Annotation]) -> shapely.Geometry:
        return shapely.union_all(areas_in([checked_shape(a, self.source) for a in annotations]))

    @cached_property
    def cores(self) -> list[Annotation]:
        """The TMA cores that are not missing."""
        return [core.annotation for core in self.snapshot.cores if not core.missing]

    @cached_property
    def units(self) -> list[Annotation]:
        """The regions to count in: those asked for, or an edited ROI, or the cores, or none."""
        if not self.choice.regions:
            return [one for one in self.theirs if _kind(one) == ROI] or self.cores
        wanted = [class_parts(name) for name in self.choice.regions]
        found = [
            one
            for one in self.theirs + self.cores
            if areas_in(one.geometry)
            and any(class_parts(n) in wanted for n in (one.class_name, one.name, one.id) if n)
        ]
        if not found:
            cause = f"no drawn region has the class or name {' or '.join(self.choice.regions)}"
            raise RegionError(self.source, cause, "Draw one, or leave this image out")
        return found

    def counted_area(self, image: Box) -> MultiPolygon | None:
        """What is left of the units without `Ignore*` and missing cores; None for all the image."""
        missing = [core.annotation for core in self.snapshot.cores if core.missing]
        left_out = ignored_in(self.theirs, self.source) | self.area_of(missing)
        limits = [self.area_of(self.units)] if self.units or self.snapshot.cores else []
        if self.choice.roi_wkt:
            limits.append(shapely.from_wkt(self.choice.roi_wkt))
        if self.choice.drawn_tumour:
            limits.append(self._marked[0])
        if not limits and left_out.is_empty:
            return None
        frame = shapely.box(*image)
        area = shapely.intersection_all([frame, *limits]) - left_out
        if (area := snapped(areas_in(area), frame)).is_empty:
            remedy = "Check its regions, its TMA cores, and any Tumor regions that must be drawn"
            raise RegionError(self.source, "nothing is left to count in", remedy)
        return area

    @cached_property
    def _marked(self) -> tuple[shapely.Geometry, shapely.Geometry]:
        """What a person calls tumour, and all that they have ruled on."""
        drawn: list[tuple[Polygon, bool | None]] = []
        chosen = {one.id for one in self.units}
        for one in self.theirs:
            if _kind(one) == REGION:  # with any class but Tumor, or none, it is not tumour
                is_tumour = class_parts(one.class_name)[0] == "tumor"
                drawn += [(area, is_tumour) for area in areas_in(checked_shape(one, self.source))]
            elif self.choice.drawn_tumour or (self.rescoring and one.id not in chosen):
                drawn += classed_areas(one, self.source)
        layers = layered(drawn)
        tumour = shapely.union_all([area for area, is_tumour in layers if is_tumour])
        return tumour, shapely.union_all([area for area, _ in layers])

    def model_regions(self, found: MultiPolygon) -> list[tuple[int, shapely.Geometry]]:
        """What stands of each region that the model found, with its origin."""
        if self.choice.drawn_tumour:
            return []
        regions = [(shape_signature(part), part) for part in found.geoms]
        if self.rescoring:
            # Off the grid again where that is known, so that no nucleus on an edge changes sides.
            exact = {shape_signature(on_grid(part)): part for _, part in regions}
            shown = (one.geometry for one in self.untouched_regions)
            regions = [(0, exact.get(shape_signature(shape), shape)) for shape in shown]
        replaced = {own.origin for a in self.theirs if (own := Own.of(a.id)) and own.kind == REGION}
        ruled = self._marked[1]
        shapely.prepare(ruled)
        return [
            (origin, part - ruled if ruled.intersects(part) else part)
            for origin, part in regions
            if origin not in replaced
        ]

    def tumour(self, found: MultiPolygon, limit: MultiPolygon) -> MultiPolygon:
        """The corrected tumour."""
        parts = areas_in([self._marked[0], *(part for _, part in self.model_regions(found))])
        return snapped(areas_in(shapely.disjoint_subset_union_all(parts)), limit)

    def corrected(self, raw: Result, area: MultiPolygon | None) -> Result:
        """Count again, in `area`, with the corrections.

        In tumour that the model also found, it still tells tumour cells from the rest. In tumour
        that only a person has marked, every nucleus counts.
        """
        limit = replace(raw, roi=area).scored_area
        tumour = self.tumour(raw.tumour, limit - shapely.union_all([*raw.artefacts.values()]))
        measured, needed = (
            (raw.tumour, tumour) if raw.index_by == "area" else (raw.scored_area, limit)
        )
        if not covers(measured, needed):
            cause = "part of what is now to be counted was not measured when it was scored"
            raise RegionError(self.source, cause, "Score the image again")

        nuclei = raw.nuclei[_in(limit, raw.nuclei) >= 0].reset_index(drop=True)
        region = _in(tumour, nuclei) + 1
        vouched = _in(MultiPolygon(areas_in(self._marked[0])), nuclei) >= 0
        vouched &= (nuclei["region"] == 0).to_numpy() | self.choice.drawn_tumour
        was_tumour = nuclei["class"].isin([POSITIVE, NEGATIVE]).to_numpy()
        names = nuclei["class"].copy()
        names[was_tumour & (region == 0)] = STROMA
        names[vouched] = np.where(nuclei["positive"][vouched], POSITIVE, NEGATIVE)
        nuclei = self._reclassed(nuclei.assign(**{"class": names}, region=region), raw.mpp)
        record = {"roi_wkt": None if area is None else area.wkt, "corrections": self.corrections}
        return replace(
            raw,
            nuclei=nuclei,
            tumour=tumour,
            roi=area,
            provenance={**raw.provenance, **record},
            circles=None if raw.circles is None else marked_circles(nuclei, raw.mpp),
        )

    @property
    def corrections(self) -> int:
        """How many of ki67qp's objects a person has edited."""
        return sum(_kind(one) is not None for one in self.theirs) + len(self.snapshot.edited)

    def edited_nuclei(self, nuclei: pd.DataFrame, mpp: float) -> dict[int, str | None]:
        """The class that a person has given, by the row of `nuclei` that it stands for."""
        edited = [
            one for one in self.snapshot.edited if (own := Own.of(one.id)) and own.kind == NUCLEUS
        ]
        if not edited:
            return {}
        centres = np.reshape([one.bounds for one in edited], (-1, 2, 2)).mean(axis=1)
        rows = scipy.spatial.KDTree(nuclei[["x", "y"]]).query(
            centres, distance_upper_bound=MATCH_UM / mpp
        )[1]
        return {
            row: one.class_name
            for row, one in zip(rows.tolist(), edited, strict=True)
            if row < len(nuclei)
        }

    def _reclassed(self, nuclei: pd.DataFrame, mpp: float) -> pd.DataFrame:
        edited = self.edited_nuclei(nuclei, mpp)
        rows, names, stained = list(edited), [], []
        for name, was in zip(edited.values(), nuclei["positive"].iloc[rows], strict=True):
            base, *_, last = class_parts(name) * 2
            stained.append(IS_POSITIVE.get(last, was))
            if base == "tumor" or base in IS_POSITIVE:
                names.append(POSITIVE if stained[-1] else NEGATIVE)
            else:
                names.append(IMMUNE if base == IMMUNE.lower() else STROMA)
        if rows:
            before = nuclei["positive"].copy()
            nuclei.loc[rows, "class"], nuclei.loc[rows, "positive"] = names, stained
            if "area_um2" in nuclei:
                whole = nuclei["area_um2"] * nuclei["positive"]
                nuclei["dab_area_um2"] = whole.where(
                    nuclei["positive"] != before, nuclei["dab_area_um2"]
                )
        return nuclei


def _kind(annotation: Annotation) -> str | None:
    own = Own.of(annotation.id)
    return own.kind if own else None


def _in(area: MultiPolygon, nuclei: pd.DataFrame) -> np.ndarray:
    return locate(area.geoms, nuclei["x"].to_numpy(), nuclei["y"].to_numpy())
