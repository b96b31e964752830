"""What scoring an image gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from shapely import MultiPolygon

from .counts import ENOUGH_NUCLEI, LEAST_NUCLEI, Count
from .geometry import ellipse_points
from .maps import Heatmap, Picture, Stage
from .scoring.counted import Circle, Counted, Named
from .scoring.grades import named_scores
from .scoring.hotspots import find_hotspots
from .scoring.ikwg import GlobalScore, global_score
from .scoring.interval import clustered_interval
from .scoring.local import heterogeneity, local_index
from .scoring.pieces import number_pieces, piece_table
from .scoring.rules import Rules, rounded

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__version__ = version("ki67qp")
FORMAT_VERSION = 1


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

    @property
    def artefact_areas_mm2(self) -> dict[str, float]:
        """What was left out of the scored area, by kind."""
        areas = {kind: (area & self.scored_area).area for kind, area in self.artefacts.items()}
        return {kind: area * (self.mpp / 1000) ** 2 for kind, area in areas.items() if area}

    @cached_property
    def rules(self) -> Rules:
        """The protocol, and the settings of the hotspots."""
        return Rules(**self.provenance.get("rules", {}))

    @cached_property
    def piece_map(self) -> Heatmap:
        """The number of each separate piece of the slide's tissue, the largest first."""
        return number_pieces(self.tissue)

    @cached_property
    def _counted(self) -> Counted:
        return Counted.of(self.nuclei, self.piece_map, self.mpp)

    @cached_property
    def pieces(self) -> pd.DataFrame:
        """A row for each piece of tissue, with the columns of `pieces.csv`."""
        return piece_table(self.piece_map, self._counted, self.scored_area)

    @cached_property
    def interval_percent(self) -> tuple[float, float] | None:
        """The 95 % confidence interval of the index, which allows for clustering."""
        return None if self.index_percent is None else clustered_interval(self._counted)

    @cached_property
    def hotspots(self) -> list[Circle]:
        """The hottest circle, and the next hottest that do not overlap."""
        return find_hotspots(self._counted, self.rules)

    def hotspot_in(self, rows: NDArray[np.intp]) -> Circle | None:
        """The hottest circle of some rows of `nuclei`."""
        counted = Counted.of(self.nuclei.iloc[rows], self.piece_map, self.mpp)
        return next(iter(find_hotspots(counted, replace(self.rules, hotspots=1))), None)

    @property
    def hotspot_percent(self) -> float | None:
        """The index of the hottest circle; None if no piece of tissue has enough tumour nuclei."""
        return self.hotspots[0].index_percent if self.hotspots else None

    @cached_property
    def heat_map(self) -> Heatmap:
        """The local index in percent, and NaN away from the tumour."""
        return local_index(self._counted)

    @cached_property
    def ikwg(self) -> GlobalScore | None:
        """The IKWG's global score and its fields; None with too few tumour nuclei."""
        return global_score(self._counted, self.heat_map)

    @property
    def named_circles(self) -> list[Named]:
        """The hotspots, and the fields that the protocol counts."""
        named = [Named("hotspots", f"H{n}", spot) for n, spot in enumerate(self.hotspots, 1)]
        if self.rules.protocol == "breast" and (ikwg := self.ikwg):
            fields = [(level, one) for level, own in ikwg.fields.items() for one in own]
            for number, (level, one) in enumerate(fields, 1):
                name = f"F{number} ({level}, {ikwg.shares[level]} % of the area)"
                named.append(Named("fields", name, one))
        return named

    @cached_property
    def scores(self) -> dict[str, Any]:
        """Every score of the protocol, named as in `scores.csv`. None is not defined."""
        low, high = self.interval_percent or (None, None)
        return {
            "positive": self.positive,
            "negative": self.negative,
            "index_percent": self.index_percent,
            "hotspot_percent": self.hotspot_percent,
            "interval_low_percent": low,
            "interval_high_percent": high,
            "heterogeneity_points": heterogeneity(self._counted),
            **named_scores(self.rules, self._counted, self),
            "pieces": int(
                (self.pieces["positive"] + self.pieces["negative"] >= LEAST_NUCLEI).sum()
            ),
            "tumour_area_mm2": self.tumour_area_mm2,
            "artefact_area_mm2": sum(self.artefact_areas_mm2.values()),
        }

    def rescore(self, **changes: Any) -> "Result":
        """Score again from `nuclei`, without any network.

        Takes `roi`, `without_pieces`, `dab_threshold`, and the protocol and hotspot settings
        of `ki67qp.score`.
        """
        from .recount import recount  # it reads regions, which are built on this module

        return recount(self, **changes)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the image, tumour, heat map and hotspots with matplotlib, in QuPath's pixels."""
        from .outputs.plot import plot_result

        return plot_result(self, ax)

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
            name = "Positive share" if self.rules.protocol == "receptor" else "Ki-67 index"
            finding = f"{name} {rounded(self.index_percent):.1f} % ({counts})"
        else:
            finding = f"{'too little' if total else 'no'} tumour found, so no index"
        return "; ".join([f"{self.image}: {finding}", *self.flags])

    def __repr__(self) -> str:
        return f"<Result {self}>"

    def _repr_html_(self) -> str:
        from .outputs.report import summary_html  # the outputs are built on this module

        return summary_html(self)
