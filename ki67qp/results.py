"""What scoring an image gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from typing import Any, NamedTuple

import cv2
import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike, NDArray
from shapely import MultiPolygon, Polygon

from .geometry import Box, areas_in, ellipse_points, polygons_above, snapped
from .hotspots import Hotspot, hottest

__version__ = version("ki67qp")
FORMAT_VERSION = 1

Colour = tuple[int, int, int]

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

    @classmethod
    def in_groups(cls, nuclei: pd.DataFrame, group: ArrayLike, groups: int) -> list["Count"]:
        """A count for each group, given the group of each row."""
        positive, negative = ((nuclei["class"] == name).to_numpy() for name in (POSITIVE, NEGATIVE))
        numbers = np.asarray(group, int)
        sums = [np.bincount(numbers[rows], minlength=groups) for rows in (positive, negative)]
        if "area_um2" in nuclei:
            areas = nuclei[["dab_area_um2", "area_um2"]].to_numpy().T * (positive | negative)
            sums += [np.bincount(numbers, area, groups) for area in areas]
        return [cls(*row) for row in zip(*(column.tolist() for column in sums), strict=True)]


@dataclass(frozen=True, eq=False)
class Picture:
    """A reduced part of a slide, and where it lies."""

    rgb: NDArray[np.uint8]
    origin: tuple[float, float]
    downsample: float


@dataclass(frozen=True, eq=False)
class Heatmap:
    """Values on square cells, each `downsample` full-resolution pixels wide, from `origin` on."""

    values: NDArray[Any]
    origin: tuple[float, float]
    downsample: float

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        (x, y), (rows, columns) = self.origin, self.values.shape
        return x, y, x + columns * self.downsample, y + rows * self.downsample

    def at(self, x: NDArray[np.floating], y: NDArray[np.floating]) -> NDArray[Any]:
        """The values at full-resolution points, or at the nearest cell for those outside."""
        row, column = (
            ((at - start) / self.downsample).astype(np.intp).clip(0, cells - 1)
            for at, start, cells in zip((y, x), self.origin[::-1], self.values.shape, strict=True)
        )
        return self.values[row, column]

    def above(self, level: float, beyond: int = 2) -> list[Polygon]:
        """Outline where the values exceed `level`, and carry the edge on for `beyond` cells."""
        rows, columns = self.values.shape
        padded = np.pad(self.values, beyond, "edge")
        polygons = polygons_above(padded, level, Box(0, 0, columns, rows).grown(beyond))
        polygons = shapely.simplify(polygons, 0)  # a mask's outline has many points in a line
        return areas_in(shapely.transform(polygons, lambda p: p * self.downsample + self.origin))


class Band(NamedTuple):
    """The values above `level`, up to the next band's."""

    level: float
    name: str
    colour: Colour


