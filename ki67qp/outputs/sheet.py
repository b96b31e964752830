"""Draw shapes and nuclei, given in full-resolution pixels, over a picture of the slide."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import distribution
from pathlib import Path

import cv2
import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw, ImageFont

from ..counts import IMMUNE, NEGATIVE, NUCLEUS_CLASSES, POSITIVE, STROMA
from ..maps import Colour, Picture
from ..results import Result

REGION, ROI, ARTEFACT, HOTSPOT = "Tumor region", "ROI", "Left out", "Hotspot"
# Chosen to stay apart with the common kinds of colour blindness, and to show on blue and brown.
COLOURS = {
    POSITIVE: (255, 60, 30),
    NEGATIVE: (0, 80, 220),
    IMMUNE: (0, 190, 150),
    STROMA: (110, 110, 110),
    REGION: (255, 190, 0),
    HOTSPOT: (170, 0, 140),
    ARTEFACT: (90, 200, 255),
    ROI: (0, 0, 0),
}
LEAST_PAGE_PX = 900
# In larger pixels a nucleus is drawn as a dot.
COARSEST_OUTLINE_MPP = 1.0
_FRACTION_BITS = 4
# Unlike Pillow's own, it has Greek and Cyrillic letters. Importing matplotlib would be slow.
_FONT = str(distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf"))

Pixels = NDArray[np.uint8]
Rings = Iterable[NDArray[np.float64]]
# A colour, or on a layer the number of one.
Ink = Colour | int


@dataclass(frozen=True, eq=False)
class Sheet:
    """A picture, enlarged by `zoom`. Each method draws on a canvas of that size."""

    picture: Picture
    zoom: float

    @classmethod
    def fitted(cls, picture: Picture, longest_px: int) -> "Sheet":
        return cls(picture, min(4, longest_px / max(picture.rgb.shape)))

    @cached_property
    def rgb(self) -> Pixels:
        size = [max(1, round(side * self.zoom)) for side in self.picture.rgb.shape[1::-1]]
        mode = cv2.INTER_CUBIC if self.zoom >= 0.5 else cv2.INTER_AREA
        return np.asarray(cv2.resize(self.picture.rgb, size, interpolation=mode))

    @property
    def scale(self) -> float:
        return self.zoom / self.picture.downsample

    def blank(self) -> Pixels:
        return np.zeros(self.rgb.shape[:2], np.uint8)

    def placed(self, points: ArrayLike) -> NDArray[np.float64]:
        return np.subtract(points, self.picture.origin) * self.scale

    def _fixed(self, rings: Rings) -> list[NDArray[np.int32]]:
        # OpenCV takes fixed-point coordinates, with whole numbers at pixel centres.
        return [((self.placed(ring) - 0.5) * 2**_FRACTION_BITS).astype(np.int32) for ring in rings]

    def outline(self, canvas: Pixels, rings: Rings, ink: Ink, width: int) -> None:
        line = cv2.LINE_8 if isinstance(ink, int) else cv2.LINE_AA
        cv2.polylines(canvas, self._fixed(rings), True, ink, width, line, _FRACTION_BITS)

    def fill(self, canvas: Pixels, rings: Rings, ink: Ink) -> None:
        cv2.fillPoly(canvas, self._fixed(rings), ink, shift=_FRACTION_BITS)

    def is_close(self, mpp: float) -> bool:
        return mpp / self.scale <= COARSEST_OUTLINE_MPP

    def nuclei(self, canvas: Pixels, result: Result, inks: Mapping[str, Ink]) -> None:
        """Mark those on the sheet, by class."""
        x, y = self.placed(result.nuclei[["x", "y"]].to_numpy()).T
        rows = np.flatnonzero((x >= 0) & (x < canvas.shape[1]) & (y >= 0) & (y < canvas.shape[0]))
        codes = result.nuclei["class"].cat.codes.to_numpy()[rows]
        if self.is_close(result.mpp):
            outlines, wide = result.outlines(rows), result.mpp / self.scale < 0.4
            for code, name in reversed(list(enumerate(NUCLEUS_CLASSES))):
                width = 1 + (wide and name in (POSITIVE, NEGATIVE))
                self.outline(canvas, outlines[codes == code], inks[name], width)
        else:  # all classes in one pass, so that none covers the others
            by_code = np.array([inks[name] for name in NUCLEUS_CLASSES], np.uint8)
            canvas[y[rows].astype(int), x[rows].astype(int)] = by_code[codes]


def rings_of(shapes: ArrayLike | None) -> list[NDArray[np.float64]]:
    rings = shapely.get_rings(shapely.get_parts(shapes))
    ends = shapely.get_num_coordinates(rings).cumsum()
    return np.split(shapely.get_coordinates(rings), ends)[:-1]


def captioned(
    picture: Image.Image, caption: str, key: Mapping[str, Colour], unit: int
) -> Image.Image:
    """Put a line of text, and a key of colours, under a picture. `unit` is the height of text."""
    page = Image.new("RGB", (max(picture.width, LEAST_PAGE_PX), picture.height + 5 * unit), "white")
    page.paste(picture)
    draw, x, y = ImageDraw.Draw(page), float(unit), picture.height + 3 * unit
    font, room = ImageFont.truetype(_FONT, unit), page.width - 2 * unit
    lines = caption, "".join(f"MMM{name}" for name in key)
    small, font = (
        font.font_variant(size=unit * min(1, room / max(1, font.getlength(line)))) for line in lines
    )
    draw.text((x, y - 2 * unit), caption, "black", small)
    for name, colour in key.items():
        draw.ellipse((x, y, x + unit, y + unit), colour)
        draw.text((x + 1.4 * unit, y), name, "black", font)
        x += font.getlength(f"MMM{name}")
    return page


def save_png(picture: Image.Image, path: Path) -> None:
    """OpenCV's default is several times as fast as Pillow's fastest."""
    bgr = cv2.cvtColor(np.asarray(picture), cv2.COLOR_RGB2BGR)
    path.write_bytes(cv2.imencode(".png", bgr)[1].tobytes())
