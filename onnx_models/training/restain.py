"""Show a crop as another lab might have stained and scanned it."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ki67qp.stages.stains import stain_basis

from .fields import SOURCES, Field

CYAN, PURPLE = np.array([0.82, 0.52, 0.2]), np.array([0.6, 0.72, 0.25])
GOLDEN, DUSKY = np.array([0.22, 0.52, 0.83]), np.array([0.46, 0.61, 0.64])


def _between(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _noise(rng: Generator, side: int, grain_px: float) -> NDArray:
    cells = max(2, round(side / grain_px))
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)


def restain(
    rng: Generator, field: Field, stains: NDArray, inside: NDArray, owner: NDArray
) -> tuple[NDArray, NDArray]:
    """Return a crop's optical density (S, S, 3), and which of the field's nuclei are positive.

    DAB is painted on nuclei of every class, and taken off receptor-stained tumour, so that
    brown does not come to mean tumour.
    """
    side, count = len(stains), len(field.centres)
    blue, brown, residual = cv2.split(stains)
    positive = field.positive.copy()
    share = rng.choice([0, 0.04, 0.15, 0.4, 0.9], p=[0.15, 0.25, 0.3, 0.2, 0.1])
    own_colours = False
    if SOURCES[field.source].h_and_e:
        # A counterstain shows less cytoplasm than H&E does, and only a trace of the collagen.
        nuclei = blue.clip(0) ** _between(rng, 0.9, 1.9)
        blue = (nuclei + brown.clip(0) * rng.uniform(0.02, 0.3)) * _between(rng, 0.16, 0.8)
        brown, residual = np.zeros_like(blue), np.zeros_like(blue)
    elif field.source == "mist" and rng.random() < 0.85:
        brown = brown.clip(0)
        faded = np.tanh(brown * 0.6 + blue.clip(0) * 0.5) ** _between(rng, 1, 1.6)
        weight = (brown / 0.3).clip(0, 1)
        blue = (1 - weight) * (blue + 0.4 * brown) + weight * faded * _between(rng, 0.2, 0.7)
        blue *= _between(rng, 0.5, 1.3)
        brown, residual, positive = np.zeros_like(blue), np.zeros_like(blue), np.zeros(count)
    else:
        gain = _between(rng, 0.5, 1.25)
        blue, brown = blue * gain * _between(rng, 0.75, 1.6), brown * gain
        own_colours = rng.random() < 0.6
        share *= rng.random() < 0.2

    # Tumour nuclei are the likelier to be positive, as in real slides.
    chance = share * np.where(field.classes[:, 0], 1, rng.choice([0.1, 0.4, 1]))
    painted = (rng.random(count) < chance) & (positive == 0)
    if painted.any():
        strength = np.maximum(_between(rng, 0.5, 2.6) * rng.uniform(0.2, 1.1, count), 0.3)
        # Weak staining is the more granular.
        roughness = rng.uniform(0.05, 0.5, count) + 0.1 / strength * rng.random(count)
        grain = np.float32(roughness)[owner] * _noise(rng, side, rng.uniform(2, 4))
        # The chromatin under the ellipse gives the paint the nucleus's own outline.
        chromatin = (blue / (np.average(blue.clip(0), weights=inside + 1e-6) + 1e-3)).clip(0, 1.2)
        paint = (
            np.float32(strength * painted)[owner]
            * inside
            * (0.25 + 0.75 * chromatin)
            * np.exp(grain)
        )
        paint = cv2.GaussianBlur(paint, (0, 0), rng.uniform(0.5, 1))
        brown = brown + paint
        blue = blue * (1 - rng.uniform(0, 0.6) * paint.clip(0, 1))
        positive[painted] = 1
    if rng.random() < 0.4:
        tissue = np.tanh(cv2.blur(blue.clip(0), (5, 5)) * 15)
        brown = brown + tissue * rng.uniform(0, 0.13) * (1 + 0.5 * _noise(rng, side, 50)).clip(0)

    if own_colours:
        basis = field.basis + rng.normal(0, 0.03, (3, 3))
    else:
        counterstain = CYAN + rng.random() * (PURPLE - CYAN) + rng.normal(0, [0.02, 0.02, 0.07])
        basis = stain_basis(counterstain, GOLDEN + rng.random() * (DUSKY - GOLDEN))
        residual = residual * 0.5
    return cv2.transform(cv2.merge([blue, brown, residual]), np.float32(basis).T), positive


def scan(rng: Generator, density: NDArray) -> NDArray:
    """Turn optical density into uint8 RGB with glass near 240, through a random scanner."""
    light = cv2.exp(density * np.float32(-np.log(10)))
    flare = rng.uniform(0, 0.25) * (rng.random() < 0.4)
    blurred = cv2.GaussianBlur(light, (0, 0), _between(rng, 0.4, 1.5))
    light = cv2.addWeighted(light, 1 - (mix := rng.uniform(-0.6, 1)), blurred, mix, 0)
    white = 240 * rng.uniform(0.95, 1.05) * rng.normal(1, 0.012, 3)
    saturation = _between(rng, 0.7, 1.25)
    colour = (saturation * np.eye(3) + (1 - saturation) / 3) * (1 - flare)
    light = cv2.transform(light, np.c_[colour, np.full(3, flare)] * white[:, None])
    light += rng.standard_normal((*light.shape[:2], 1), np.float32) * rng.uniform(0, 2.5)
    rgb = light.clip(0, 255).astype(np.uint8)
    if rng.random() < 0.4:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 95))]
        rgb = cv2.imdecode(cv2.imencode(".jpg", rgb[..., ::-1], quality)[1], cv2.IMREAD_COLOR_RGB)
    return rgb
