"""Count the circles around many points: quickly from above, or exactly.

Points are complex numbers, x + iy, in the order of their y.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.complex128]
Floats = NDArray[np.float64]
Rows = NDArray[np.intp]

CELLS_PER_POINT = 8
BATCH, GROUP = 8192, 64


@dataclass(frozen=True)
class Circles:
    """Those of `radius`, or else those that hold the `count` points nearest to their centre."""

    points: Points
    positive: NDArray[np.bool_]
    count: int
    radius: float | None = None

    def measure(self, rows: Rows) -> Floats:
        """The positive points, all points and radius of the circles around these, as (3, N).

        Where several points lie on the edge of a circle of `count`, any of them may complete it.

        >>> Circles(np.array([0, 1, 3, 7j]), np.arange(4) != 1, 2).measure(np.arange(4)).tolist()
        [[1.0, 1.0, 1.0, 2.0], [2.0, 2.0, 2.0, 2.0], [1.0, 1.0, 2.0, 7.0]]
        """
        found, reach = np.empty((3, len(rows))), 1.1 * self._radii[rows] * self._cell
        side = float(np.median(reach))
        squares = self.points[rows].real // side + 1j * (self.points[rows].imag // side)
        order = np.argsort(squares)
        for group in np.split(order, np.flatnonzero(np.diff(squares[order])) + 1):
            for part in np.array_split(group, -(-len(group) // GROUP)):
                found[:, part] = self._measured(self.points[rows[part]], reach[part].max())
        return found

    def _measured(self, centres: Points, reach: float) -> Floats:
        near = self.near(centres, reach)
        (x, y), brown = self._xy[:, near], self.positive[near]
        squares = (x - centres.real[:, None]) ** 2 + (y - centres.imag[:, None]) ** 2
        if self.radius is not None:
            within = squares <= self.radius**2
            counts = (within & brown).sum(axis=1), within.sum(axis=1)
            return np.array([*counts, np.full(len(centres), self.radius)])
        if len(near) >= self.count:
            nearest = squares.argpartition(self.count - 1)[:, : self.count]
            radii = np.sqrt(np.take_along_axis(squares, nearest[:, -1:], 1)[:, 0])
            if radii.max() <= reach:
                return np.array([brown[nearest].sum(1), np.full(len(radii), self.count), radii])
        return self._measured(centres, 1.5 * reach)

    def near(self, centres: Points, reach: float) -> Rows:
        """The points in the box that reaches this far beyond the centres."""
        x, y = self._xy
        first = np.searchsorted(y, centres.imag.min() - reach)
        band = x[first : np.searchsorted(y, centres.imag.max() + reach, "right")]
        inside = (band >= centres.real.min() - reach) & (band <= centres.real.max() + reach)
        return first + np.flatnonzero(inside)

    def at_most(self, rows: Rows, steps: int) -> Floats:
        """A positive share that the circles around these cannot exceed.

        It counts the positives in a staircase of `steps` steps around a disc, and the negatives
        in one inside it. A circle of `count` is either within that disc, and has no more positives,
        or around it, and has no fewer negatives. So any disc gives a bound, and each call moves
        the discs toward those that give the closest.
        """
        angles = np.linspace(0, np.pi / 2, steps + 1)
        widths, heights = np.cos(angles).round(12), np.sin(angles).round(12)
        shares = np.empty(len(rows))
        for start in range(0, len(rows), BATCH):
            part = rows[start : start + BATCH]
            around, inside = (self._boxes(part, outer) for outer in (True, False))
            brown = _staircase(around, widths[:-1], heights[1:])
            blue = _staircase(inside, widths[1:-1], heights[1:-1])
            most = np.maximum(brown, self.count - blue) if self.radius is None else brown
            whole = self.count if self.radius is None else (brown + blue).clip(self.count)
            shares[start : start + BATCH] = np.minimum(most / whole, 1)
            if self.radius is None:
                # Err toward the side on which the rarer kind decides.
                aim = self.count * (1.05 - 0.1 * brown / (brown + blue).clip(1))
                self._radii[part] *= np.sqrt(aim / (brown + blue).clip(1)).clip(0.7, 1.4)
        return shares

    @cached_property
    def _xy(self) -> Floats:
        return np.array([self.points.real, self.points.imag])

    @cached_property
    def _cell(self) -> float:
        width, height = np.ptp(self._xy, axis=1)
        cells = CELLS_PER_POINT * len(self.points)
        return float(max(np.sqrt(width * height / cells), (width + height) / cells, 1e-3))

    @cached_property
    def _places(self) -> Floats:
        """The x and y of the points, in cells."""
        return (self._xy - self._xy.min(axis=1, keepdims=True)) / self._cell

    @cached_property
    def _tables(self) -> NDArray[np.int32]:
        """The negative and the positive points above and to the left of each cell."""
        x, y = self._places.astype(np.intp) + 1
        tables = np.zeros((2, y.max() + 1, x.max() + 1), np.int32)
        cells = np.ravel_multi_index((self.positive, y, x), tables.shape)
        np.add.at(tables.ravel(), cells, np.int32(1))
        return tables.cumsum(2, out=tables).cumsum(1, out=tables)

    @cached_property
    def _radii(self) -> Floats:
        """A guess at each circle's radius, in cells."""
        guess = np.sqrt(self.count * CELLS_PER_POINT / np.pi)
        return np.full(len(self.points), self.radius / self._cell if self.radius else guess)

    def _boxes(self, rows: Rows, outer: bool) -> Callable[[float, float], NDArray[np.int32]]:
        """Counts positives in the cells around boxes, or negatives in the cells inside them.

        Half a box's width and height are given as shares of the radius.
        """
        table, (x, y), radii = self._tables[int(outer)], self._places[:, rows], self._radii[rows]
        lines, columns = table.shape
        radii = radii + (1e-6 if outer else -1e-6)

        @cache
        def edges(share: float, across: bool) -> tuple[Rows, Rows]:
            at, last, step = (x, columns - 1, 1) if across else (y, lines - 1, columns)
            low = (at - share * radii + (not outer)).clip(0, last).astype(np.intp)
            high = (at + share * radii + outer).clip(low, last).astype(np.intp)
            return low * step, high * step

        def count(width: float, height: float) -> NDArray[np.int32]:
            (x0, x1), (y0, y1), at = edges(width, True), edges(height, False), table.take
            return at(y1 + x1) - at(y1 + x0) - at(y0 + x1) + at(y0 + x0)

        return count


def _staircase(
    count: Callable[[float, float], NDArray[np.int32]], widths: Floats, heights: Floats
) -> NDArray[np.int32]:
    """The union of ever narrower and taller boxes: each, less the overlaps of neighbours."""
    return np.asarray(sum(map(count, widths, heights)) - sum(map(count, widths[1:], heights[:-1])))
