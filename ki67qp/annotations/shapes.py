"""Build shapes from a file's coordinates, and make them valid."""

import math
import struct
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import shapely
from numpy.typing import ArrayLike

from ..errors import RegionError
from ..geometry import areas_in
from .annotation import Annotation, checked_shape
from .classes import IS_TUMOUR, class_parts
from .collection import Annotations

# Its area is then 0.01 % short.
ELLIPSE_VERTICES = 256
_WKB_POINT, _WKB_MULTIPOINT = 1, 4


def _vertices(xy: ArrayLike) -> np.ndarray:
    vertices = np.reshape(xy, (-1, 2))
    if not np.isfinite(vertices).all():
        raise ValueError("a coordinate is not a usable number")
    return vertices


def outline(xy: ArrayLike) -> shapely.Geometry:
    """The polygon of (N, 2) vertices, closed or not. With under three it has no area."""
    vertices = _vertices(xy)
    return shapely.Polygon(
        np.resize(vertices, (max(4, len(vertices)), 2)) if len(vertices) else None
    )


def line(xy: ArrayLike) -> shapely.Geometry:
    vertices = _vertices(xy)
    return shapely.LineString(np.repeat(vertices, 2, axis=0) if len(vertices) == 1 else vertices)


def points(xy: ArrayLike) -> shapely.Geometry:
    vertices = _vertices(xy)
    if len(vertices) == 1:
        return shapely.Point(vertices[0])
    # Through WKB, as `shapely.multipoints` makes a Python object of each point.
    records = np.zeros(len(vertices), "u1, <u4, 2<f8")
    records["f0"], records["f1"], records["f2"] = 1, _WKB_POINT, vertices
    head = struct.pack("<BII", 1, _WKB_MULTIPOINT, len(vertices))
    return shapely.from_wkb(head + records.tobytes())


def ellipse(centre: ArrayLike, radii: ArrayLike) -> shapely.Geometry:
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_VERTICES, endpoint=False)
    return outline(np.add(centre, np.multiply(radii, np.c_[np.cos(angles), np.sin(angles)])))


def valid_area(shape: shapely.Geometry) -> shapely.Geometry:
    """All that a polygon's outlines enclose, even where they cross."""
    return shape if shape.is_valid else shapely.union_all(areas_in(shape))


def tidied(read: Annotations, offset_px: tuple[float, float], scale: float) -> Annotations:
    """Scale and then move each shape, repair it, and leave out those with nothing in them."""
    if not (scale > 0 and np.isfinite([scale, *offset_px]).all()):
        cause = f"the scale {scale} and the offset {offset_px} cannot be used"
        raise RegionError(read.source, cause, "Give finite numbers, and a scale above 0")
    moved = scale != 1 or any(offset_px)
    kept, left_out, notes = [], list(read.left_out), list(read.notes)
    for one in (part for whole in read for part in _of_one_kind(whole)):
        shape = checked_shape(one, read.source)
        if moved:
            shape = shapely.transform(shape, lambda xy: xy * scale + offset_px)
        one = replace(one, geometry=shape)
        checked_shape(one, read.source)
        if shape.geom_type.endswith("Polygon"):
            shape = valid_area(shape)
        is_line = shape.geom_type == "LineString"
        if shape.is_empty or (is_line and not shape.length):
            left_out.append(f"{one}: it has no {'length' if is_line else 'area or points'}")
            continue
        if not math.isclose(shape.area, one.geometry.area, rel_tol=1e-6):
            notes.append(f"repaired the {one}, which crosses itself")
        if is_line and class_parts(one.class_name)[0] in IS_TUMOUR:
            notes.append(f"the {one} is not closed, so it has no area")
        kept.append(replace(one, geometry=shape))
    if (planes := {one.plane for one in kept}) - {(0, 0)}:
        notes.append(f"shapes lie beyond the first z-plane or time point, on {len(planes)} in all")
    return replace(
        read,
        shapes=tuple(kept),
        left_out=tuple(left_out),
        notes=tuple(notes),
        size_px=None if moved else read.size_px,
        mpp=read.mpp and read.mpp / scale,
    )


def _of_one_kind(one: Annotation) -> Iterator[Annotation]:
    """QuPath has no object for a collection, or for several lines."""
    shape = one.geometry
    if shape.geom_type in ("GeometryCollection", "MultiLineString") and not shape.is_empty:
        for part in shape.geoms:
            yield from _of_one_kind(replace(one, geometry=part))
    else:
        yield one
