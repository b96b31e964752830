"""Read GeoJSON, plain or as any version of QuPath writes it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shapely.geometry import shape

from .annotation import OWN_MEASUREMENT, Annotation
from .collection import MISSING_CORE, Annotations, detections_line
from .files import MOST_DEPTH, parsing
from .ownership import Own

# As QuPath 0.2 and later versions name the objects that software makes.
_DETECTIONS = (
    "detection",
    "cell",
    "tile",
    "PathDetectionObject",
    "PathCellObject",
    "PathTileObject",
)


def read_geojson(content: bytes, path: Path) -> Annotations:
    """Read annotations and TMA cores. Detections and missing cores are left out."""
    kept, left_out, detections, seen = [], [], 0, set()
    with parsing(path, "GeoJSON", "Export the annotations from QuPath as GeoJSON"):
        for number, feature in enumerate(_features(json.loads(content), 0), 1):
            stated = feature.get("properties") or {}
            kind = stated.get("objectType") or stated.get("object_type") or feature.get("id")
            # ki67qp's scripts send its own detections with neither a type nor a shape.
            if kind in _DETECTIONS or (not feature["geometry"] and Own.of(str(feature.get("id")))):
                detections += 1
            elif feature["geometry"]:
                one = annotation_of(feature)
                if stated.get("isMissing"):
                    left_out.append(f"{one}: {MISSING_CORE}")
                elif one.id and (same := (one.id, one.class_name, one.geometry, one.plane)) in seen:
                    left_out.append(f"{one}: it is in the file twice")
                else:
                    kept.append(one)
                    seen.update([same] if one.id else [])
            elif kind not in ("root", "PathRootObject"):
                left_out.append(f"feature {number}: it has no geometry")
    return Annotations(str(path), tuple(kept), (*left_out, *detections_line(detections)))


def _features(node: Any, depth: int) -> Iterator[dict[str, Any]]:
    if depth > MOST_DEPTH:
        raise RecursionError
    if isinstance(node, list):
        children = node
    elif "features" in node:
        children = node["features"]
    elif "geometry" in node:
        children = (node.get("properties") or {}).get("childObjects", [])
        yield node
    elif "root" in node:
        children = [node["root"]]
    elif "type" in node:
        children = []
        yield {"geometry": node}
    else:
        raise ValueError("an object is neither a feature nor a geometry")
    for child in children:
        yield from _features(child, depth + 1)


def annotation_of(feature: dict[str, Any]) -> Annotation:
    properties, plane = feature.get("properties") or {}, feature["geometry"].get("plane") or {}
    name, identifier = (
        None if text is None else str(text) for text in (properties.get("name"), feature.get("id"))
    )
    measured = properties.get("measurements") or ()  # a list up to QuPath 0.3, then a map
    return Annotation(
        shape(feature["geometry"]),
        _class_name(properties.get("classification")),
        name,
        identifier,
        noted=bool(properties.get("metadata")),
        keys=_colour(properties.get("color")),
        plane=(int(plane.get("z", 0)), int(plane.get("t", 0))),
        exported=any(
            (m.get("name") if type(m) is dict else m) == OWN_MEASUREMENT for m in measured
        ),
    )


def _colour(rgb: Any) -> tuple[str, ...]:
    is_rgb = isinstance(rgb, list) and all(value in range(256) for value in rgb)
    return (f"#{bytes(map(int, rgb[:3])).hex()}",) if is_rgb else ()


def _class_name(classification: Any) -> str | None:
    if isinstance(classification, dict):
        classification = classification.get("name") or classification.get("names")
    if isinstance(classification, list):
        return ": ".join(classification)
    return str(classification) if classification else None
