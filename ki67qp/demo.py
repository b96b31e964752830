"""Draw a synthetic Ki-67 slide: nests of tumour in stroma, with lymphocytes and fat."""

from pathlib import Path

import cv2
import numpy as np
import tifffile
from numpy.typing import NDArray

from .counts import Count
from .outputs.ledger import publish, staging_in
from .stages.stains import DAB

MPP = 0.5
NAME = "synthetic-demo.ome.tif"
GLASS = np.array([243, 242, 241])
COUNTERSTAIN = np.array([0.73, 0.61, 0.3])

Plane = NDArray[np.float32]


class _Canvas:
    """Haematoxylin and DAB densities, and the random numbers that they are drawn with."""

    def __init__(self, width: int, height: int, seed: int) -> None:
        self.size, self.rng = (width, height), np.random.default_rng(seed)
        self.blue, self.brown = np.zeros((2, height, width), np.float32)

    def noise(self, grain_px: float) -> Plane:
        """Smooth noise with a deviation of about 1."""
        cells = [int(side / grain_px) + 2 for side in reversed(self.size)]
        coarse = self.rng.standard_normal(cells, np.float32)
        return np.asarray(cv2.resize(coarse, self.size, interpolation=cv2.INTER_CUBIC))

    def scatter(self, chance: NDArray[np.generic], spacing: float) -> NDArray[np.intp]:
        """(N, 2) points of a jittered hexagonal grid, each kept with the chance at its place."""
        row, column = np.mgrid[: self.size[1] / spacing / 0.87, : self.size[0] / spacing]
        grid = np.c_[(column + row % 2 / 2).ravel(), 0.87 * row.ravel()]
        points = ((grid + self.rng.uniform(-0.24, 0.24, grid.shape)) * spacing).astype(np.intp)
        points = points[((points >= 0) & (points < self.size)).all(axis=1)]
        return np.asarray(points[self.rng.random(len(points)) < chance[points[:, 1], points[:, 0]]])

    def nuclei(
        self, points: NDArray[np.intp], axes: tuple[float, float], angle: Plane, stain: Plane
    ) -> tuple[Plane, Plane]:
        """Draw uneven ellipses; returns their mask and the same filled with each one's `stain`."""
        drawn = np.zeros((*self.blue.shape, 2), np.float32)
        for (x, y), amount in zip(points.tolist(), stain.tolist(), strict=True):
            size = np.multiply(axes, self.rng.uniform(0.85, 1.15) * self.rng.uniform(0.9, 1.1, 2))
            cv2.ellipse(drawn, ((x, y), tuple(size), float(angle[y, x])), (1, amount), -1)
        rows, columns = np.indices(self.blue.shape, np.float32)
        bent = cv2.remap(
            drawn, columns + 0.7 * self.noise(7), rows + 0.7 * self.noise(7), cv2.INTER_LINEAR
        )
        return np.asarray(bent[..., 0]), np.asarray(bent[..., 1])

    def stains(self, count: int, low: float, high: float) -> Plane:
        return self.rng.uniform(low, high, count).astype(np.float32)


def _blur(plane: NDArray[np.generic], sigma: float) -> Plane:
    return np.asarray(cv2.GaussianBlur(plane.astype(np.float32), (0, 0), sigma))


def draw_slide(
    width: int = 2400, height: int = 1700, seed: int = 67
) -> tuple[NDArray[np.uint8], Count]:
    """Return RGB pixels at `MPP`, and how many tumour nuclei were drawn."""
    canvas = _Canvas(width, height, seed)
    x, y = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
    tissue = (x**4 + y**4) ** 0.25 + 0.05 * canvas.noise(300) + 0.006 * canvas.noise(25) < 0.88
    # Tumour fills the high ground of a landscape that falls toward the fat on the right.
    ground = canvas.noise(190) + 0.15 * canvas.noise(45) - 3 * (x - 0.3).clip(0)
    tumour, stroma = tissue & (ground > 0.1), tissue & (ground < 0.07)
    fat = np.zeros((height, width), np.uint8)
    for point in canvas.scatter(x + 0.08 * canvas.noise(150) > 0.6, 100).tolist():
        cv2.ellipse(fat, (point, tuple(canvas.rng.uniform(68, 96, 2)), point[0]), 1, -1)
    tumour, stroma = tumour & (fat == 0), stroma & (fat == 0)

    # Collagen and fibroblasts run along the contours, around the nests.
    slope_y, slope_x = np.gradient(_blur(ground, 12))
    along = np.asarray(np.degrees(np.arctan2(slope_y, slope_x)) + 90)
    fibres = np.sin(_blur(ground, 12) * 55 + 1.6 * canvas.noise(22))
    canvas.blue += stroma * (0.06 + 0.022 * fibres + 0.012 * canvas.noise(4))
    canvas.blue += tumour * (0.1 + 0.016 * canvas.noise(9) + 0.012 * canvas.noise(3))
    canvas.brown += tumour * (0.025 + 0.008 * canvas.noise(60))
    infiltrate = np.exp(-((((x - 0.42) / 0.17) ** 2 + ((y + 0.3) / 0.3) ** 2) ** 2))
    for chance, spacing, axes, stain in [
        (stroma * 0.3 * (1 - infiltrate), 26, (22, 5.5), 0.42),
        (stroma * (0.004 + 0.85 * infiltrate), 14, (9.5, 9), 0.75),
    ]:
        points = canvas.scatter(chance, spacing)
        _, blue = canvas.nuclei(points, axes, along, canvas.stains(len(points), 0.75, 1.2))
        canvas.blue += stain * blue * (1 + 0.1 * canvas.noise(3))

    points = canvas.scatter(0.93 * (_blur(tumour, 5) > 0.9), 24)
    hotspot = np.exp(-((x + 0.4) ** 2 + (y - 0.2) ** 2) / 0.08)[points[:, 1], points[:, 0]]
    positive = canvas.rng.random(len(points)) < 0.13 + 0.4 * hotspot
    dab = positive * canvas.stains(len(points), 0.45, 1.5)
    mask, brown = canvas.nuclei(points, (20, 16), 180 * canvas.noise(20), dab)
    membrane, nucleoli = (mask - _blur(mask, 1.5)).clip(0), (canvas.noise(4) - 1.2).clip(0)
    chromatin = 0.19 + 0.035 * canvas.noise(25) + 0.04 * canvas.noise(2.5) + 0.25 * nucleoli
    canvas.blue += mask * chromatin + 0.35 * membrane
    canvas.brown += brown * np.exp(0.25 * canvas.noise(3))

    density = np.dstack([canvas.blue, canvas.brown]) @ np.stack([COUNTERSTAIN, DAB])
    light = _blur(GLASS * 10**-density, 0.7) + canvas.noise(1)[..., None]
    return light.clip(0, 255).astype(np.uint8), Count(int(positive.sum()), int((~positive).sum()))


def write_demo_slide(
    folder: Path, name: str = NAME, width: int = 2400, seed: int = 67
) -> tuple[Path, Count]:
    """Save a synthetic slide in `folder`, as an OME-TIFF that QuPath also opens."""
    rgb, drawn = draw_slide(width, width * 17 // 24, seed)
    with staging_in(folder) as staging:
        tifffile.imwrite(
            staging / name,
            rgb,
            ome=True,
            tile=(256, 256),
            compression="zlib",
            metadata={"Name": "Synthetic slide", "PhysicalSizeX": MPP, "PhysicalSizeY": MPP},
        )
        publish(staging, folder)
    return folder / name, drawn
