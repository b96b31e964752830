"""The protocols' cut-offs, and the settings of the scores."""

import math
from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral
from typing import Literal, NamedTuple, SupportsFloat, TypeAlias

from ..counts import LEAST_NUCLEI
from ..errors import Ki67Error

Protocol: TypeAlias = Literal["breast", "neuroendocrine", "receptor"]

MOST_HOTSPOTS, MOST_HOTSPOT_NUCLEI, MOST_HOTSPOT_MM2 = 20, 10_000, 4


def rounded(percent: SupportsFloat) -> float:
    """Round half up to 0.1, as scores are reported.

    >>> rounded(12.25), rounded(100 * 23 / 2000), rounded(Fraction(149, 30))
    (12.3, 1.2, 5.0)
    """
    return math.floor(round(float(percent) * 10, 9) + Fraction(1, 2)) / 10


class Cutoff(NamedTuple):
    """With `inclusive`, a score of exactly `percent` is on the high side."""

    percent: float
    inclusive: bool

    def passed_by(self, percent: float) -> bool:
        """Judged as it is reported, so that 5.0 % is never above 5 %."""
        reported = rounded(percent)
        return reported > self.percent or (self.inclusive and reported == self.percent)

    def __str__(self) -> str:
        return f"{self.percent:g} % or more" if self.inclusive else f"over {self.percent:g} %"


CUTOFFS: dict[str, tuple[Cutoff, ...]] = {
    "breast": (Cutoff(5, False), Cutoff(20, True), Cutoff(30, True)),
    "neuroendocrine": (Cutoff(3, True), Cutoff(20, False)),
    "receptor": (Cutoff(1, True), Cutoff(10, False)),
}


@dataclass(frozen=True, kw_only=True)
class Rules:
    """docs/scores.md explains each."""

    protocol: Protocol = "breast"
    hotspot_nuclei: int = 500
    hotspot_mm2: float | None = None
    hotspots: int = 3
    intensity_od: tuple[float, float] = (0.4, 0.6)

    def __post_init__(self) -> None:
        count, area, (moderate, strong) = self.hotspot_nuclei, self.hotspot_mm2, self.intensity_od
        checks = {
            "protocol": (self.protocol in CUTOFFS, "breast, neuroendocrine or receptor"),
            "hotspot_nuclei": (
                isinstance(count, Integral) and LEAST_NUCLEI <= count <= MOST_HOTSPOT_NUCLEI,
                f"a whole number from {LEAST_NUCLEI} to {MOST_HOTSPOT_NUCLEI:,}",
            ),
            "hotspot_mm2": (
                area is None or 0 < area <= MOST_HOTSPOT_MM2,
                f"an area of up to {MOST_HOTSPOT_MM2} mm²",
            ),
            "hotspots": (self.hotspots in range(1, MOST_HOTSPOTS + 1), f"1 to {MOST_HOTSPOTS}"),
            "intensity_od": (0 < moderate < strong < math.inf, "two rising optical densities"),
        }
        for name, (right, wanted) in checks.items():
            if not right:
                raise Ki67Error(name, f"{getattr(self, name)!r} cannot be used", f"Give {wanted}")
        for name in ("hotspot_nuclei", "hotspots"):  # NumPy's integers cannot be recorded as JSON
            object.__setattr__(self, name, int(getattr(self, name)))

    @property
    def cutoffs(self) -> tuple[Cutoff, ...]:
        return CUTOFFS[self.protocol]
