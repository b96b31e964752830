"""The type that every annotation format yields."""

from dataclasses import dataclass

import shapely


@dataclass(frozen=True)
class Annotation:
    """A drawn shape in full-resolution pixels, and its class, if it has one."""

    geometry: shapely.Geometry
    class_name: str | None = None
