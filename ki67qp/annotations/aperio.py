"""Read Aperio ImageScope XML. A layer's name is the class, and a region's text its name."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from .annotation import Annotation, checked_shape
from .collection import Annotations
from .shapes import ellipse, line, outline, points, valid_area
from .xml import number

FREEHAND, RECTANGLE, ELLIPSE, ARROW, RULER, POINT = "012345"
ANALYSIS_LAYER = "3"
# A pen stroke whose ends are further apart than this share of its length may be half an outline.
OPEN_SHARE, LEAST_STROKE_VERTICES = 0.3, 20


def read_aperio(root: Element, path: Path) -> Annotations:
    kept: list[Annotation] = []
    left_out: list[str] = []
    notes = []
    for layer in root.iterfind("Annotation"):
        identifier, colour = layer.get("Id", ""), int(layer.get("LineColor") or 0) & 0xFFFFFF
        keys = f"layer {identifier}", identifier, f"#{colour.to_bytes(3, 'little').hex()}"
        drawn: list[Annotation] = []
        negative: list[Annotation] = []
        for region in layer.iterfind("Regions/Region"):
            kind, vertices = region.get("Type", FREEHAND), region.findall("Vertices/Vertex")
            xy = np.reshape([[number(v.get(axis)) for axis in "XY"] for v in vertices], (-1, 2))
            label = f"region {region.get('Id', '')} of {keys[0]}"
            if layer.get("Type") == ANALYSIS_LAYER:
                left_out.append(f"{label}: the layer is the output of an analysis")
            elif (shape := _shape(kind, xy)) is None:
                left_out.append(f"{label}: its type, {kind!r}, is not known")
            else:
                plane = round(number(vertices[0].get("Z", "0"))) if vertices else 0, 0
                name = region.get("Text") or None
                one = Annotation(shape, layer.get("Name"), name, keys=keys, plane=plane)
                checked_shape(one, path)
                (negative if region.get("NegativeROA") == "1" else drawn).append(one)
                if kind == FREEHAND and _is_open(xy):
                    notes.append(f"closed {label}, whose ends are far apart, with a straight line")
        kept += _cut(drawn, negative, left_out)
    mpp = number(root.get("MicronsPerPixel") or "0")
    stated = mpp if mpp > 0 and mpp != 1 else None  # 0 and 1 stand for no calibration
    return Annotations(str(path), tuple(kept), tuple(left_out), tuple(notes), mpp=stated)


def _shape(kind: str, xy: np.ndarray) -> shapely.Geometry | None:
    if len(xy) == 2 and kind == ELLIPSE:
        return ellipse(xy.mean(axis=0), (xy[1] - xy[0]) / 2)
    if len(xy) == 2 and kind == RECTANGLE:
        return outline([xy[0], (xy[1, 0], xy[0, 1]), xy[1], (xy[0, 0], xy[1, 1])])
    build = {FREEHAND: outline, RECTANGLE: outline, ELLIPSE: outline}
    build |= {ARROW: line, RULER: line, POINT: points}
    return build[kind](xy) if kind in build else None


def _is_open(xy: np.ndarray) -> bool:
    if len(xy) < LEAST_STROKE_VERTICES:
        return False
    return bool(np.hypot(*(xy[-1] - xy[0])) > OPEN_SHARE * line(xy).length)


def _cut(
    drawn: list[Annotation], negative: list[Annotation], left_out: list[str]
) -> Iterator[Annotation]:
    """Take a layer's negative regions out of its other regions."""
    holes = [valid_area(one.geometry) for one in negative]
    tree, used = shapely.STRtree(holes), set()
    for one in drawn:
        if holes and one.geometry.geom_type == "Polygon":
            area = valid_area(one.geometry)
            if hits := tree.query(area, "intersects").tolist():
                used.update(hits)
                if (rest := area - shapely.union_all([holes[hit] for hit in hits])).is_empty:
                    left_out.append(f"{one}: a negative region covers it")
                    continue
                one = replace(one, geometry=rest)
        yield one
    unused = (one for index, one in enumerate(negative) if index not in used)
    left_out += (f"negative {one}: it meets no region of its layer" for one in unused)
