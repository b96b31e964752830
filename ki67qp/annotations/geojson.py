"""Read GeoJSON, plain or as any version of QuPath writes it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.geometry import shape

from ..errors import RegionError
from .annotation import Annotation

MOST_BYTES = 256 * 2**20
MOST_DEPTH = 64
_REMEDY = "Export the annotations from QuPath as uncompressed GeoJSON"
# As QuPath 0.2 and later versions name the objects that software makes.
_DETECTIONS = (
    "detection",
    "cell",
    "tile",
    "PathDetectionObject",
    "PathCellObject",
    "PathTileObject",
)


def read_geojson(path: Path) -> list[Annotation]:
    """Read the annotations and TMA cores of a file. Detections and missing cores are left out."""
    try:
        if path.stat().st_size > MOST_BYTES:
            remedy = "Export the annotations alone, without detections"
            raise RegionError(path, f"the file is over {MOST_BYTES // 2**20} MB", remedy)
        with np.errstate(invalid="ignore"):  # NaN coordinates get their own message
            return list(_walk(json.loads(path.read_bytes()), 0))
    except OSError as error:
        raise RegionError(path, error.strerror, "Check the path and its permissions") from error
    except RecursionError:
        raise RegionError(path, f"it is nested over {MOST_DEPTH} deep", _REMEDY) from None
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        shapely.errors.ShapelyError,
    ) as error:
        raise RegionError(path, f"not valid GeoJSON ({error})", _REMEDY) from error


def _walk(node: Any, depth: int) -> Iterator[Annotation]:
    if depth > MOST_DEPTH:
        raise RecursionError
    if isinstance(node, list):
        children = node
    elif "features" in node:
        children = node["features"]
    elif "geometry" in node:
        properties = node.get("properties") or {}
        children = properties.get("childObjects", [])
        kind = properties.get("objectType") or properties.get("object_type") or node.get("id")
        if node["geometry"] and kind not in _DETECTIONS and not properties.get("isMissing"):
            yield annotation_of(node)
    elif "type" in node:
        children = []
        yield Annotation(shape(node))
    else:
        raise ValueError("an object is neither a feature nor a geometry")
    for child in children:
        yield from _walk(child, depth + 1)


def annotation_of(feature: dict[str, Any]) -> Annotation:
    properties = feature.get("properties") or {}
    name, identifier = (
        None if text is None else str(text) for text in (properties.get("name"), feature.get("id"))
    )
    class_name = _class_name(properties.get("classification"))
    return Annotation(
        shape(feature["geometry"]), class_name, name, identifier, bool(properties.get("metadata"))
    )


def _class_name(classification: Any) -> str | None:
    if isinstance(classification, dict):
        classification = classification.get("name") or classification.get("names")
    if isinstance(classification, list):
        return ": ".join(classification)
    return str(classification) if classification else None
