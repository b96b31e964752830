"""What `ki67qp.adapt` gains on images, or parts of them, that it was not given."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from PIL import Image

import ki67qp
from ki67qp.geometry import Box, polygons_above
from onnx_models.training.regions import MPP

from .annotations import write_annotations
from .index import FOLDS
from .measures import accuracy, dice, filled, read_points
from .tumour import STAININGS, restained

SQUARE_PX, SQUARES = 256, 8


def on_bcss(shared: Path, model: Path | None = None) -> pd.DataFrame:
    """Adapt from the true outlines in a few random squares, and measure Dice outside them."""
    rows, rng = [], np.random.default_rng(0)
    for field, rgb, _ in restained(shared, "bcss", STAININGS):
        true, unmarked, classed = field.region == 1, np.ones(rgb.shape[:2], bool), []
        squares = list(Box(0, 0, *true.shape[::-1]).tiles(SQUARE_PX))
        for square in (squares[index] for index in rng.permutation(len(squares))[:SQUARES]):
            unmarked[square.slices()] = False
            for name, mask in (("Tumor", true), ("Stroma", ~true)):
                classed += [(name, p) for p in polygons_above(mask[square.slices()], 0.5, square)]
        with tempfile.TemporaryDirectory() as folder:
            image, marks, out = (Path(folder, name) for name in ("a.png", "a.geojson", "a.onnx"))
            Image.fromarray(rgb).save(image, compress_level=0)
            pairs = [(image, write_annotations(marks, classed))]
            start = time.perf_counter()
            adapted = ki67qp.adapt(pairs, out, mpp=MPP, model=model).path
            row = {"image": field.name, "seconds": time.perf_counter() - start}
            for name, used in (("Dice before", model), ("Dice after", adapted or model)):
                found = filled(ki67qp.score(rgb, mpp=MPP, model=used).tumour, true.shape)
                row[name] = dice(found[unmarked], true[unmarked])
        rows.append(row | {"written": adapted is not None})
    return pd.DataFrame(rows)


def on_shidc(shared: Path, folds: Path = FOLDS) -> dict[str, float]:
    """Adapt the model that never saw the set to half of its fields, and score the other half.

    Fields that are cut from one photograph stay together.
    """
    data = shared / "data"
    fields = pd.read_csv(data / "manifest.csv").query("set == 'shidc'")
    halves = fields.groupby(fields["image"].str.rsplit("_", n=1).str[0]).ngroup() % 2
    mpp, scored = fields["mpp"].iloc[0], []
    for half in (0, 1):
        with tempfile.TemporaryDirectory() as folder:
            pairs = [
                (
                    data / f.image,
                    write_annotations(Path(folder, f"{f.Index}.json"), _drawn(data, f)),
                )
                for f in fields[halves != half].itertuples()
            ]
            model = folds / "without-shidc-int8.onnx"
            model = ki67qp.adapt(pairs, Path(folder, "a.onnx"), mpp=mpp, model=model).path or model
            for f in fields[halves == half].itertuples():
                nuclei = ki67qp.score(data / f.image, mpp=mpp, model=model).nuclei
                scored.append((nuclei, read_points(data / f.labels), mpp))
    return accuracy(scored)


def _drawn(data: Path, field: pd.Series) -> list[tuple[str, shapely.Geometry]]:
    """A field's tumour marks as points, the area within 11 µm of them, and the rest."""
    marks = read_points(data / field.labels).dropna()
    points = [(name, shapely.multipoints(p[["x", "y"]])) for name, p in marks.groupby("class")]
    tumour = shapely.union_all([shape for _, shape in points]).buffer(11 / field.mpp)
    frame = shapely.box(0, 0, *Image.open(data / field.image).size)
    return [*points, ("Tumor", tumour), ("Stroma", frame - tumour)]
