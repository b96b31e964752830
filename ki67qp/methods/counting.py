"""From the nuclei of tiles to the table: who owns each, which are stained, and which count."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from shapely import MultiPolygon

from ..counts import IMMUNE, NEGATIVE, NUCLEUS_CLASSES, POSITIVE, STROMA
from ..geometry import Box, locate
from ..slides import View
from ..stages.nuclei import Columns
from ..stages.positivity import is_stained, slide_threshold
from .artefacts import Artefacts
from .survey import Survey

# Calls are made on the rounded values, so that they can be checked against the table.
DECIMALS = {"dab_od": 3, "tumour_probability": 3, "positive_probability": 3}
DECIMALS |= {"major_um": 1, "minor_um": 1, "angle_deg": 0}


@dataclass(frozen=True)
class Positivity:
    """How a slide's nuclei are called. Without a threshold the model's probability decides."""

    dab_threshold: float | None
    source: str  # of the threshold: user, model or slide

    @classmethod
    def of_slide(cls, nuclei: pd.DataFrame, dab_share: float, artefacts: Artefacts) -> "Positivity":
        """Follow the nuclei of the `Sample` that lie outside its `artefacts`, if any do."""
        sample = nuclei.loc[nuclei["sampled"], ["x", "y", "dab_od", "positive_probability"]]
        spoiled = artefacts.hold(sample["x"].to_numpy(), sample["y"].to_numpy())
        _, _, dab, probability = sample.to_numpy()[~spoiled | spoiled.all()].T
        return cls(slide_threshold(dab, probability, dab_share), "slide")

    @property
    def record(self) -> dict[str, Any]:
        return {"dab_threshold": self.dab_threshold, "dab_threshold_source": self.source}

    def __call__(self, nuclei: pd.DataFrame) -> NDArray[np.bool_]:
        dab, probability = nuclei[["dab_od", "positive_probability"]].to_numpy().T
        if self.dab_threshold is None:
            return probability > 0.5
        if self.source == "slide":
            return is_stained(dab, probability, self.dab_threshold)
        return dab > self.dab_threshold


def owned(
    nuclei: Columns, core: Box, window: Box, view: View, survey: Survey, sample: Sequence[Box]
) -> Columns:
    """Of the nuclei found in `window`, those with their peak in `core`, placed on the slide."""
    pixel = nuclei.pop("pixel") + window[:2]
    x, y = ((pixel + nuclei.pop("shift")) * view.downsample).round(2).T

    def within(box: Box) -> NDArray[np.bool_]:
        return ((pixel >= box[:2]) & (pixel < box[2:])).all(axis=1)

    nuclei["sampled"] = np.zeros(len(pixel), bool)
    for block in sample:
        if (shared := block.overlap(core)).width and shared.height:
            nuclei["sampled"] |= within(shared)
    kept = within(core) & survey.tissue_at(x, y)
    nuclei |= {f"{axis}_um": nuclei.pop(axis) * view.mpp for axis in ("major", "minor")}
    return {name: column[kept] for name, column in (nuclei | {"x": x, "y": y}).items()}


def table_of(tiles: Sequence[Columns]) -> pd.DataFrame:
    """Join the nuclei of tiles, and empty the tiles to save memory."""
    columns = {name: np.concatenate([tile.pop(name) for tile in tiles]) for name in list(tiles[0])}
    columns |= {name: columns[name].astype(float).round(n) for name, n in DECIMALS.items()}
    return pd.DataFrame(columns, copy=False)


def inside(nuclei: pd.DataFrame, limit: MultiPolygon, artefacts: Artefacts) -> pd.DataFrame:
    """The nuclei in `limit` and in no artefact, in a fixed order."""
    x, y = nuclei["x"].to_numpy(), nuclei["y"].to_numpy()
    kept = (locate(limit.geoms, x, y) >= 0) & ~artefacts.hold(x, y)
    return nuclei[kept].sort_values(["y", "x"], ignore_index=True)


def classified(
    nuclei: pd.DataFrame, tumour: MultiPolygon, positive: ArrayLike, barred: ArrayLike = False
) -> pd.DataFrame:
    """The columns of `nuclei.csv`. A nucleus is tumour if it is in a region and not `barred`."""
    region = locate(tumour.geoms, nuclei["x"].to_numpy(), nuclei["y"].to_numpy()) + 1
    is_tumour = (region > 0) & ~np.asarray(barred)
    cases = {POSITIVE: is_tumour & positive, NEGATIVE: is_tumour, IMMUNE: nuclei["immune"]}
    codes = np.select(
        list(cases.values()),
        [NUCLEUS_CLASSES.index(name) for name in cases],
        NUCLEUS_CLASSES.index(STROMA),
    )
    calls = {"class": pd.Categorical.from_codes(codes, NUCLEUS_CLASSES), "positive": positive}
    return nuclei[["x", "y"]].assign(**calls, region=region).join(nuclei[list(DECIMALS)])
