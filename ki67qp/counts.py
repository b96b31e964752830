"""The classes of nuclei, and the only place where the index is computed."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

TUMOUR, IMMUNE, STROMA = "Tumor", "Immune cells", "Stroma"
POSITIVE, NEGATIVE = "Tumor: Positive", "Tumor: Negative"
NUCLEUS_CLASSES = (POSITIVE, NEGATIVE, IMMUNE, STROMA)
# Of PTM-NET's circles.
GRADES = ("Low", "Medium", "High")

# The IKWG's global score counts four fields of 100 nuclei.
ENOUGH_NUCLEI = 400
# Tissue without tumour often yields a few false tumour nuclei, which must not read as 0 %.
LEAST_NUCLEI = 20


class Count(NamedTuple):
    """Positive and negative tumour nuclei, and their areas where a method goes by area."""

    positive: int
    negative: int
    dab_area_um2: float = 0
    area_um2: float = 0

    @property
    def total(self) -> int:
        return self.positive + self.negative

    @property
    def percent(self) -> float:
        """The positive share, however few the nuclei. There must be one."""
        if self.area_um2:
            return 100 * self.dab_area_um2 / self.area_um2
        return 100 * self.positive / self.total

    @property
    def index_percent(self) -> float | None:
        """The proliferation index, or None with fewer than `LEAST_NUCLEI` tumour nuclei.

        >>> Count(20, 80).index_percent, Count(0, 0).index_percent, Count(0, 19).index_percent
        (20.0, None, None)
        >>> Count(20, 80, dab_area_um2=1000, area_um2=4000).index_percent
        25.0
        """
        return self.percent if self.total >= LEAST_NUCLEI else None

    @classmethod
    def of(cls, nuclei: pd.DataFrame) -> "Count":
        """Count the rows of a table with a `class` column."""
        return cls.in_groups(nuclei, np.zeros(len(nuclei), int), 1)[0]

    @staticmethod
    def weights(tumour: pd.DataFrame) -> NDArray[np.float64]:
        """What each tumour nucleus adds to the numerator and to the denominator, as (2, N)."""
        if "area_um2" in tumour:
            return tumour[["dab_area_um2", "area_um2"]].to_numpy().T
        return np.array([tumour["class"] == POSITIVE, np.ones(len(tumour))])

    @classmethod
    def in_groups(cls, nuclei: pd.DataFrame, group: ArrayLike, groups: int) -> list["Count"]:
        """A count for each group, given the group of each row."""
        positive, negative = ((nuclei["class"] == name).to_numpy() for name in (POSITIVE, NEGATIVE))
        numbers = np.asarray(group, int)
        sums = [np.bincount(numbers[rows], minlength=groups) for rows in (positive, negative)]
        if "area_um2" in nuclei:
            areas = cls.weights(nuclei) * (positive | negative)
            sums += [np.bincount(numbers, area, groups) for area in areas]
        return [cls(*row) for row in zip(*(column.tolist() for column in sums), strict=True)]
