"""The methods side by side, on images that their weights never saw.

    python -m benchmarks.methods [--shared ../shared] [--trained DIR] [--only NAME...]

DIR holds the models that are not shipped: dcis-48.onnx, dcis-192.onnx and vgg16.onnx.
"""

import argparse
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

import ki67qp
from ki67qp import Dcis, PtmNet
from ki67qp.counts import Count
from ki67qp.maps import Heatmap, Picture
from ki67qp.methods.scene import Scene
from ki67qp.methods.tumour import Mapper
from onnx_models.training.fields import Field, at
from onnx_models.training.regions import MPP

from .annotations import write_annotations
from .index import FOLDS
from .measures import LEAST_LABELS, accuracy, auc, filled, rates, read_points
from .tumour import restained

# `bias` stands for the one that the other chunks of a field's own set give.
CALIBRATED = (0.5, 0.5)
CHUNKS = 3


def variants(trained: Path | None) -> dict[str, dict[str, Any]]:
    """The options of `ki67qp.score` for each row."""
    papers = {
        "dcis": Dcis(),
        "dcis, bias": Dcis(bias=CALIBRATED),
        "dcis, single": Dcis(single=True),
        "dcis, single, bias": Dcis(single=True, bias=CALIBRATED),
        "dcis, as published": Dcis(as_published=True),
        "dcis, as published, bias": Dcis(as_published=True, bias=CALIBRATED),
        "dcis, no mask": Dcis(no_mask=True),
        "ptm-net": PtmNet(),
    }
    rows = {"default": {}} | {name: {"method": method} for name, method in papers.items()}
    others = {"dcis-48": Dcis(), "dcis-192": Dcis(), "vgg16": PtmNet()} if trained else {}
    return rows | {
        name: {"method": method, "tumour_model": trained / f"{name}.onnx"}
        for name, method in others.items()
    }


@contextmanager
def remembered_windows() -> Iterator[dict[Picture, tuple[Mapper, Heatmap]]]:
    """Run each classifier once on each image, however many rows use it.

    The result has, for each overview, the first classifier run on it and its calls.
    """
    run, known, first = Mapper.windows, {}, {}

    def windows(mapper: Mapper, scene: Scene) -> Heatmap:
        overview = scene.survey.overview
        key = mapper.model.session.sha256, mapper.model.outputs, hash(overview.rgb.tobytes())
        if key not in known:
            known[key] = run(mapper, scene)
        first.setdefault(overview, (mapper, known[key]))
        return known[key]

    with patch.object(Mapper, "windows", windows):
        yield first


def index_errors(shared: Path, name: str, options: dict[str, Any]) -> dict[str, float]:
    """MAE and RMSE over the fields of a set that have enough labels and get an index."""
    fields = _labelled(shared, name)

    def scored(number: int) -> tuple[pd.DataFrame, pd.DataFrame, float]:
        image, mpp, points = fields[number]
        own = options or {"model": FOLDS / f"without-{name}-int8.onnx"}
        if (method := own.get("method")) and getattr(method, "bias", None):
            bias = _bias(shared, name, number % CHUNKS, method.as_published)
            own = own | {"method": replace(method, bias=bias)}
        return ki67qp.score(image, mpp=mpp, threads=1, **own).nuclei, points, mpp

    with ThreadPoolExecutor(2) as pool:
        figures = accuracy(pool.map(scored, range(len(fields))))
    return {name: figures[name] for name in ("MAE", "RMSE", "bias", "no index")}


@cache
def _labelled(shared: Path, name: str) -> list[tuple[Path, float, pd.DataFrame]]:
    rows = pd.read_csv(shared / "data/manifest.csv").query("set == @name").itertuples()
    fields = [
        (shared / "data" / r.image, r.mpp, read_points(shared / "data" / r.labels)) for r in rows
    ]
    return [field for field in fields if Count.of(field[2]).total >= LEAST_LABELS]


@cache
def _bias(shared: Path, name: str, chunk: int, as_published: bool) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        pairs, fields = [], _labelled(shared, name)
        for number, (image, _, points) in enumerate(fields):
            markers = [("Negative", shapely.multipoints(points.dropna()[["x", "y"]]))]
            if number % CHUNKS != chunk:
                pairs.append((image, write_annotations(Path(folder, f"{number}.json"), markers)))
        return ki67qp.calibrate(pairs, mpp=fields[0][1], as_published=as_published, threads=1)


def region_figures(
    images: list[tuple[Field, np.ndarray]], options: dict[str, Any], calls: dict[Any, Any]
) -> dict[str, float]:
    """The regions, pooled over all pixels, and the windows where every nucleus is marked."""

    def one(image: tuple[Field, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        field, rgb = image
        result = ki67qp.score(rgb, mpp=MPP, threads=1, **options)
        windows = np.empty((2, 0))
        if (seen := calls.pop(result.picture, None)) and any(field.complete):
            windows = _windows(field, *seen)
        return np.stack([filled(result.tumour, rgb.shape[:2]), field.region == 1]).reshape(
            2, -1
        ), windows

    with ThreadPoolExecutor(2) as pool:
        pixels, (probability, truth) = map(np.hstack, zip(*pool.map(one, images), strict=True))
    figures = rates(*pixels)
    if len(truth):
        called, truth = probability > 0.5, truth > 0
        of_windows = rates(called, truth) | {
            "AUROC": auc(probability, truth),
        }
        figures |= {f"window {name}": value for name, value in of_windows.items()}
    return figures


def _windows(field: Field, mapper: Mapper, calls: Heatmap) -> np.ndarray:
    """Each window's probability, and its truth as its paper defines that."""
    middles = (np.indices(calls.values.shape)[::-1].reshape(2, -1).T + 0.5) * calls.downsample
    middles += np.subtract(calls.origin, 0.5)
    if mapper.votes:
        half = mapper.model.window_px * mapper.model.spec.mpp / MPP / 2
        truth = KDTree(field.centres[field.classes[:, 0] == 1]).query(middles, p=np.inf)[0] < half
    else:
        truth = at(field.region, middles) == 1
    return np.stack([calls.values.ravel(), truth])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--trained", type=Path)
    parser.add_argument("--only", nargs="+")
    args = parser.parse_args()
    sets = {n: [one[:2] for one in restained(args.shared, n, 1)] for n in ("brca-m2c", "bcss")}
    with remembered_windows() as calls:
        for row, options in variants(args.trained).items():
            if args.only and row not in args.only:
                continue
            figures = {
                name: index_errors(args.shared, name, options) for name in ("bcdata", "shidc")
            }
            if "bias" not in row and "published" not in row:  # these change no region
                figures |= {n: region_figures(images, options, calls) for n, images in sets.items()}
            calls.clear()
            print(row)
            for name, values in figures.items():
                print(
                    f"  {name}:", ", ".join(f"{k} {v:.3f}" for k, v in values.items()), flush=True
                )


if __name__ == "__main__":
    main()
