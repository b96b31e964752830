"""Write GeoJSON that every QuPath from 0.4 to 0.7 imports.

One bad feature fails a whole import. So a class always has its colour, no value is null, NaN or
text where a number belongs, and shapes are valid after rounding.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import orjson
import shapely

from ..counts import GRADES, IMMUNE, LEAST_NUCLEI, NEGATIVE, POSITIVE, STROMA, TUMOUR, Count
from ..results import Result

Feature = dict[str, Any]

ROI_CLASS, HOTSPOT, FIELD, ARTEFACT = "Region*", "Hotspot", "IKWG field", "Artefact"
# In the colours of the PTM-NET paper: green, yellow, pink and blue.
AGREEMENT = {
    "tp": ("True positive", (0, 170, 70)),
    "fp": ("False positive", (255, 230, 0)),
    "fn": ("False negative", (255, 110, 190)),
    "tn": ("True negative", (40, 90, 230)),
}
CIRCLES = {grade: f"Proliferation: {grade}" for grade in GRADES}
# QuPath's own, so that an import does not recolour the user's classes.
COLOURS = {
    TUMOUR: (200, 0, 0),
    POSITIVE: (200, 50, 50),
    NEGATIVE: (90, 90, 180),
    IMMUNE: (160, 90, 160),
    STROMA: (150, 200, 150),
    ROI_CLASS: (0, 0, 180),
    HOTSPOT: (255, 0, 200),
    FIELD: (30, 30, 30),
    ARTEFACT: (90, 200, 255),
    **dict(AGREEMENT.values()),
    **dict(zip(CIRCLES.values(), [(255, 240, 0), (255, 130, 0), (220, 0, 0)], strict=True)),
}
BATCH = 10_000


def count_measurements(count: Count, least_nuclei: int = LEAST_NUCLEI) -> dict[str, float]:
    measured: dict[str, float] = {
        "ki67qp: positive": count.positive,
        "ki67qp: negative": count.negative,
    }
    if count.total >= least_nuclei:
        measured["ki67qp: index_percent"] = round(count.percent, 2)
    return measured


def region_features(result: Result) -> Iterator[Feature]:
    """An annotation for each tumour region, with its counts."""
    counts = Count.in_groups(result.nuclei, result.nuclei["region"], len(result.tumour.geoms) + 1)
    for number, polygon in enumerate(result.tumour.geoms, 1):
        measurements = {"ki67qp: region": number, **count_measurements(counts[number])}
        yield feature("annotation", mapping(polygon), TUMOUR, measurements)


def circle_features(result: Result) -> Iterator[Feature]:
    """A detection for each marked circle."""
    if result.circles is not None:
        rings, circles = result.circle_outlines().round(2).tolist(), result.circles
        for ring, grade, ratio in zip(
            rings, circles["grade"], circles["ratio_percent"], strict=True
        ):
            geometry = {"type": "Polygon", "coordinates": [ring]}
            yield feature("detection", geometry, CIRCLES[grade], {"ki67qp: ratio_percent": ratio})


def mark_features(result: Result) -> Iterator[Feature]:
    """A detection for each hotspot, counted field and kind of artefact."""
    for kind, name, circle in result.named_circles:
        counts = count_measurements(circle.count)
        shape = mapping(shapely.transform(circle.polygon, lambda points: points.round(2)))
        yield feature("detection", shape, HOTSPOT if kind == "hotspots" else FIELD, counts, name)
    for name, area in result.artefacts.items():
        yield feature("detection", mapping(area), ARTEFACT, {}, name)


def nucleus_features(result: Result) -> Iterator[Feature]:
    """A detection for each nucleus, with its outline."""
    for start in range(0, len(result.nuclei), BATCH):
        rows = slice(start, start + BATCH)
        part, rings = result.nuclei.iloc[rows], result.outlines(rows).round(2)
        for ring, name, dab in zip(
            rings, part["class"].tolist(), part["dab_od"].tolist(), strict=True
        ):
            geometry = {"type": "Polygon", "coordinates": [ring]}
            yield feature("detection", geometry, name, {"ki67qp: dab_od": dab})


def mapping(area: shapely.Geometry) -> Feature:
    """As shapely's own, with arrays in place of a tuple for each point."""
    polygons = [
        [shapely.get_coordinates(ring) for ring in shapely.get_rings(part)]
        for part in shapely.get_parts(area)
    ]
    single = area.geom_type == "Polygon"
    return {"type": area.geom_type, "coordinates": polygons[0] if single else polygons}


def feature(
    kind: str,
    geometry: Feature,
    class_name: str,
    measurements: dict[str, float],
    name: str | None = None,
) -> Feature:
    properties = {
        "objectType": kind,
        "classification": {"name": class_name, "color": COLOURS[class_name]},
        "measurements": measurements,
    } | ({"name": name} if name else {})
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def write_features(features: Iterable[Feature], path: Path) -> None:
    """Stream a FeatureCollection, one feature to a line."""
    with path.open("wb") as file:
        file.write(b'{"type":"FeatureCollection","features":[')
        for index, one in enumerate(features):
            file.write((b",\n" if index else b"\n") + encoded(one))
        file.write(b"\n]}\n")


def encoded(one: Feature) -> bytes:
    return orjson.dumps(one, option=orjson.OPT_SERIALIZE_NUMPY)
