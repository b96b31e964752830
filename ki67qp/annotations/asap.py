"""Read ASAP XML. An annotation's group is its class."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from numpy.typing import ArrayLike

from .annotation import Annotation
from .collection import Annotations
from .shapes import line, outline, points
from .xml import number

SPLINE_STEPS = 16


def read_asap(root: Element, path: Path) -> Annotations:
    build = {"polygon": outline, "rectangle": outline, "spline": _spline}
    build |= {"dot": points, "pointset": points, "measurement": line}
    colours = {group.get("Name"): group.get("Color") for group in root.iter("Group")}
    kept, left_out = [], []
    for one in root.iter("Annotation"):
        name, kind, group = one.get("Name"), one.get("Type", ""), one.get("PartOfGroup")
        if kind.lower() not in build:
            left_out.append(f"annotation {name!r}: its type, {kind!r}, is not known")
            continue
        ordered = sorted(one.iter("Coordinate"), key=lambda vertex: int(vertex.get("Order", 0)))
        shape = build[kind.lower()]([[number(v.get(axis)) for axis in "XY"] for v in ordered])
        keys = tuple(filter(None, (colours.get(group), one.get("Color"))))
        kept.append(Annotation(shape, None if group == "None" else group, name, keys=keys))
    return Annotations(str(path), tuple(kept), tuple(left_out))


def _spline(xy: ArrayLike) -> shapely.Geometry:
    """The closed centripetal Catmull-Rom curve through the points, which is what ASAP shows."""
    knots = np.reshape(xy, (-1, 2))
    knots = knots[(knots != np.roll(knots, 1, axis=0)).any(axis=1)]
    if len(knots) < 3:
        return outline(xy)
    after = np.roll(knots, -1, axis=0) - knots
    span = np.hypot(*after.T)[:, None] ** 0.5
    before, earlier = np.roll(after, 1, axis=0), np.roll(span, 1, axis=0)
    slope = (after * earlier / span + before * span / earlier) / (earlier + span)
    start, end = slope * span, np.roll(slope, -1, axis=0) * span
    t = np.arange(SPLINE_STEPS)[:, None, None] / SPLINE_STEPS
    curve = knots + t * t * (3 - 2 * t) * after + t * (1 - t) * ((1 - t) * start - t * end)
    return outline(curve.swapaxes(0, 1))
