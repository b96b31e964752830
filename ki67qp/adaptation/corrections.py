"""Retrain PTM-NET's last layer on the regions that a pathologist has corrected."""

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from ..counts import TUMOUR
from ..errors import ModelError
from ..geometry import Box
from ..methods.ptm_net import TISSUE_BELOW
from ..methods.sample import stain_sample
from ..methods.scene import Scene
from ..methods.tumour import Mapper
from ..models import StageModel
from ..models.editing import exposing
from .marks import Marks
from .samples import BLOCK_PX, Samples, blocks_for

# Windows overlap so much that every third one, each way, holds about as much as all.
EVERY = 3


def with_last_layer(model: StageModel) -> StageModel:
    """The same model, which can also give the tensor that its last layer reads."""
    spec, path = model.spec, model.session.path
    fits = spec.shared and not BLOCK_PX % model.stride_px and model.layout == "NCHW"
    if not (fits and len(spec.features) == len(model.outputs) == 1 and spec.values == "logits"):
        raise ModelError(
            path, "it is not built like PTM-NET", "Give PTM-NET, or one adapted from it"
        )
    return StageModel(exposing(model.session, spec.features), spec)


def sample_windows(marks: Marks, scene: Scene, model: StageModel, most_blocks: int) -> Samples:
    """The windows in the marked regions, and others from all over, whose `region` is -1."""
    mapper = Mapper(model, tissue_below=TISSUE_BELOW)
    blocks = mapper.window_blocks(scene)

    def work(core: Box, rgb: NDArray[np.uint8]) -> NDArray[np.float32]:
        image = model.prepared(rgb, scene.survey.background)
        probability = model.all_windows(image) @ model.channels(TUMOUR)
        features = model.raw(image[None], model.spec.features)[0][0]
        values = np.dstack([*mapper.centres(blocks, core), probability, features])
        chosen = np.s_[EVERY // 2 :: EVERY, EVERY // 2 :: EVERY]
        return values[chosen][mapper.on_tissue(blocks, core, rgb)[chosen]].astype(np.float32)

    spread = stain_sample(blocks.view, scene.survey, BLOCK_PX)
    spread = spread[:: 1 + 2 * len(spread) // most_blocks]
    cores = list(dict.fromkeys(blocks_for(marks, blocks.view, most_blocks) + spread))
    values = np.vstack(list(scene.loop.run("Reading the marks", cores, blocks.read, work)))
    region = np.full(len(values), -1)
    tree = shapely.STRtree(shapely.points(values[:, :2]))
    number, row = tree.query(np.array(marks.regions, object), "contains")
    region[row] = number
    tumour = np.array([*marks.tumour, False])[region]
    regional = pd.DataFrame({"region": region, "tumour": tumour, "probability": values[:, 2]})
    no_points = pd.DataFrame({"positive": False, "dab_od": 0.0}, index=[])
    return Samples(
        regional, values[:, 3:], no_points, marks.unused + ["points"] * len(marks.points)
    )
