"""Score one image."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .annotations import RoiLike
from .methods.choice import MethodLike
from .methods.loop import TILE_PX, Progress
from .models import Device
from .options import Options
from .reading import frame_of_slide
from .regions import read_roi
from .results import Result
from .scoring.rules import Rules
from .slides import open_slide


def score(
    image: str | PathLike[str] | NDArray[np.uint8],
    *,
    mpp: float | None = None,
    roi: RoiLike | None = None,
    method: MethodLike = "default",
    model: str | Path | None = None,
    tumour_model: str | PathLike[str] | None = None,
    nuclei_model: str | PathLike[str] | None = None,
    dab_threshold: float | None = None,
    device: Device = "cpu",
    threads: int | None = None,
    tile_px: int = TILE_PX,
    progress: Progress | None = None,
    **rules: Any,
) -> Result:
    """Find the tumour in a Ki-67 image and count its positive and negative nuclei.

    Parameters
    ----------
    image : path, or (H, W, 3) uint8 array in RGB order
    mpp : float, optional
        The pixel size in µm. By default it is read from the file.
    roi : shapely geometry, Annotations, or path of annotations in any format, optional
        Count only inside this region, given in full-resolution pixels.
    method : {"default", "dcis", "ptm-net"}, Dcis or PtmNet
        A method's name, or a paper's method with its settings.
    model : path, optional
        An ONNX model to use in place of the default method's shipped one.
    tumour_model, nuclei_model : path, optional
        An ONNX model to use for that one stage of the method.
    dab_threshold : float, optional
        A nucleus is positive if its mean DAB optical density is above this. By default the
        threshold follows the slide's own staining.
    device : {"cpu", "cuda", "directml", "coreml"}
        Where the networks run. One that is missing is an error.
    threads : int, optional
        How many tiles are worked on at once. By default, one for each core, up to eight.
    tile_px : int, optional
        The side of a tile. Like `threads`, it changes time and memory, never the result.
    progress : callable, optional
        Called after each tile with the step's name, the tiles done and the tiles in all.
    **rules
        `protocol`, `hotspot_nuclei`, `hotspot_mm2`, `hotspots` and `intensity_od`, which
        docs/scores.md explains.

    Raises
    ------
    Ki67Error
        If the image, region or model cannot be used.

    Examples
    --------
    >>> score(np.full((400, 400, 3), 240, np.uint8), mpp=0.5)
    <Result array: no tumour found, so no index>
    """
    options = Options(
        mpp=mpp,
        method=method,
        model=model,
        tumour_model=tumour_model,
        nuclei_model=nuclei_model,
        dab_threshold=dab_threshold,
        device=device,
        threads=threads,
        tile_px=tile_px,
        rules=Rules(**rules),
    )
    with open_slide(image, mpp) as slide:
        region = None if roi is None else read_roi(roi, frame_of_slide(slide, image))
        return options.score(slide, region and region.within(slide.box, slide.source), progress)
