"""The type that every annotation format yields."""

from dataclasses import dataclass

import numpy as np
import shapely

from ..errors import RegionError


@dataclass(frozen=True)
class Annotation:
    """A drawn shape in full-resolution pixels, and its class, if it has one."""

    geometry: shapely.Geometry
    class_name: str | None = None
    name: str | None = None
    id: str | None = None
    noted: bool = False  # it has a description or other metadata


def checked_shape(annotation: Annotation, source: object) -> shapely.Geometry:
    """The annotation's shape in two dimensions, if its coordinates can be pixels."""
    if not (np.abs(shapely.get_coordinates(annotation.geometry)) < 1e9).all():
        raise RegionError(source, "a coordinate is not a usable number", "Draw the region again")
    return shapely.force_2d(annotation.geometry)
