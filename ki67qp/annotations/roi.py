"""The region that a count is limited to."""

from dataclasses import dataclass, replace
from os import PathLike
from typing import TypeAlias

import shapely
from shapely import MultiPolygon, Polygon

from ..clipping import snapped
from ..errors import RegionError
from ..geometry import Box, areas_in
from .annotation import checked_shape
from .classes import IGNORE, class_parts
from .collection import Annotations


@dataclass(frozen=True)
class Roi:
    """Valid polygons, and where they came from."""

    source: str
    area: MultiPolygon
    stated: Annotations  # what its file says, without the shapes

    def within(self, image: Box, name: str) -> MultiPolygon:
        """Clip to an image. A part that misses it shows that the region is another image's."""
        frame = shapely.box(*image)
        clipped = snapped(self.area.geoms, frame)
        if clipped.is_empty or not shapely.intersects(self.area.geoms, frame).all():
            cause = f"a region of {self.source} lies outside the image ({image.x1} x {image.y1} px)"
            raise RegionError(name, cause, "Give regions drawn on this image, in its pixels")
        return clipped


RoiLike: TypeAlias = str | PathLike[str] | shapely.Geometry | Annotations | Roi


def roi_of(annotations: Annotations) -> Roi:
    """Join every area, less those of the class `Ignore*`."""
    source = annotations.source
    kept: list[Polygon] = []
    ignored: list[Polygon] = []
    for annotation in annotations:
        is_ignored = class_parts(annotation.class_name)[0] == IGNORE
        (ignored if is_ignored else kept).extend(areas_in(checked_shape(annotation, source)))
    area = MultiPolygon(areas_in(shapely.union_all(kept).difference(shapely.union_all(ignored))))
    if area.is_empty:
        remedy = "Give at least one polygon, rectangle or ellipse that is not classed Ignore*"
        raise RegionError(source, "it holds no area to count in", remedy)
    return Roi(source, area, replace(annotations, shapes=()))
