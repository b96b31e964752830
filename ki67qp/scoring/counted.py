"""The tumour nuclei as arrays, and circles of them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from shapely import Point, Polygon

from ..counts import NEGATIVE, POSITIVE, Count
from ..geometry import PRECISION_PX
from ..maps import Heatmap
from .circles import Floats, Points, Rows


@dataclass(frozen=True, eq=False)
class Counted:
    """The tumour nuclei in the order of their y, and the piece of tissue that each is on."""

    table: pd.DataFrame
    points: Points
    positive: NDArray[np.bool_]
    piece: NDArray[np.integer]
    mpp: float

    @classmethod
    def of(cls, nuclei: pd.DataFrame, pieces: Heatmap, mpp: float) -> "Counted":
        columns = nuclei.filter(["x", "y", "class", "dab_od", "area_um2", "dab_area_um2"])
        table = columns[nuclei["class"].isin([POSITIVE, NEGATIVE])].sort_values("y", kind="stable")
        x, y = table["x"].to_numpy(), table["y"].to_numpy()
        return cls(table, x + 1j * y, (table["class"] == POSITIVE).to_numpy(), pieces.at(x, y), mpp)

    @cached_property
    def by_piece(self) -> dict[int, Rows]:
        return pd.Series(self.piece).groupby(self.piece).indices

    @cached_property
    def weights(self) -> Floats:
        """What each nucleus adds to the numerator and to the denominator of the index."""
        return Count.weights(self.table)

    def counts(self, group: ArrayLike, groups: int) -> list[Count]:
        return Count.in_groups(self.table, group, groups)

    def squares(self, side_um: float) -> tuple[Heatmap, Rows]:
        """Zeros on a grid over the nuclei, and the number of the square that each lies in."""
        side = side_um / self.mpp
        x, y = (np.array([self.points.real, self.points.imag]) // side).astype(np.intp)
        if not len(x):
            return Heatmap(np.zeros((1, 1), np.float32), (0, 0), side), x
        origin, x, y = (float(x.min() - 1) * side, float(y.min() - 1) * side), x - x.min(), y - y[0]
        grid = Heatmap(np.zeros((y.max() + 3, x.max() + 3), np.float32), origin, side)
        return grid, np.ravel_multi_index((y + 1, x + 1), grid.values.shape)


@dataclass(frozen=True)
class Circle:
    """A circle around a tumour nucleus, and the tumour nuclei that were counted in it."""

    x: float
    y: float
    radius_px: float
    positive: int
    negative: int

    @property
    def count(self) -> Count:
        return Count(self.positive, self.negative)

    @property
    def index_percent(self) -> float:
        return self.count.percent

    @property
    def polygon(self) -> Polygon:
        """Drawn just outside the circle, so that it holds the nucleus on the edge."""
        radius = self.radius_px / math.cos(math.pi / 256) + PRECISION_PX
        return Point(self.x, self.y).buffer(radius, quad_segs=64)

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        return self.polygon.__geo_interface__


class Named(NamedTuple):
    """A hotspot or a counted field. Its name starts with its label on pictures, such as `H1`."""

    kind: Literal["hotspots", "fields"]
    name: str
    circle: Circle

    @property
    def label(self) -> str:
        return self.name.split()[0]
