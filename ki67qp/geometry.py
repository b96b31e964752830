"""Boxes, the tile grid, and the step from maps to polygons.

Coordinates are continuous, as in QuPath: pixel (0, 0) spans 0 to 1 and has its centre at 0.5.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import contourpy
import cv2
import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from shapely import LinearRing, MultiPolygon, Polygon

# QuPath snaps coordinates to this grid on import, so shapes must be valid on it.
PRECISION_PX = 0.01
MANY_POINTS = 20_000


class Box(NamedTuple):
    """Whole pixels from (x0, y0) up to, and not including, (x1, y1)."""

    x0: int
    y0: int
    x1: int
    y1: int

    @property
    def width(self) -> int:
        return max(0, self.x1 - self.x0)

    @property
    def height(self) -> int:
        return max(0, self.y1 - self.y0)

    @classmethod
    def around(cls, bounds: Sequence[float], scale: float, step: int = 1) -> "Box":
        """The least box with corners on multiples of `step` that holds `bounds` times `scale`."""
        steps = np.multiply(bounds, scale / step)
        return cls(*(int(v) * step for v in (*np.floor(steps[:2]), *np.ceil(steps[2:]))))

    def grown(self, margin: int) -> "Box":
        return Box(self.x0 - margin, self.y0 - margin, self.x1 + margin, self.y1 + margin)

    def overlap(self, other: "Box") -> "Box":
        """What both boxes hold; it has no width or no height if they are apart."""
        x0, y0 = max(self.x0, other.x0), max(self.y0, other.y0)
        return Box(x0, y0, max(x0, min(self.x1, other.x1)), max(y0, min(self.y1, other.y1)))

    def slices(self, within: "Box | None" = None) -> tuple[slice, slice]:
        """Index this box in an array that holds `within`, or that starts at the origin."""
        x, y = within[:2] if within else (0, 0)
        return slice(self.y0 - y, self.y1 - y), slice(self.x0 - x, self.x1 - x)

    def tiles(self, side: int) -> Iterator["Box"]:
        """Cut the box into tiles, row by row. Each pixel is in exactly one.

        >>> [tuple(tile) for tile in Box(0, 0, 5, 3).tiles(3)]
        [(0, 0, 3, 3), (3, 0, 5, 3)]
        """
        for y in range(self.y0, self.y1, side):
            for x in range(self.x0, self.x1, side):
                yield Box(x, y, x + side, y + side).overlap(self)


def polygons_above(values: ArrayLike, level: float, box: Box) -> list[Polygon]:
    """Outline where `values` exceed `level`, between the centres of the pixels of `box`."""
    x, y = np.arange(box.x0, box.x1) + 0.5, np.arange(box.y0, box.y1) + 0.5
    contours = contourpy.contour_generator(x, y, values, fill_type="OuterOffset")
    polygons = []
    for points, offsets in zip(*contours.filled(level, np.inf), strict=True):
        shell, *holes = np.split(points, offsets[1:-1])
        polygons.append(Polygon(shell, holes))
    return polygons


def areas_in(shapes: ArrayLike) -> list[Polygon]:
    """The valid polygons that make up `shapes`. Self-crossing outlines keep their area."""
    parts = shapely.get_parts(shapes)
    broken = ~shapely.is_valid(parts)  # repair is slow for a polygon with many holes
    parts[broken] = shapely.make_valid(parts[broken], method="structure", keep_collapsed=False)
    return parts_of(parts)


def parts_of(shapes: ArrayLike) -> list[Polygon]:
    """The polygons among the parts of shapes that are known to be valid."""
    parts = shapely.get_parts(shapely.get_parts(np.asarray(shapes, object)))
    return [part for part in parts if isinstance(part, Polygon) and not part.is_empty]


def one_shape(parts: Sequence[Polygon]) -> Polygon | MultiPolygon:
    """QuPath 0.5 fails on a MultiPolygon of one part."""
    return parts[0] if len(parts) == 1 else MultiPolygon(parts)


def covers(area: shapely.Geometry, part: shapely.Geometry) -> bool:
    """Whether `part` lies in `area`, but for what rounding moves an outline."""
    return bool((part - area).area <= 0.25 * part.length)


def locate(
    polygons: Sequence[Polygon], x: NDArray[np.floating], y: NDArray[np.floating]
) -> NDArray[np.int32]:
    """For each point, the index of a disjoint polygon that holds or touches it, or -1."""
    found = np.full(len(x), -1, np.int32)
    order = np.argsort(x)
    x, y = x[order], y[order]

    def enclosed(ring: LinearRing, test: Callable[..., NDArray[np.bool_]]) -> NDArray[np.intp]:
        area, (x0, y0, x1, y1) = Polygon(ring), ring.bounds
        first, last = np.searchsorted(x, x0), np.searchsorted(x, x1, "right")
        near = first + np.flatnonzero((y[first:last] >= y0) & (y[first:last] <= y1))
        shapely.prepare(area)
        held, unsure = np.zeros(len(near), bool), np.ones(len(near), bool)
        if len(near) > MANY_POINTS:  # a grid settles all but those near the outline
            scale = max(x1 - x0, y1 - y0, 1e-9) / math.sqrt(4 * len(near))
            box = Box.around(ring.bounds, 1 / scale).grown(1)
            cell = tuple(
                (at[near] / scale - start).astype(np.intp)
                for at, start in [(y, box.y0), (x, box.x0)]
            )
            held, unsure = (plane[cell] for plane in _drawn([ring], box, scale))
        held[unsure] = test(area, x[near[unsure]], y[near[unsure]])
        return order[near[held]]

    # Ring by ring, as one test against a polygon with thousands of holes is slow. The largest
    # shell goes first, so that an island is marked after the hole that it lies in is cleared.
    shell_areas = shapely.area([Polygon(polygon.exterior) for polygon in polygons])
    for index in np.argsort(-shell_areas).tolist():
        found[enclosed(polygons[index].exterior, shapely.intersects_xy)] = index
        for hole in polygons[index].interiors:
            found[enclosed(hole, shapely.contains_xy)] = -1
    return found


def filled(area: shapely.Geometry, box: Box, scale: float) -> NDArray[np.bool_]:
    """Which pixels of `box`, each `scale` wide, have their centre in `area`."""
    part = shapely.clip_by_rect(area, *np.multiply(box.grown(2), scale))
    mask, edge = _drawn(shapely.get_rings(shapely.get_parts(part)), box, scale)
    y, x = np.nonzero(edge)
    shapely.prepare(part)
    mask[y, x] = shapely.contains_xy(part, (x + box.x0 + 0.5) * scale, (y + box.y0 + 0.5) * scale)
    return mask


def _drawn(rings: Iterable[LinearRing], box: Box, scale: float) -> NDArray[np.bool_]:
    """The pixels inside the rings, which OpenCV gets right to a pixel, and those along them."""
    planes = np.zeros((2, box.height, box.width), np.uint8)
    fixed = [
        ((shapely.get_coordinates(ring) / scale - box[:2] - 0.5) * 16).round().astype(np.int32)
        for ring in rings
    ]
    cv2.fillPoly(planes[0], fixed, 1, shift=4)
    cv2.polylines(planes[1], fixed, True, 1, 3, shift=4)
    return planes.view(bool)


def ellipse_points(
    major: NDArray[np.floating],
    minor: NDArray[np.floating],
    angle_deg: NDArray[np.floating],
    on_circle: NDArray[np.complexfloating],
) -> NDArray[np.complexfloating]:
    """Map K points of the unit disc into N ellipses, as (N, K) offsets x + iy from the centres.

    `major` and `minor` are whole axes. The angle turns from the x axis toward the y axis.
    """
    upright = np.outer(major / 2, on_circle.real) + 1j * np.outer(minor / 2, on_circle.imag)
    return np.asarray(upright * np.exp(1j * np.radians(angle_deg))[:, None])
