"""From annotated images to an adapted model."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import Ki67Error, RegionError
from ..methods.loop import Progress, TileLoop
from ..methods.ptm_net import PtmNet
from ..methods.tumour import load_tumour_model
from ..models import Model, StageModel, checked, load_model, shipped
from ..outputs.ledger import check_free, write_new
from .annotated import Pairs, checked_pairs, marked_scenes
from .corrections import sample_windows, with_last_layer
from .fitting import LEAST_POINTS, LEAST_REGIONS, Trial, fit_threshold, fit_tumour
from .graph import corrected, corrected_windows, with_features
from .samples import sample

# Of 128 µm a side, over all images. This bounds the time, however large the regions are.
MOST_BLOCKS = 600
_NEEDS_REGIONS = f"{LEAST_REGIONS} Tumor and {LEAST_REGIONS} Stroma or Immune cells regions"
_NEEDS_CORRECTIONS = f"{LEAST_REGIONS} Tumor, Stroma or Immune cells regions, 30 µm across"
_NEEDS_POINTS = f"{LEAST_POINTS} Positive and {LEAST_POINTS} Negative points"


@dataclass(frozen=True)
class Adaptation:
    """What `adapt` did. A trial is None where there were too few marks for it.

    Attributes
    ----------
    path : Path or None
        The adapted model, or None if nothing was gained and so nothing was written.
    tumour, positivity : Trial or None
        `before_percent`, `after_percent`, `held_out` and `adopted`.
    dab_threshold : float or None
        The fitted threshold, if it was adopted.
    unused : dict
        How many shapes of each class were of no use.
    """

    path: Path | None
    tumour: Trial | None
    positivity: Trial | None
    dab_threshold: float | None
    unused: dict[str, int]
    method: str = "default"

    def __str__(self) -> str:
        lines = [_line("Tumour call", self.tumour, "regions", _NEEDS_REGIONS)]
        if self.method == "default":
            lines.append(_line("DAB threshold", self.positivity, "points", _NEEDS_POINTS))
        if self.dab_threshold is not None:
            lines[-1] += f", at {self.dab_threshold:g}"
        if self.unused:
            counts = ", ".join(f"{name} ({count})" for name, count in self.unused.items())
            lines.append(f"Shapes not used: {counts}")
        outcome = f"Wrote {self.path}" if self.path else "No gain, so no model was written"
        return "\n".join([*lines, outcome])


def _line(part: str, trial: Trial | None, unit: str, needs: str) -> str:
    if trial is None:
        return f"{part}: not fitted; it needs {needs} on nuclei"
    errors = f"{trial.before_percent:.1f} % wrong before, {trial.after_percent:.1f} % after"
    verdict = "adopted" if trial.adopted else "no clear gain"
    return f"{part}: {errors}, on {trial.held_out} held-out {unit}; {verdict}"


def adapt(
    annotated: Pairs,
    out: str | PathLike[str],
    *,
    method: str = "default",
    mpp: float | None = None,
    model: str | Path | None = None,
    classes: Mapping[str, str] | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Adaptation:
    """Fit the tumour call and the DAB threshold to one lab's slides.

    Each is kept only if it does better on annotations that were held out from its fit.

    Parameters
    ----------
    annotated : pairs of paths
        Each image, and a file with its `Tumor`, `Stroma` and `Immune cells` regions and
        its `Positive` and `Negative` points.
    out : path
        The ONNX file to write. It must not exist.
    method : {"default", "ptm-net"}
        For `ptm-net`, the regions correct its tumour map, and `out` is a tumour model.
    model : path, optional
        The model to start from, in place of the shipped one.
    classes : mapping, optional
        As for `read_annotations`.
    mpp, threads, progress
        As for `score`.

    Raises
    ------
    Ki67Error
        If an input cannot be used, or there are too few marks for either fit.
    """
    pairs, path = checked_pairs(annotated), Path(out)
    check_free(path)
    scenes = marked_scenes(pairs, mpp, TileLoop(threads=threads, progress=progress), classes)
    network: Model | StageModel
    if method == "default":
        network = with_features(load_model(model))
        images = [sample(*marked, network, MOST_BLOCKS // len(pairs)) for marked in scenes]
    elif method == PtmNet.name:
        network = with_last_layer(load_tumour_model(model or shipped(method), "cpu"))
        images = [sample_windows(*marked, network, MOST_BLOCKS // len(pairs)) for marked in scenes]
    else:
        remedy = "Give default or ptm-net; dcis is fitted to a lab by `ki67qp calibrate`"
        raise Ki67Error("method", f"{method!r} cannot be adapted", remedy)

    regional = pd.concat(
        [one.regional.assign(image=n) for n, one in enumerate(images)], ignore_index=True
    )
    numbers = regional.groupby(["image", "region"]).ngroup()
    regional["region"] = numbers.where(regional["region"] >= 0, -1).to_numpy()
    features = np.vstack([one.features for one in images])
    tumour, correction = fit_tumour(regional, features) or (None, None)
    positivity, threshold = fit_threshold(pd.concat([one.pointed for one in images])) or (
        None,
        None,
    )
    if tumour is None and positivity is None:
        source = ", ".join(str(marks) for _, marks in pairs)
        needs = (
            f"{_NEEDS_REGIONS}, or {_NEEDS_POINTS}" if method == "default" else _NEEDS_CORRECTIONS
        )
        raise RegionError(source, "too few marks hold nuclei", f"Mark at least {needs}")

    correction = correction if tumour and tumour.adopted else None
    threshold = threshold if positivity and positivity.adopted else None
    content = None
    if isinstance(network, StageModel):
        content = None if correction is None else corrected_windows(network, correction)
    elif correction is not None or threshold is not None:
        content = corrected(network, correction, threshold)
    if content:
        checked(path, content)
        write_new(path, content)
    unused = dict(Counter(name for one in images for name in one.unused))
    return Adaptation(path if content else None, tumour, positivity, threshold, unused, method)
