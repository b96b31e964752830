"""Spoil an IHC field at 0.5 µm per pixel, in optical density where the fault is one of staining.

Each spoiler takes pixels and the colour of glass, and gives pixels and the mask of what it spoiled.
"""

from collections.abc import Callable

import cv2
import numpy as np

from ki67qp.stages.stains import DAB, HAEMATOXYLIN, dab_density, optical_density, stain_basis

from .stability import stained

MPP = 0.5
# The densities of a full stroke in red, green and blue light.
INKS = {
    "blue": (1.0, 0.75, 0.15),
    "green": (0.9, 0.3, 0.55),
    "black": (1.1, 1.1, 1.05),
    "red": (0.1, 0.9, 0.75),
}
CARBON, FORMALIN = (1, 1, 1), (0.85, 1, 1.1)

Spoiler = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def _soft(plane: np.ndarray, sigma_um: float) -> np.ndarray:
    return cv2.GaussianBlur(np.float32(plane), (0, 0), sigma_um / MPP)


def _noise(shape: tuple[int, ...], grain_um: float) -> np.ndarray:
    cells = [int(side * MPP / grain_um) + 2 for side in shape[:2]]
    coarse = np.random.default_rng(0).standard_normal(cells, np.float32)
    return cv2.resize(coarse, shape[1::-1], interpolation=cv2.INTER_CUBIC)


def _band(shape: tuple[int, ...], width_um: float) -> np.ndarray:
    """A slanting, slightly bent band across the middle."""
    y, x = np.ogrid[: shape[0], : shape[1]]
    across = y - shape[0] / 2 - 0.3 * (x - shape[1] / 2) - 15 * np.sin(x / 150)
    return np.abs(across) * 0.96 < width_um / MPP / 2


def _scanned(light: np.ndarray) -> np.ndarray:
    """With a sensor's noise and JPEG, which come after the fault."""
    noise = np.random.default_rng(0).standard_normal(light.shape[:2], np.float32)[..., None]
    rgb = np.uint8((light + 1.5 * noise).round().clip(0, 255))
    encoded = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB)


def _under(rgb: np.ndarray, density: np.ndarray) -> np.ndarray:
    """Lay an absorbing layer on the section. A little light is scattered past it."""
    through = 10 ** -np.float32(density)
    return _scanned(rgb * through + 5 * (1 - through))


def _everywhere(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return rgb, np.ones(rgb.shape[:2], bool)


def pen(colour: str, strength: float = 1, width_um: float = 150) -> Spoiler:
    """An uneven stroke on the coverslip, so with edges that are out of focus."""

    def spoil(rgb: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        band = _band(rgb.shape, width_um)
        film = _soft(band, 5) * strength * np.exp(0.15 * _noise(rgb.shape, 40))
        return _under(rgb, film[..., None] * INKS[colour]), band

    return spoil


def fold(layers: int = 3, width_um: float = 60) -> Spoiler:
    """More layers of the same section, which lie above the plane of focus."""

    def spoil(rgb: np.ndarray, glass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        band = _band(rgb.shape, width_um)
        above = (np.roll(rgb, round(n * width_um / MPP), 0) for n in range(1, layers))
        density = sum(optical_density(_soft(layer, 1.5), glass).clip(0) for layer in above)
        return _under(rgb, _soft(band, 2)[..., None] * density), band

    return spoil


def pigment(density: float = 1.5, colour: tuple[float, ...] = CARBON) -> Spoiler:
    """Clumps of granules, each about the size of a nucleus."""

    def spoil(rgb: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rng, grains = np.random.default_rng(0), np.zeros(rgb.shape[:2], np.uint8)
        for centre in rng.uniform(0, grains.shape[::-1], (grains.size // 15_000, 2)):
            for point in rng.normal(centre, rng.uniform(2, 5), (25, 2)).astype(int).tolist():
                cv2.circle(grains, point, int(rng.integers(1, 4)), 1, -1)
        return _under(rgb, _soft(grains, 0.3)[..., None] * density * np.array(colour)), grains > 0

    return spoil


def blur(sigma_um: float, width_um: float = np.inf) -> Spoiler:
    def spoil(rgb: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        band = _band(rgb.shape, width_um)
        return np.where(band[..., None], _scanned(_soft(rgb, sigma_um)), rgb), band

    return spoil


def faded(share: float) -> Spoiler:
    """Keep this share of the counterstain."""
    return lambda rgb, glass: _everywhere(stained(share, 1)(rgb, glass)[0])


def background(density: float) -> Spoiler:
    """DAB on all the tissue."""
    return lambda rgb, glass: _everywhere(stained(1, 1, density)(rgb, glass)[0])


def non_nuclear(density: float, centres: np.ndarray, membranes: bool = False) -> Spoiler:
    """DAB in the cytoplasm, or on the borders, of the cells with nuclei at (N, 2) `centres`."""

    def spoil(rgb: np.ndarray, glass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        elsewhere = np.ones(rgb.shape[:2], np.uint8)
        elsewhere[tuple(centres.astype(int).T[::-1])] = 0
        distance, cell = cv2.distanceTransformWithLabels(elsewhere, cv2.DIST_L2, 5)
        paint = (distance > 3.5 / MPP) & (distance < 9 / MPP)
        if membranes:
            cell = np.float32(cell * (distance < 8 / MPP))
            paint &= cv2.morphologyEx(cell, cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0
        amount = _soft(paint, 0.5) * density * np.exp(0.25 * _noise(rgb.shape, 3))
        return _under(rgb, amount[..., None] * DAB), paint

    return spoil


def fluorescent(colours: tuple[tuple[int, int, int], ...], dark: int, gain: float) -> Spoiler:
    """Let the counterstain and the DAB shine in two colours, on a background of level `dark`."""

    def spoil(rgb: np.ndarray, glass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        unmix = np.linalg.inv(stain_basis(HAEMATOXYLIN, DAB))[:, 0]
        amounts = np.dstack([optical_density(rgb, glass) @ unmix, dab_density(rgb, glass)])
        amounts = (amounts - np.percentile(amounts, 30, (0, 1))).clip(0)
        amounts /= np.percentile(amounts, 97, (0, 1)).clip(0.2)
        return _everywhere(np.uint8((dark + gain * amounts @ colours).clip(0, 255)))

    return spoil