class Stage(NamedTuple):
    """What one stage of a method found, for a picture."""

    title: str
    heatmap: Heatmap
    bands: tuple[Band, ...]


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
    tissue : Heatmap
        Where there may be tissue.
    image_flags : tuple of str
        Those of `flags` that come from the image, not from the count.
    tumour_map : Heatmap or None
        What a tumour model gave, from 0 to 1. The default method's own network keeps none.
    stages : tuple of Stage
        The panels of `stages.png`.
    circles : DataFrame or None
        PTM-NET's marked circles: `x`, `y`, `radius_um`, `ratio_percent` and `grade`.
    artefacts : mapping of str to MultiPolygon
        What was left out of the count, by kind. No listed nucleus lies in one.
    """

    image: str
    mpp: float
    nuclei: pd.DataFrame
    tumour: MultiPolygon
    roi: MultiPolygon | None
    picture: Picture
    provenance: Mapping[str, Any]
    tissue: Heatmap
    image_flags: tuple[str, ...] = ()
    tumour_map: Heatmap | None = None
    stages: tuple[Stage, ...] = ()
    circles: pd.DataFrame | None = None
    artefacts: Mapping[str, MultiPolygon] = field(default_factory=dict)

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
        """The positive share of the tumour nuclei; None with fewer than 20 of them."""
        return self._count.index_percent

    @property
    def index_by(self) -> str:
        """What the index is a share of: the `count` of the tumour nuclei, or their `area`."""
        return "area" if "area_um2" in self.nuclei else "count"

    @property
    def status(self) -> str:
        """`ok` or `no tumour`."""
        return "no tumour" if self.index_percent is None else "ok"

    @property
    def flags(self) -> tuple[str, ...]:
        """Reasons to doubt the index."""
        few = 0 < self._count.total < ENOUGH_NUCLEI
        return self.image_flags + (("few tumour nuclei",) if few else ())

    @property
    def tumour_area_mm2(self) -> float:
        return float(self.tumour.area * (self.mpp / 1000) ** 2)

    @cached_property
    def scored_area(self) -> MultiPolygon:
        """The ROI, or else the whole image."""
        whole = shapely.box(0, 0, *self.provenance["size_px"])
        return MultiPolygon([whole]) if self.roi is None else self.roi

    @cached_property
    def scored_tissue(self) -> MultiPolygon:
        return snapped(self.tissue.above(0.5), self.scored_area)

    def hotspot_in(self, rows: NDArray[np.intp] | slice = slice(None)) -> Hotspot | None:
        """The hotspot of some rows of `nuclei`. No circle pools separate pieces of tissue."""
        counted = self.nuclei.iloc[rows]
        counted = counted[counted["class"].isin([POSITIVE, NEGATIVE])]
        piece = self._pieces.at(counted["x"].to_numpy(), counted["y"].to_numpy())
        found = (
            hottest(part[["x", "y"]].to_numpy(), (part["class"] == POSITIVE).to_numpy())
            for _, part in counted.groupby(piece)
        )
        return max(filter(None, found), key=lambda hotspot: hotspot.positive, default=None)

    @cached_property
    def _pieces(self) -> Heatmap:
        return replace(
            self.tissue, values=cv2.connectedComponents(self.tissue.values.view(np.uint8))[1]
        )

    def outlines(self, rows: NDArray[np.intp] | slice = slice(None)) -> NDArray[np.float64]:
        """The fitted ellipse of each nucleus, as closed rings of shape (N, 17, 2)."""
        part = self.nuclei.iloc[rows]
        circle = np.exp(2j * np.pi * (np.arange(17) % 16) / 16)
        major, minor, angle = part[["major_um", "minor_um", "angle_deg"]].to_numpy().T
        offsets = ellipse_points(major, minor, angle, circle)
        centres = part[["x", "y"]].to_numpy()[:, None]
        return np.asarray(centres + np.dstack([offsets.real, offsets.imag]) / self.mpp)

    def circle_outlines(self) -> NDArray[np.float64]:
        """Each of `circles` as a closed ring, of shape (N, 49, 2)."""
        if self.circles is None:
            return np.empty((0, 49, 2))
        x, y, radius = self.circles[["x", "y", "radius_um"]].to_numpy(float).T[..., None]
        offsets = radius / self.mpp * np.exp(2j * np.pi * (np.arange(49) % 48) / 48)
        return np.dstack([x + offsets.real, y + offsets.imag])

    def __str__(self) -> str:
        total = self._count.total
        if self.index_percent is not None:
            counts = f"{self.positive:,} of {total:,} tumour nuclei"
            if self.index_by == "area":
                counts = f"of the area of about {total:,} tumour nuclei"
            finding = f"Ki-67 index {self.index_percent:.1f} % ({counts})"
        else:
            finding = f"{'too little' if total else 'no'} tumour found, so no index"
        return "; ".join([f"{self.image}: {finding}", *self.flags])

    def __repr__(self) -> str:
        return f"<Result {self}>"

    def _repr_html_(self) -> str:
        from .outputs.report import summary_html  # the outputs are built on this module

        return summary_html(self)
