"""From a result to the changes that show it in QuPath."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import MultiPolygon

from ..annotations import Annotation
from ..annotations.classes import class_parts
from ..annotations.ownership import (
    CIRCLE,
    GRID_PX,
    LEFT_OUT,
    NUCLEUS,
    REGION,
    ROI,
    Issuer,
    Own,
    label_of,
    on_grid,
    shape_signature,
    signature,
)
from ..counts import LEAST_NUCLEI, TUMOUR, Count
from ..geometry import areas_in, locate
from ..outputs.geojson import ARTEFACT, CIRCLES, FIELD, HOTSPOT, ROI_CLASS, count_measurements
from ..results import Result
from ..scoring.counted import Circle
from .objects import MEASURED, Changes, New, NewDetection
from .review import Review

ROI_NAME = "ki67qp ROI"
BATCH = 10_000
_NOT_NOTED = ("pieces", "tumour_area_mm2", "artefact_area_mm2")


@dataclass(frozen=True)
class WriteBack:
    """`result` is the corrected one, and `found` the tumour as the model gave it."""

    review: Review
    result: Result
    found: MultiPolygon
    issue: Issuer = field(default_factory=Issuer)

    @cached_property
    def _by_y(self) -> NDArray[np.float64]:
        return self.result.nuclei[["x", "y"]].to_numpy().T.copy()  # the table is sorted by y

    def rows_in(self, shape: shapely.Geometry) -> NDArray[np.intp]:
        """The rows of the nuclei in a shape."""
        (x, y), (x0, y0, x1, y1) = self._by_y, shape.bounds
        band = slice(np.searchsorted(y, y0), np.searchsorted(y, y1, "right"))
        rows = band.start + np.flatnonzero((x0 <= x[band]) & (x[band] <= x1))
        return rows[locate(areas_in(shape), x[rows], y[rows]) >= 0]

    def count_in(self, shape: shapely.Geometry) -> Count:
        return Count.of(self.result.nuclei.iloc[self.rows_in(shape)])

    def _annotation(
        self, kind: str, origin: int, parent: str | None, shape: shapely.Geometry
    ) -> New:
        measured, shape = count_measurements(self.count_in(shape)), on_grid(shape)
        class_name, name = (ROI_CLASS, ROI_NAME) if kind == ROI else (TUMOUR, None)
        identifier = self.issue(kind, origin, shape_signature(shape, label_of(class_name, name)))
        return New(identifier, parent, shape, class_name, measured, name, locked=kind == ROI)

    @cached_property
    def annotations(self) -> list[New]:
        """The ROI, unless cores or an edited one stand for it, the tumour and the artefacts."""
        review, new = self.review, []
        if not review.snapshot.cores and not any(a.name == ROI_NAME for a in review.units):
            new.append(self._annotation(ROI, 0, None, self.result.scored_area))
        if not review.rescoring:
            homes = Homes(review.units, new[0].id if new else None)
            for origin, shape in review.model_regions(self.found):
                if shape.area:
                    home = homes.of(shapely.get_coordinates(shape.representative_point()))[0]
                    new.append(self._annotation(REGION, origin, home, shape))
        for name, area in self.result.artefacts.items():
            shape = on_grid(area)
            identifier = self.issue(LEFT_OUT, 0, shape_signature(shape, label_of(ARTEFACT, name)))
            new.append(New(identifier, None, shape, ARTEFACT, {}, name, locked=True))
        return [one for one in new if not one.shape.is_empty]

    @cached_property
    def hotspots(self) -> list[Circle]:
        """That of each unit with enough nuclei, or else those of the whole."""
        found = [self.result.hotspot_in(self.rows_in(one.geometry)) for one in self.review.units]
        return list(dict.fromkeys(filter(None, found))) or self.result.hotspots

    @cached_property
    def nucleus_rows(self) -> NDArray[np.intp]:
        """Those to write. A nucleus that a person has edited is already there."""
        wanted = np.full(len(self.result.nuclei), self.review.choice.nuclei == "all")
        if self.review.choice.nuclei == "hotspots":
            x, y = self._by_y
            for spot in self.hotspots:
                wanted |= np.hypot(x - spot.x, y - spot.y) <= spot.radius_px + 1e-6
        wanted[list(self.review.edited_nuclei(self.result.nuclei, self.result.mpp))] = False
        return np.flatnonzero(wanted)

    def changes(self) -> Changes:
        review, result = self.review, self.result
        staying = review.theirs + review.untouched_regions * review.rescoring
        tumour = [a for a in staying if class_parts(a.class_name)[0] == "tumor" and a.geometry.area]
        measured = {str(one.id): one.geometry for one in tumour + review.units + review.cores}
        least = {one.id: review.choice.least_nuclei for one in review.cores}
        measurements = {
            key: count_measurements(self.count_in(shape), least.get(key, LEAST_NUCLEI))
            for key, shape in measured.items()
        }

        regions = [Annotation(new.shape, id=new.id) for new in self.annotations]
        homes = Homes(
            regions + [a for a in tumour if Own.of(a.id)] + review.units + review.cores, None
        )
        scores = {n: v for n, v in result.scores.items() if v is not None and n not in _NOT_NOTED}
        facts = {n: f"{v:.2f}" if isinstance(v, float) else str(v) for n, v in scores.items()}
        facts |= {"status": result.status, "method": result.provenance["method"]}
        facts |= {"flags": "; ".join(result.flags)}
        return Changes(
            keep={str(one.id) for one in staying} | {one.id for one in review.snapshot.edited},
            measurements=measurements,
            metadata={MEASURED + name: value for name, value in facts.items() if value},
            annotations=self.annotations,
            detections=self._detections(homes),
        )

    def _detections(self, homes: "Homes") -> Iterator[NewDetection]:
        result = self.result

        def detections(
            kind: str,
            first: int,
            rings: NDArray[np.float64],
            names: list[str],
            measured: list[dict[str, float]],
        ) -> Iterator[NewDetection]:
            rings, bounds = _rings_on_grid(rings)
            parents = homes.of(bounds.reshape(-1, 2, 2).mean(axis=1))
            rows = zip(bounds.tolist(), parents, rings, names, measured, strict=True)
            for number, (box, parent, ring, name, values) in enumerate(rows, first):
                identifier = self.issue(kind, number, signature(label_of(name, None), box))
                yield NewDetection(identifier, parent, ring, name, values)

        circles = [(HOTSPOT, spot) for spot in self.hotspots]
        if not self.review.cores:
            circles += [(FIELD, one.circle) for one in result.named_circles if one.kind == "fields"]
        for number, (name, circle) in enumerate(circles):
            ring = shapely.get_coordinates(circle.polygon)[None]
            yield from detections(CIRCLE, number, ring, [name], [count_measurements(circle.count)])
        if result.circles is not None:
            names = [CIRCLES[grade] for grade in result.circles["grade"]]
            ratios = [{f"{MEASURED}ratio_percent": r} for r in result.circles["ratio_percent"]]
            yield from detections(CIRCLE, len(circles), result.circle_outlines(), names, ratios)
        for start in range(0, len(self.nucleus_rows), BATCH):
            part = result.nuclei.iloc[rows := self.nucleus_rows[start : start + BATCH]]
            dab = [{f"{MEASURED}dab_od": value} for value in part["dab_od"].tolist()]
            yield from detections(
                NUCLEUS, start, result.outlines(rows), part["class"].tolist(), dab
            )


class Homes:
    """Finds the smallest of some annotations that holds each point."""

    def __init__(self, annotations: list[Annotation], otherwise: str | None) -> None:
        ordered = sorted(annotations, key=lambda one: one.geometry.area)
        self._shapes = np.array([one.geometry for one in ordered], object)
        self._ids = np.array([*(one.id for one in ordered), otherwise], object)
        self._tree = shapely.STRtree(self._shapes)
        shapely.prepare(self._shapes)

    def of(self, points: NDArray[np.float64]) -> list[str | None]:
        point, shape = self._tree.query(shapely.points(points))
        holds = shapely.intersects_xy(self._shapes[shape], points[point])
        smallest = np.full(len(points), len(self._shapes))
        np.minimum.at(smallest, point[holds], shape[holds])
        return list(self._ids[smallest])


def _rings_on_grid(rings: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Stretch (N, K, 2) rings so that their bounds lie on the grid, and return both."""
    low, high = rings.min(axis=1, keepdims=True), rings.max(axis=1, keepdims=True)
    start = np.round(low / GRID_PX) * GRID_PX
    end = np.maximum(np.round(high / GRID_PX) * GRID_PX, start + 1)
    return (start + (rings - low) * (end - start) / (high - low)).round(2), np.hstack(
        [start[:, 0], end[:, 0]]
    )
