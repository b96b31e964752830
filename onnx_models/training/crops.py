"""Draw random training crops and their targets."""

from collections import Counter
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from .fields import Field
from .restain import damage, restain, scan
from .sources import source_of


def batches(fields: list[Field], count: int, side: int, seed: int) -> Iterator[dict[str, NDArray]]:
    """Yield batches of `count` crops for ever, with each source at its share."""
    rng = np.random.default_rng(seed)
    sizes = Counter(field.source for field in fields)
    weights = np.array([source_of(field.source).share / sizes[field.source] for field in fields])
    while True:
        chosen = rng.choice(len(fields), count, p=weights / weights.sum())
        crops = [crop(rng, fields[index], side) for index in chosen]
        yield {key: np.stack([one[key] for one in crops]) for key in crops[0]}


def crop(rng: Generator, field: Field, side: int) -> dict[str, NDArray]:
    """Cut a rotated, scaled and re-stained crop. Centres are at stride 2, the rest at stride 4."""
    angle, zoom = rng.uniform(0, 2 * np.pi), np.exp(rng.uniform(-0.22, 0.22))
    flip = rng.choice([-1, 1])
    cos, sin = np.cos(angle), np.sin(angle)
    linear = zoom * np.array([[cos, -sin], [sin, cos]]) @ np.diag([1, flip])
    size = np.array(field.inside.shape[::-1])
    margin = np.minimum(side / 3, size / 2)
    shift = side / 2 - linear @ rng.uniform(margin, size - margin)

    def warp(image: NDArray, mode: int = cv2.INTER_LINEAR, beyond: float = 0) -> NDArray:
        matrix = np.c_[linear, shift]
        return cv2.warpAffine(image, matrix, (side, side), flags=mode, borderValue=beyond)

    # Beyond the image's edge all is zero: glass, which is how slides are padded when scored.
    owner = warp(field.owner, cv2.INTER_NEAREST, -1).astype(np.intp)
    inside = warp(field.inside)
    density, positive = restain(rng, field, warp(field.stains), inside, owner)
    density = damage(rng, density)
    if rng.random() < 0.05:
        density[owner < 0] = 3  # some files have black where nothing was scanned

    x, y = np.float32(field.centres @ linear.T + shift).T
    turned = (field.shapes[:, 1] + 1j * flip * field.shapes[:, 2]) * np.exp(2j * angle)
    shapes = np.float32(np.c_[field.shapes[:, 0] + np.log(zoom), turned.real, turned.imag])

    which = owner[1::2, 1::2]
    grid = np.arange(0.5, side, 2, np.float32)
    square = (grid - x[which]) ** 2 + (grid[:, None] - y[which]) ** 2
    square[which < 0] = 1e4
    radius = np.exp(shapes[:, 0])[which]
    coarse = which[1::2, 1::2]
    core = np.exp(-2 * square / radius**2) * (inside[1::2, 1::2] > 0.5) * 50 / radius**2
    return {
        "rgb": scan(rng, density),
        "centre": np.exp(-square / (2 * (1.3 + 0.25 * radius) ** 2)),
        "marked": (inside[1::2, 1::2] > 0) | (square < 25),
        "inside": cv2.resize(inside, which.shape, interpolation=cv2.INTER_AREA),
        "complete": np.float32(field.complete),
        "weight": cv2.resize(core, coarse.shape, interpolation=cv2.INTER_AREA),
        "classes": field.classes.T[:, coarse],
        "belief": field.belief.T[:, coarse],
        "shape": shapes.T[:, coarse],
        "positive": positive[coarse],
        "tumour": warp(field.region, cv2.INTER_NEAREST)[2::4, 2::4],
    }
