"""What scoring an image gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from shapely import MultiPolygon

from .geometry import ellipse_points

__version__ = version("ki67qp")
FORMAT_VERSION = 1

TUMOUR, IMMUNE, STROMA = "Tumor", "Immune cells", "Stroma"
POSITIVE, NEGATIVE = "Tumor: Positive", "Tumor: Negative"
NUCLEUS_CLASSES = (POSITIVE, NEGATIVE, IMMUNE, STROMA)

# The IKWG's global score counts four fields of 100 nuclei.
ENOUGH_NUCLEI = 400
# Tissue without tumour often yields a few false tumour nuclei, which must not read as 0 %.
LEAST_NUCLEI = 20


class Count(NamedTuple):
    """Positive and negative tumour nuclei."""

    positive: int
    negative: int

    @property
    def index_percent(self) -> float | None:
        """The proliferation index, or None with fewer than `LEAST_NUCLEI` tumour nuclei.

        >>> Count(20, 80).index_percent, Count(0, 0).index_percent, Count(0, 19).index_percent
        (20.0, None, None)
        """
        total = self.positive + self.negative
        return 100 * self.positive / total if total >= LEAST_NUCLEI else None

    @classmethod
    def of(cls, nuclei: pd.DataFrame) -> "Count":
        """Count the rows of a table with a `class` column."""
        return cls(*(int((nuclei["class"] == name).sum()) for name in (POSITIVE, NEGATIVE)))


@dataclass(frozen=True, eq=False)
class Picture:
    """A reduced part of a slide, and where it lies."""

    rgb: NDArray[np.uint8]
    origin: tuple[float, float]
    downsample: float


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The score of one image. Geometry is in QuPath's full-resolution pixels.

    Attributes
    ----------
    image : str
        The file's name.
    mpp : float
        Its pixel size in µm.
    nuclei : DataFrame
        One row per nucleus, with the columns of `nuclei.csv`.
    tumour : MultiPolygon
        The tumour regions. Every tumour nucleus lies in one.
    roi : MultiPolygon or None
        The region that the count was limited to.
    picture : Picture
        The image, or the region, under the overlay.
    provenance : mapping
        The package and format versions, the model's hash and the settings.
    image_flags : tuple of str
        Those of `flags` that come from the image, not from the count.
    """

    image: str
    mpp: float
    nuclei: pd.DataFrame
    tumour: MultiPolygon
    roi: MultiPolygon | None
    picture: Picture
    provenance: Mapping[str, Any]
    image_flags: tuple[str, ...] = ()

    @cached_property
    def _count(self) -> Count:
        return Count.of(self.nuclei)

    @property
    def positive(self) -> int:
        """How many tumour nuclei are positive."""
        return self._count.positive

    @property
    def negative(self) -> int:
        """How many tumour nuclei are negative."""
        return self._count.negative

    @property
    def index_percent(self) -> float | None:
        """The share of tumour nuclei that are positive; None with fewer than 20 of them."""
        return self._count.index_percent

    @property
    def status(self) -> str:
        """`ok` or `no tumour`."""
        return "no tumour" if self.index_percent is None else "ok"

    @property
    def flags(self) -> tuple[str, ...]:
        """Reasons to doubt the index."""
        few = 0 < sum(self._count) < ENOUGH_NUCLEI
        return self.image_flags + (("few tumour nuclei",) if few else ())

    @property
    def tumour_area_mm2(self) -> float:
        return float(self.tumour.area * (self.mpp / 1000) ** 2)

    def outlines(self, rows: slice = slice(None)) -> NDArray[np.float64]:
        """The fitted ellipse of each nucleus, as closed rings of shape (N, 17, 2)."""
        part = self.nuclei.iloc[rows]
        circle = np.exp(2j * np.pi * (np.arange(17) % 16) / 16)
        major, minor, angle = part[["major_um", "minor_um", "angle_deg"]].to_numpy().T
        offsets = ellipse_points(major, minor, angle, circle)
        centres = part[["x", "y"]].to_numpy()[:, None]
        return np.asarray(centres + np.dstack([offsets.real, offsets.imag]) / self.mpp)

    def __str__(self) -> str:
        total = sum(self._count)
        if self.index_percent is not None:
            counts = f"{self.positive:,} of {total:,} tumour nuclei"
            finding = f"Ki-67 index {self.index_percent:.1f} % ({counts})"
        else:
            finding = f"{'too little' if total else 'no'} tumour found, so no index"
        return "; ".join([f"{self.image}: {finding}", *self.flags])

    def __repr__(self) -> str:
        return f"<Result {self}>"

    def _repr_html_(self) -> str:
        from .outputs.report import summary_html  # the outputs are built on this module

        return summary_html(self)
