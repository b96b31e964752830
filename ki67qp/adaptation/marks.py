"""Sort a pathologist's annotations into what adaptation learns from."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import MultiPolygon

from ..annotations import Frame
from ..annotations.classes import IS_POSITIVE, class_parts, classed_areas, layered
from ..annotations.ownership import is_untouched
from ..errors import RegionError
from ..geometry import Box, areas_in
from ..reading import Reading, tell

MOST_REGIONS = 1000


@dataclass(frozen=True)
class Marks:
    """Regions that do not overlap, and points, in full-resolution pixels."""

    regions: list[MultiPolygon]
    tumour: list[bool]  # for each region
    points: NDArray[np.float64]
    positive: NDArray[np.bool_]  # for each point
    unused: list[str]  # the class of each shape that is neither


def read_marks(
    path: Path, image: Box, known: Frame | None = None, classes: Mapping[str, str] | None = None
) -> Marks:
    """A region drawn inside a larger one is cut out of it, as is `Ignore*`.

    `known` is for the formats that need the image, or that state something about it.
    """
    annotations = Reading(classes).read(path, known)
    annotations.check_stated(known)
    tell(annotations.named_remarks)
    drawn, points, unused = [], [], []
    frame = shapely.box(*image)
    for annotation in filterfalse(is_untouched, annotations):
        shape, last = annotation.geometry, class_parts(annotation.class_name)[-1]
        if areas := classed_areas(annotation, path):
            drawn += areas
        elif shape.geom_type.endswith("Point") and last in IS_POSITIVE:
            points += [(x, y, IS_POSITIVE[last]) for x, y in shapely.get_coordinates(shape)]
        else:
            unused.append(annotation.class_name or "no class")
    marked = np.reshape(points, (-1, 3))
    shapes = [area for area, _ in drawn]
    if not shapely.intersects([*shapes, *shapely.points(marked[:, :2])], frame).all():
        cause = f"an annotation lies outside the image ({image.x1} x {image.y1} px)"
        raise RegionError(path, cause, "Give each image its own annotations, in its pixels")
    if len(drawn) > MOST_REGIONS:
        raise RegionError(path, f"it has over {MOST_REGIONS} regions", "Give a few typical ones")

    layers = [(MultiPolygon(areas_in(area & frame)), kind) for area, kind in layered(drawn)]
    layers = [(area, kind) for area, kind in layers if not area.is_empty]
    regions, tumour = [area for area, _ in layers], [kind for _, kind in layers]
    return Marks(regions, tumour, marked[:, :2], marked[:, 2] > 0, unused)
