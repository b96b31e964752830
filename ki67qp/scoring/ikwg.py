"""The global score of the International Ki67 in Breast Cancer Working Group."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ..counts import ENOUGH_NUCLEI
from ..maps import Heatmap
from .circles import Floats, Rows
from .counted import Circle, Counted
from .local import CELL_UM
from .rules import rounded

# The local index at which each level starts, in percent. The IKWG sets no numbers.
LEVELS = {"negligible": 0, "low": 1, "medium": 10, "high": 30}
# A level on less of the area would not be seen by eye, yet would get a field of its own.
LEAST_SHARE = 0.05
FIELD_NUCLEI, CANDIDATES = 100, 9


@dataclass(frozen=True)
class GlobalScore:
    """For each level that is present, its whole percentage of the area and its counted fields."""

    shares: Mapping[str, int]
    fields: Mapping[str, Sequence[Circle]]

    def _pooled(self, *levels: str) -> Fraction:
        fields = [one for level in levels for one in self.fields[level]]
        return Fraction(100 * sum(f.positive for f in fields), sum(f.count.total for f in fields))

    @property
    def unweighted_percent(self) -> float:
        return rounded(self._pooled(*self.fields))

    @property
    def weighted_percent(self) -> float:
        parts = (share * self._pooled(level) for level, share in self.shares.items())
        return rounded(sum(parts) / sum(self.shares.values()))


def fields_for(shares: Mapping[str, int]) -> dict[str, int]:
    """How many fields each level gets.

    >>> fields_for({"low": 63, "high": 37}), fields_for({"low": 62, "high": 38})
    ({'low': 3, 'high': 1}, {'low': 2, 'high': 2})
    """
    first, *others = sorted(shares, key=lambda level: -shares[level])
    lead = shares[first] - shares[others[0]] if others else 0
    most, rest = {1: (4, 0), 2: (3, 1) if lead >= 25 else (2, 2), 3: (1 + (lead > 0), 1)}.get(
        len(shares), (1, 1)
    )
    return {level: most if level == first else rest for level in shares}


def global_score(counted: Counted, heat: Heatmap) -> GlobalScore | None:
    """Split the area into levels by its local index, and count typical fields of each."""
    local = heat.at(counted.points.real, counted.points.imag).astype(float)
    for rows in counted.by_piece.values():
        if len(rows) < FIELD_NUCLEI:
            local[rows] = np.nan
    if len(usable := np.flatnonzero(~np.isnan(local))) < ENOUGH_NUCLEI:
        return None
    # One nucleus stands for each cell that has any, so that shares are of area.
    cells = usable[np.unique(counted.squares(CELL_UM)[1][usable], return_index=True)[1]]
    level = np.digitize(local[cells], list(LEVELS.values())[1:])
    seen = np.flatnonzero(np.bincount(level) >= LEAST_SHARE * len(cells))
    level = seen[np.abs(level[:, None] - seen).argmin(axis=1)]
    rows_of = {list(LEVELS)[number]: cells[level == number] for number in seen}
    shares = {name: round(100 * len(rows) / len(cells)) for name, rows in rows_of.items()}

    taken = np.zeros(len(local), bool)
    fields: dict[str, list[Circle]] = {name: [] for name in shares}
    for name, count in fields_for(shares).items():
        ranked = rows_of[name][np.argsort(local[rows_of[name]], kind="stable")]
        for part in np.array_split(ranked, min(count, len(ranked))):
            earlier = [one for own in fields.values() for one in own]
            if field := _typical_field(counted, part, local, taken, earlier):
                fields[name].append(field)
    present = [name for name in shares if fields[name]]
    return GlobalScore({n: shares[n] for n in present}, {n: fields[n] for n in present})


def _typical_field(
    counted: Counted, rows: Rows, local: Floats, taken: np.ndarray, earlier: list[Circle]
) -> Circle | None:
    """Of some fields among `rows`, the compact one nearest to their mean index that stands apart.

    Its nuclei are marked as `taken`, and no later field counts them.
    """
    aim, free, options = local[rows].mean(), rows[~taken[rows]], {}
    for row in free[np.linspace(0, len(free) - 1, min(CANDIDATES, len(free))).astype(int)]:
        centre, (near, radius) = complex(counted.points[row]), _nearest(counted, row, taken)
        brown = int(counted.positive[near].sum())
        options[Circle(centre.real, centre.imag, radius, brown, len(near) - brown)] = near
    if not options:
        return None
    widest = 1.5 * min(one.radius_px for one in options)

    def rank(one: Circle) -> tuple[float, ...]:
        gaps = (
            math.dist((one.x, one.y), (c.x, c.y)) - c.radius_px - one.radius_px for c in earlier
        )
        faults = min(gaps, default=0) < 0, one.radius_px > widest
        return -one.count.total, *faults, abs(one.index_percent - aim)

    taken[options[field := min(options, key=rank)]] = True
    return field


def _nearest(counted: Counted, row: int, taken: np.ndarray) -> tuple[Rows, float]:
    """Up to a field of the free nuclei of a piece, nearest to one of them, and their radius."""
    centre, y, reach = counted.points[row], counted.points.imag, 100 / counted.mpp
    while True:
        band = slice(*(bisect_left(y, centre.imag + side * reach) for side in (-1, 1)))
        distances = np.abs(counted.points[band] - centre)
        free = (distances < reach) & (counted.piece[band] == counted.piece[row]) & ~taken[band]
        if np.count_nonzero(free) >= FIELD_NUCLEI or (
            len(free) == len(y) and distances.max() < reach
        ):
            near = np.flatnonzero(free)[np.argsort(distances[free], kind="stable")[:FIELD_NUCLEI]]
            return band.start + near, float(distances[near[-1]])
        reach *= 2
