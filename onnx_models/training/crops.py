"""Draw random training crops and their targets."""

from collections import Counter
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from .ellipses import elliptic_radius
from .fields import SOURCES, Field
from .restain import restain, scan

SIDE = 176
BATCH = 12


def batches(fields: list[Field], seed: int) -> Iterator[dict[str, NDArray]]:
    """Yield batches for ever, with each source at its share."""
    rng = np.random.default_rng(seed)
    sizes = Counter(field.source for field in fields)
    weights = np.array([SOURCES[field.source].share / sizes[field.source] for field in fields])
    while True:
        chosen = rng.choice(len(fields), BATCH, p=weights / weights.sum())
        crops = [crop(rng, fields[index]) for index in chosen]
        yield {key: np.stack([one[key] for one in crops]) for key in crops[0]}


def crop(rng: Generator, field: Field) -> dict[str, NDArray]:
    """Cut a rotated, scaled and re-stained crop. Centres are at stride 2, the rest at stride 4."""
    angle, zoom = rng.uniform(0, 2 * np.pi), np.exp(rng.uniform(-0.22, 0.22))
    flip = rng.choice([-1, 1])
    cos, sin = np.cos(angle), np.sin(angle)
    linear = zoom * np.array([[cos, -sin], [sin, cos]]) @ np.diag([1, flip])
    size = np.array(field.inside.shape[::-1])
    shift = SIDE / 2 - linear @ rng.uniform(SIDE / 3, size - SIDE / 3)

    def warp(image: NDArray, mode: int = cv2.INTER_LINEAR) -> NDArray:
        return cv2.warpAffine(image, np.c_[linear, shift], (SIDE, SIDE), flags=mode)

    # Beyond the image's edge all is zero: glass, which is how slides are padded when scored.
    owner = warp(field.owner + 1, cv2.INTER_NEAREST).astype(np.intp) - 1
    density, positive = restain(rng, field, warp(field.stains), warp(field.inside), owner)

    if rng.random() < 0.08:
        density[owner < 0] = 3  # some files have black where nothing was scanned

    centres = np.float32(field.centres @ linear.T + shift)
    turned = (field.shapes[:, 1] + 1j * flip * field.shapes[:, 2]) * np.exp(2j * angle)
    shapes = np.float32(np.c_[field.shapes[:, 0] + np.log(zoom), turned.real, turned.imag])

    def nearest(stride: int) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        which = owner[stride // 2 :: stride, stride // 2 :: stride]
        y, x = np.indices(which.shape, np.float32) * stride + (stride - 1) / 2
        dx, dy = x - centres[which, 0], y - centres[which, 1]
        radius = np.where(which < 0, np.float32(9), elliptic_radius(dx, dy, shapes[which]))
        return which, dx, dy, radius

    which, dx, dy, radius = nearest(2)
    sigma = 1.3 + 0.25 * np.exp(shapes[which, 0])
    centre = np.exp(-(dx * dx + dy * dy) / (2 * sigma**2)) * (which >= 0)
    marked = radius < 1.2
    which, _, _, radius = nearest(4)
    return {
        "rgb": scan(rng, density),
        "centre": centre,
        "marked": marked,
        "complete": np.float32(SOURCES[field.source].complete),
        "weight": np.exp(-2 * radius**2) * (radius < 1) * 50 / np.exp(2 * shapes[which, 0]),
        "classes": field.classes[which].transpose(2, 0, 1),
        "shape": shapes[which].transpose(2, 0, 1),
        "positive": np.float32(positive[which]),
        "tumour": warp(field.region, cv2.INTER_NEAREST)[2::4, 2::4],
    }
