"""Find the nuclei that a pathologist's marks refer to, with the model's view of each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..geometry import Box
from ..methods.counting import table_of
from ..methods.default import positivity_of
from ..methods.scene import Scene
from ..methods.tiler import Tiler
from ..models import Model
from ..slides import View
from ..stages.nuclei import Columns
from .marks import Marks

BLOCK_PX = 256
# A point marks the nucleus whose centre is nearest, within this distance.
MATCH_UM = 6


@dataclass(frozen=True)
class Samples:
    """The marked nuclei, or windows, of one image."""

    regional: pd.DataFrame  # `region`, `tumour`, and the model's `probability` of tumour
    features: NDArray[np.float32]  # a row for each row of `regional`
    pointed: pd.DataFrame  # `positive`, `dab_od`, and the model's call, `called`
    unused: list[str]  # as in `Marks`


def blocks_for(marks: Marks, view: View, most: int) -> list[Box]:
    """At most `most` blocks, which each region, and the points as a whole, take turns to choose."""
    scale = view.downsample
    shapes = [*marks.regions, *([shapely.multipoints(marks.points)] if len(marks.points) else [])]
    rng = np.random.default_rng(0)
    turns: list[tuple[int, list[int]]] = []
    for shape in shapes:
        reach = 0 if shape.area else MATCH_UM / view.slide.mpp
        area = Box.around(np.add(shape.bounds, [-reach, -reach, reach, reach]), 1 / scale, BLOCK_PX)
        blocks = np.array(list(area.tiles(BLOCK_PX)))
        shapely.prepare(shape)
        touched = blocks[shapely.dwithin(shape, shapely.box(*(blocks * scale).T), reach)]
        turns += enumerate(rng.permutation(touched)[:most].tolist())
    turns.sort(key=lambda turn: turn[0])
    return list(dict.fromkeys(Box(*block) for _, block in turns))[:most]


def sample(marks: Marks, scene: Scene, model: Model, most_blocks: int) -> Samples:
    """Run the model, which must give its features as extra outputs, where the marks are."""
    tiler, loop = Tiler.of(scene, model), scene.loop

    def work(core: Box, rgb: NDArray[np.uint8]) -> tuple[Columns, NDArray[np.float32]]:
        maps = tiler.model(rgb, tiler.survey.background)
        nuclei = tiler.nuclei(core, rgb, maps)
        pixel = np.c_[nuclei["x"], nuclei["y"]] / tiler.view.downsample - tiler.window(core)[:2]
        values = [nuclei["tumour_probability"][:, None]]
        for name in ("tumour", *tiler.model.extra):
            x, y = (pixel * maps[name].shape[1] / len(rgb)).astype(int).T
            values.append(maps[name][:, y, x].T)
        return nuclei, np.hstack(values)

    blocks = blocks_for(marks, tiler.view, most_blocks)
    found = list(loop.run("Reading the marks", blocks, tiler.read, work))
    nuclei, values = table_of([part for part, _ in found]), np.vstack([part for _, part in found])
    centres = nuclei[["x", "y"]].to_numpy()

    region, row = shapely.STRtree(shapely.points(centres)).query(
        np.array(marks.regions, object), "contains"
    )
    tumour = np.array(marks.tumour, bool)[region]
    # A nucleus is counted only if both its region and its class are probably tumour.
    probability = values[row, :2].min(axis=1)
    regional = pd.DataFrame({"region": region, "tumour": tumour, "probability": probability})

    reach = MATCH_UM / tiler.view.slide.mpp
    distance, nearest = KDTree(centres).query(marks.points, distance_upper_bound=reach)
    matched = np.argsort(distance)[: np.isfinite(distance).sum()]
    matched = matched[np.unique(nearest[matched], return_index=True)[1]]
    pointed = nuclei.iloc[nearest[matched]]
    called = positivity_of(tiler, scene)(pointed) if len(pointed) else np.zeros(0, bool)
    pointed = pointed[["dab_od"]].assign(positive=marks.positive[matched], called=called)
    return Samples(regional, values[row, 2:], pointed, marks.unused)
