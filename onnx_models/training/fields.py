"""Load labelled images, bring them to the model's scale and split them into stains."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image
from scipy.spatial import KDTree
from skimage.feature import peak_local_max

from ki67qp.stages.stains import DAB, HAEMATOXYLIN, optical_density, stain_basis
from ki67qp.stages.tissue import background_colour

from .ellipses import elliptic_radius, fit_ellipses

MPP = 0.5

# What a label leaves possible, as (tumour, immune, stroma).
TUMOUR, IMMUNE, STROMA = (1, 0, 0), (0, 1, 0), (0, 0, 1)
NOT_TUMOUR, NOT_STROMA, ANY = (0, 1, 1), (1, 1, 0), (1, 1, 1)
NONE = (0, 0, 0)

Classes = tuple[int, int, int]


@dataclass(frozen=True)
class Source:
    """How to read one set of the manifest."""

    share: float  # of the training crops, relative to the other sets
    labels: dict[str, Classes]
    complete: Classes  # the classes of which every nucleus is marked
    h_and_e: bool = False


SOURCES = {
    "brca-m2c": Source(
        0.42, {"tumour": TUMOUR, "lymphocyte": IMMUNE, "stroma": STROMA}, ANY, h_and_e=True
    ),
    "bcss": Source(0.06, {"inside": ANY, "outside": NOT_TUMOUR}, NONE, h_and_e=True),
    "bcdata": Source(0.45, {"positive": TUMOUR, "negative": TUMOUR}, TUMOUR),
    # Sheets of small round cells are marked as tumour in some of these fields and as
    # lymphocytes in others, so a tumour label is taken as certain only for a nucleus over 7 µm.
    "shidc": Source(
        0.07, {"positive": NOT_STROMA, "negative": NOT_STROMA, "lymphocyte": IMMUNE}, NOT_STROMA
    ),
    # Benign covers both normal glands and stroma.
    "tmarker-prostate": Source(0.05, {"tumour": TUMOUR, "benign": ANY}, ANY),
    "tmarker-renal": Source(0.03, {"nucleus": ANY}, ANY),
    "mist": Source(0.07, {"stained": TUMOUR, "unstained": NOT_TUMOUR, "unsure": ANY}, NONE),
}


@dataclass(frozen=True)
class Field:
    """One image at `MPP`, with N nuclei."""

    name: str
    source: str
    stains: NDArray  # (H, W, 3) haematoxylin, then DAB or eosin, then the residual
    basis: NDArray  # (3, 3) the colours of those stains
    inside: NDArray  # (H, W) from 0 to 1: within a nucleus
    owner: NDArray  # (H, W) the nearest nucleus
    region: NDArray  # (H, W) 1 in tumour, 0 outside it, NaN where not known
    centres: NDArray  # (N, 2)
    shapes: NDArray  # (N, 3), see `elliptic_radius`
    classes: NDArray  # (N, 3) the classes that each may be
    positive: NDArray  # (N,) 1, 0, or NaN where not known


def load_fields(manifest: Path, left_out: list[str]) -> list[Field]:
    """Load the manifest's training images, but for those named in `left_out`."""
    table = pd.read_csv(manifest)
    # The Ki-67 fields of `mist` have no labels, and stay unseen as a check by eye.
    used = table["set"].isin(SOURCES) & ~table["image"].str.startswith("mist/ki67")
    used &= (table["split"] != "test") & ~table["image"].isin(left_out)
    return [_load(manifest.parent, row) for _, row in table[used].iterrows()]


