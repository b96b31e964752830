"""How far the index moves when the same field is scanned or stained in another way."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image
from skimage.io import imread

import ki67qp
from ki67qp.counts import Count
from ki67qp.stages.stains import DAB, HAEMATOXYLIN, dab_density, optical_density, stain_basis

from .measures import read_points

LEAST_NUCLEI = 900

# Takes pixels and the colour of glass, and gives pixels and how much larger they are.
Change = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, float]]


def _turned(degrees: float) -> Change:
    def change(rgb: np.ndarray, glass: np.ndarray) -> tuple[np.ndarray, float]:
        fill = tuple(glass.round().astype(int).tolist())
        turned = Image.fromarray(rgb).rotate(degrees, Image.BICUBIC, expand=True, fillcolor=fill)
        return np.asarray(turned), 1

    return change


def stained(blue: float, brown: float, background: float = 0) -> Change:
    basis = stain_basis(HAEMATOXYLIN, DAB)

    def change(rgb: np.ndarray, glass: np.ndarray) -> tuple[np.ndarray, float]:
        density = optical_density(rgb, glass)
        dab = dab_density(rgb, glass).clip(0)[..., None] * basis[1]
        tissue = np.tanh(10 * cv2.blur(density.mean(axis=2), (9, 9)).clip(0))[..., None]
        density = blue * (density - dab) + brown * dab + background * tissue * basis[1]
        return np.uint8((glass * 10**-density).round().clip(0, 255)), 1

    return change


def _jpeg(rgb: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, float]:
    encoded = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 70])[1]
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB), 1


CHANGES: dict[str, Change] = {
    "turned 90°": _turned(90),
    "turned 30°": _turned(30),
    "half the resolution": lambda rgb, _: (np.asarray(Image.fromarray(rgb).reduce(2)), 2),
    "JPEG quality 70": _jpeg,
    "30 % more stain": stained(1.3, 1.3),
    "30 % less stain": stained(0.7, 0.7),
    "30 % more DAB alone": stained(1, 1.3),
    "30 % less DAB alone": stained(1, 0.7),
    "half the counterstain": stained(0.5, 1),
    "brown background of 0.1": stained(1, 1, background=0.1),
    "blurred by 2 pixels": lambda rgb, _: (cv2.GaussianBlur(rgb, (0, 0), 2), 1),
}


def index_changes(shared: Path, pattern: str, model: Path | None = None) -> pd.DataFrame:
    """The change in points, for each image that matches `pattern` and has enough tumour nuclei."""
    manifest, changes = pd.read_csv(shared / "data/manifest.csv"), {}
    for field in manifest[manifest["image"].str.match(pattern)].itertuples():
        rgb = imread(shared / "data" / field.image)
        plain = ki67qp.score(rgb, mpp=field.mpp, model=model)
        if plain.positive + plain.negative < LEAST_NUCLEI:
            continue
        glass = np.float32(plain.provenance["background_rgb"])
        for name, change in CHANGES.items():
            pixels, larger = change(rgb, glass)
            index = ki67qp.score(pixels, mpp=field.mpp * larger, model=model).index_percent
            changes.setdefault(field.image, {})[name] = index - plain.index_percent
    return pd.DataFrame(changes)


def scanners(shared: Path, model: Path | None = None) -> pd.DataFrame:
    """The index of the `os2` field on each scanner."""
    indices = {}
    for name in ("hamamatsu", "olympus"):
        ours = ki67qp.score(shared / f"data/os2/{name}.ome.tif", model=model)
        theirs = Count.of(read_points(shared / f"baselines/qupath-0.6.0/os2/{name}.csv"))
        indices[name] = {"ki67qp": ours.index_percent, "QuPath 0.6.0": theirs.index_percent}
    return pd.DataFrame(indices)
