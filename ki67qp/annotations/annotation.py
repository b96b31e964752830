"""The type that every annotation format yields."""

from dataclasses import dataclass

import numpy as np
import shapely

from ..errors import RegionError

# The measurement that only the regions of ki67qp's own GeoJSON have.
OWN_MEASUREMENT = "ki67qp: region"


@dataclass(frozen=True)
class Annotation:
    """A drawn shape in full-resolution pixels, and its class, if it has one."""

    geometry: shapely.Geometry
    class_name: str | None = None
    name: str | None = None
    id: str | None = None
    noted: bool = False  # it has a description or other metadata
    keys: tuple[str, ...] = ()  # what else a class can be given by: a layer's number, a colour
    plane: tuple[int, int] = (0, 0)  # z and time, from 0
    exported: bool = False  # it has `OWN_MEASUREMENT`

    def __str__(self) -> str:
        labels = dict.fromkeys(filter(None, (self.class_name, self.name))) or self.keys[:1]
        at = "" if self.geometry.is_empty else " at {:.0f}, {:.0f}".format(*self.geometry.bounds)
        return " ".join([self.geometry.geom_type.lower(), *map(repr, labels)]) + at


def checked_shape(annotation: Annotation, source: object) -> shapely.Geometry:
    """The annotation's shape in two dimensions, if its coordinates can be pixels."""
    shape = annotation.geometry
    if not (np.abs(shapely.get_coordinates(shape)) < 1e9).all():
        raise RegionError(source, "a coordinate is not a usable number", "Draw the region again")
    return shapely.force_2d(shape) if shape.has_z else shape
