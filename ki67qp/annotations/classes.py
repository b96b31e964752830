"""What the classes of annotations mean."""

from collections.abc import Iterable, Sequence

import shapely
from shapely import MultiPolygon, Polygon

from ..geometry import areas_in
from .annotation import Annotation, checked_shape

IGNORE = "ignore"
IS_TUMOUR = {"tumor": True, "stroma": False, "immune cells": False, "necrosis": False}
IS_POSITIVE = {"positive": True, "negative": False, "1+": True, "2+": True, "3+": True}


def class_parts(name: str | None) -> list[str]:
    """The parts of a derived class, without regard to case, spelling or QuPath's star.

    >>> class_parts("TUMOUR: Positive"), class_parts("Ignore*"), class_parts(None)
    (['tumor', 'positive'], ['ignore'], [''])
    """
    return [part.strip("* ") for part in (name or "").lower().replace("tumour", "tumor").split(":")]


def layered(drawn: Sequence[tuple[Polygon, bool | None]]) -> list[tuple[MultiPolygon, bool]]:
    """Cut from each region the smaller ones, and those of the kind None, which are dropped."""
    shapes = [area for area, _ in drawn]
    tree, left = shapely.STRtree(shapes), []
    rank = [(kind is not None, area.area, index) for index, (area, kind) in enumerate(drawn)]
    for index, (area, kind) in enumerate(drawn):
        above = [shapes[other] for other in tree.query(area) if rank[other] < rank[index]]
        if kind is not None and (parts := areas_in(area.difference(shapely.union_all(above)))):
            left.append((MultiPolygon(parts), kind))
    return left


def classed_areas(annotation: Annotation, source: object) -> list[tuple[Polygon, bool | None]]:
    """The polygons of a region whose class says if it is tumour, or None for `Ignore*`."""
    base = class_parts(annotation.class_name)[0]
    if (base not in IS_TUMOUR and base != IGNORE) or not shapely.get_dimensions(
        annotation.geometry
    ):
        return []
    return [(area, IS_TUMOUR.get(base)) for area in areas_in(checked_shape(annotation, source))]


def tumour_in(annotations: Iterable[Annotation], source: object) -> shapely.Geometry:
    layers = layered([area for one in annotations for area in classed_areas(one, source)])
    return shapely.union_all([area for area, tumour in layers if tumour])


def ignored_in(annotations: Iterable[Annotation], source: object) -> shapely.Geometry:
    areas = (area for one in annotations for area in classed_areas(one, source))
    return shapely.union_all([area for area, kind in areas if kind is None])
