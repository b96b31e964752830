"""Where predicted tumour agrees with a pathologist's, by exact area."""

import math
from dataclasses import dataclass
from functools import cached_property

import shapely
from shapely import MultiPolygon

from ..geometry import areas_in

PARTS = ("tp", "fp", "fn", "tn")


@dataclass(frozen=True)
class Overlap:
    """Two sets of tumour regions. Without a region that they lie `within`, none is negative."""

    found: shapely.Geometry
    true: shapely.Geometry
    within: shapely.Geometry | None

    @classmethod
    def of(
        cls,
        found: shapely.Geometry,
        true: shapely.Geometry,
        within: shapely.Geometry | None,
        ignored: shapely.Geometry,
    ) -> "Overlap":
        if within is None:
            return cls(_area(found - ignored), _area(true - ignored), None)
        within = _area(within - ignored)
        return cls(_area(found & within), _area(true & within), within)

    @cached_property
    def shapes(self) -> dict[str, MultiPolygon]:
        found, true = self.found, self.true
        shapes = {"tp": found & true, "fp": found - true, "fn": true - found}
        if self.within is not None:
            shapes["tn"] = self.within - found - true
        return {name: _area(shape) for name, shape in shapes.items()}

    @property
    def areas(self) -> list[float]:
        """Of `PARTS`, in square pixels. A sliver that is only rounding counts as nothing."""
        areas = {n: s.area * (s.area > 1e-9 * s.length) for n, s in self.shapes.items()}
        return [areas.get(name, math.nan) for name in PARTS]


def _area(shape: shapely.Geometry) -> MultiPolygon:
    return MultiPolygon(areas_in(shape))
