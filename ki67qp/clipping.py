"""Join and clip the outlines of a whole slide, in a time that follows their number.

A tumour can be one polygon with thousands of holes, and GEOS slows down more than in proportion
on that. So only the rings that an operation can change take part in it.
"""

from collections.abc import Callable, Sequence

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import MultiPolygon, Polygon

from .geometry import PRECISION_PX, areas_in, locate, parts_of

Shapes = NDArray[np.object_]


def _rings(polygons: Sequence[Polygon]) -> tuple[Shapes, NDArray[np.intp], NDArray[np.bool_]]:
    """Each ring, the number of its polygon, and whether it is that one's shell."""
    rings, owner = shapely.get_rings(parts_of(polygons), return_index=True)
    return rings, owner, np.diff(owner, prepend=-1) > 0


def _polygons(rings: Shapes, owner: NDArray[np.integer]) -> Shapes:
    """The first ring of each owner is its shell."""
    order = np.argsort(owner, kind="stable")
    numbers = np.unique(owner[order], return_inverse=True)[1]
    return shapely.polygons(rings[order], indices=numbers) if len(rings) else np.empty(0, object)


def without_specks(polygons: Sequence[Polygon], least_area: float) -> list[Polygon]:
    """Drop the polygons, and fill the holes, that are smaller than `least_area`."""
    rings, owner, _ = _rings(polygons)
    kept = shapely.area(shapely.polygons(rings)) >= least_area
    return list(_polygons(rings[kept], owner[kept]))


def _changed_near(
    polygons: Sequence[Polygon], seams: Shapes, change: Callable[[Shapes], shapely.Geometry]
) -> tuple[list[Polygon], Shapes]:
    """The outcome of a change that moves no ring away from `seams`, and the polygons set aside.

    Nearness goes by bounding boxes, so whatever lies in a ring that is set aside is set aside too.
    """
    rings, owner, is_shell = _rings(polygons)
    near = np.zeros(len(rings), bool)
    near[shapely.STRtree(rings).query(seams)[1]] = True
    aside = ~near[is_shell][owner]
    changed = parts_of(change(_polygons(rings[near], owner[near])))
    holes = rings[~near & ~aside]
    home = locate(changed, *_inner_points(shapely.polygons(holes)))
    kept, keeper, _ = _rings(changed)
    whole = _polygons(np.r_[kept, holes[home >= 0]], np.r_[keeper, home[home >= 0]])
    return list(whole), _polygons(rings[aside], owner[aside])


def _inner_points(polygons: Shapes) -> NDArray[np.float64]:
    return shapely.get_coordinates(shapely.point_on_surface(polygons)).T


def joined(pieces: Sequence[Polygon], tiles: Sequence[Polygon], overlap: float) -> list[Polygon]:
    """The union of valid pieces, each of which reaches at most `overlap` beyond its tile."""
    seams = shapely.buffer(_segments(tiles), overlap, cap_style="square")
    changed, aside = _changed_near(pieces, seams, shapely.disjoint_subset_union_all)
    return [*changed, *aside]


def snapped(polygons: Sequence[Polygon], within: shapely.Geometry) -> MultiPolygon:
    """Clip valid, disjoint polygons, snap them to QuPath's grid, and put them in a fixed order."""
    area = parts_of(within)

    def clip(near: Shapes) -> shapely.Geometry:
        return shapely.intersection(MultiPolygon(list(near)), MultiPolygon(area))

    changed, aside = _changed_near(polygons, _segments(area), clip)
    exact = MultiPolygon([*changed, *aside[locate(area, *_inner_points(aside)) >= 0]])
    rounded = shapely.set_precision(exact, PRECISION_PX, "pointwise")
    if not rounded.is_valid:
        rounded = MultiPolygon(areas_in(shapely.set_precision(exact, PRECISION_PX)))
    return shapely.remove_repeated_points(shapely.set_precision(rounded, 0)).normalize()


def _segments(polygons: Sequence[Polygon]) -> Shapes:
    points, ring = shapely.get_coordinates(_rings(polygons)[0], return_index=True)
    return shapely.linestrings(np.stack([points[:-1], points[1:]], 1)[ring[:-1] == ring[1:]])