def _load(folder: Path, row: pd.Series) -> Field:
    source, scale = SOURCES[row["set"]], row["mpp"] / MPP
    rgb = np.asarray(Image.open(folder / row["image"]).convert("RGB"))
    rgb = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    background = np.float32([245] * 3) if source.h_and_e else background_colour(rgb, MPP)
    density = optical_density(rgb.clip(6), background)  # darker values are mostly noise
    basis = _h_and_e_basis(density) if source.h_and_e else _h_dab_basis(density)
    stains = density @ np.linalg.inv(basis)
    nuclear = stains[..., 0] if source.h_and_e else density.mean(2)

    region = None
    if row["set"] == "mist":
        points, labels, region = _label_by_receptor(stains, nuclear)
    elif row["set"] == "bcss":
        region = np.float32(np.asarray(Image.open(folder / row["labels"]).convert("L")) > 127)
        points = _blobs(nuclear, 0.06)
        labels = np.where(_at(region, points), "inside", "outside")
    else:
        marks = pd.read_csv(folder / row["labels"])
        points, labels = (marks[["x", "y"]].to_numpy() + 0.5) * scale - 0.5, marks["class"].array

    centres, shapes = fit_ellipses(nuclear, points)
    classes = np.float32([source.labels[label] for label in labels])
    classes[(classes == NOT_STROMA).all(1) & (2 * np.exp(shapes[:, 0]) * MPP > 7)] = TUMOUR
    y, x = np.indices(nuclear.shape)
    owner = KDTree(centres).query(np.dstack([x, y]))[1]
    radius = elliptic_radius(x - centres[owner, 0], y - centres[owner, 1], shapes[owner])
    inside = np.float32(np.clip((1.2 - radius) / 0.3, 0, 1))

    if source.h_and_e:
        positive = np.zeros(len(labels))
        stains /= np.float32([np.percentile(nuclear[inside == 1], 75), stains[..., 1].std() * 4, 1])
    else:
        # Without a label, only nuclei that are plainly brown or plainly blue are judged.
        dab = _at(cv2.blur(stains[..., 1], (5, 5)), centres)
        known = [labels == "positive", labels == "negative", dab > 0.6, dab < 0.08]
        positive = np.select([np.asarray(case) for case in known], [1, 0, 1, 0], np.nan)
    if region is None:
        region = _region_from_points(centres, classes, nuclear.shape, owner)
    return Field(
        *(row["image"], row["set"], stains, basis, inside, np.float32(owner), region),
        *(np.float32(centres), shapes, classes, np.float32(positive)),
    )


def _at(image: NDArray, points: NDArray) -> NDArray:
    x, y = points.round().astype(int).T
    return image[y.clip(0, image.shape[0] - 1), x.clip(0, image.shape[1] - 1)]


def _h_and_e_basis(density: NDArray) -> NDArray:
    """Take the two extreme hues as the stains (Macenko et al., 2009)."""
    pixels = density[density.sum(2) > 0.4]
    redness = pixels[:, 0] / pixels.sum(1)
    low, high = np.percentile(redness, [2, 98])
    return stain_basis(pixels[redness >= high].mean(0), pixels[redness <= low].mean(0))


def _h_dab_basis(density: NDArray) -> NDArray:
    """Take the counterstain's colour from the bluest pixels."""
    pixels = density.reshape(-1, 3)
    blueness = pixels[:, 0] - pixels[:, 2]
    blue = pixels[(blueness >= np.percentile(blueness, 97)) & (pixels.sum(1) < 2)].sum(0)
    return stain_basis(blue + HAEMATOXYLIN, DAB)


def _blobs(nuclear: NDArray, contrast: float) -> NDArray:
    """Rough centres for images without marks: good for painting DAB, not for teaching centres."""
    blobs = cv2.GaussianBlur(nuclear, (0, 0), 3) - cv2.GaussianBlur(nuclear, (0, 0), 7)
    return np.float32(peak_local_max(blobs, min_distance=5, threshold_abs=contrast / 2)[:, ::-1])


def _label_by_receptor(stains: NDArray, nuclear: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Label an ER or PR field by rule: brown nuclei are tumour, and tissue far from them is not."""
    points = _blobs(nuclear, 0.03)
    dab = cv2.GaussianBlur(stains[..., 1], (0, 0), 2)
    brown = np.uint8(dab > 0.45)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (25, 25))
    tumour = cv2.dilate(cv2.morphologyEx(brown, cv2.MORPH_CLOSE, disc), np.ones((5, 5)))
    near = cv2.dilate(np.uint8(dab > 0.25), disc)
    region = np.float32(np.select([tumour > 0, near == 0], [1, 0], np.nan))
    cases = [_at(brown, points) > 0, _at(region, points) == 0]
    return points, np.select(cases, ["stained", "unstained"], "unsure"), region


def _region_from_points(
    centres: NDArray, classes: NDArray, size: tuple[int, ...], owner: NDArray
) -> NDArray:
    """Call tumour what lies within about 11 µm of tumour nuclei, unless others outvote them."""
    sigma = 6 / MPP

    def votes(chosen: NDArray) -> NDArray:
        counts = np.histogram2d(*centres[chosen, ::-1].T, size, [(0, size[0]), (0, size[1])])[0]
        return cv2.GaussianBlur(counts, (0, 0), sigma) * 2 * np.pi * sigma**2

    maybe = classes[:, 0] == 1
    certain = maybe & (classes.sum(1) == 1)
    region = np.float32(votes(certain) > 0.7 * votes(~maybe) + 0.2)
    region[(maybe & ~certain)[owner] & (votes(maybe) > 0.1)] = np.nan
    return region
