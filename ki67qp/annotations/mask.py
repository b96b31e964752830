"""Read a mask image as polygons that follow its pixels' edges."""

import warnings
from io import BytesIO
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from PIL import Image

from ..counts import TUMOUR
from ..errors import RegionError
from ..geometry import areas_in
from ..slides.reader import MOST_PIXELS_AT_ONCE, check_jpeg
from .annotation import Annotation
from .collection import Annotations, Frame
from .files import parsing

SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"BM", b"GIF8")
MOST_LABELS, MOST_OUTLINES = 64, 100_000
# A smoothed mask has more greys than this, and none of them in a patch of this width.
LEAST_GREYS, EDGE_PX = 8, 9
_REMEDY = "Save the mask as a PNG with one value for each class"


def read_mask(content: bytes, path: Path, frame: Frame | None, with_zero: bool) -> Annotations:
    """With `frame`, a reduced mask is scaled to it. The value 0 is read only `with_zero`."""
    with parsing(path, "as a mask", _REMEDY), warnings.catch_warnings(action="ignore"):
        try:
            image = Image.open(BytesIO(content), formats=["PNG", "JPEG", "TIFF", "BMP", "GIF"])
        except Image.DecompressionBombError:
            cause = f"the mask has over {MOST_PIXELS_AT_ONCE:,} pixels"
            raise RegionError(path, cause, "Save it at a lower resolution") from None
        size, lossy = (
            image.size,
            image.format == "JPEG" or "jpeg" in str(image.info.get("compression")),
        )
        if image.format == "JPEG":
            check_jpeg(content)
        labels, coloured = _labels(image)
        palette = bytes(image.getpalette() or ()) if image.mode == "P" else b""
        if getattr(image, "n_frames", 1) > 1:
            image.seek(1)
            if image.size == size:  # a pyramid's next level is smaller
                raise RegionError(path, "the mask is a stack of images", _REMEDY)
    values, notes = sorted(pd.unique(labels.ravel()).tolist()), []
    if (lossy or len(values) > LEAST_GREYS) and not (coloured or palette) and _is_soft(labels):
        labels = (labels > 127) * np.uint8(255)
        values, lossy = np.unique(labels).tolist(), False
        notes.append("the mask's edges are grey, and were cut at half brightness")
    if lossy:
        raise RegionError(path, "a JPEG can be a mask only in black and white", _REMEDY)
    if len(values) > MOST_LABELS or not all(float(value).is_integer() for value in values):
        cause = f"not a mask: it has over {MOST_LABELS} values, or some that are not whole"
        raise RegionError(path, cause, _REMEDY)

    def colour(value: int) -> str:
        return f"#{palette[3 * value : 3 * value + 3].hex()}" if palette else f"#{value:06x}"

    values = [int(value) for value in values]
    binary = not coloured and any(set(values) <= {0, top} for top in (1, 255, 65535))
    if palette:
        binary = all(colour(value) == ("#ffffff" if value else "#000000") for value in values)
    factors = _factors(size, frame)
    kept = []
    for value in values:
        if value or with_zero:
            keys = (colour(value),) * bool(coloured or palette) + (str(value),)
            area = _outlined(labels == value, factors, path)
            name = TUMOUR if binary and value else keys[0 if coloured else -1]
            kept.append(Annotation(area, name, keys=keys))
    stated = frame.size_px if frame and factors != (1, 1) else size
    return Annotations(str(path), tuple(kept), notes=tuple(notes), size_px=(stated[0], stated[1]))


def _labels(image: Image.Image) -> tuple[NDArray[Any], bool]:
    """A number for each pixel, and whether those are colours. What is transparent is 0."""
    if image.mode == "1":
        return np.asarray(image.convert("L")), False
    if len(image.getbands()) == 1:
        values = np.asarray(image)
        return values.astype(values.dtype.newbyteorder("="), copy=False), False
    red, green, blue, alpha = map(np.asarray, image.convert("RGBA").split())
    shown, grey = alpha > 0, (red == green) & (green == blue)
    if not shown.all() and not (red | green | blue)[shown].any():  # painted in black on nothing
        return alpha, False
    if grey[shown].all():
        return red * shown, False
    return (red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue) * shown, True


def _is_soft(labels: NDArray[Any]) -> bool:
    """Whether it is black and white, but for the greys that smoothing or JPEG leaves at edges."""
    if labels.dtype != np.uint8 or labels.max() < 240:
        return False
    grey = ((labels >= 16) & (labels < 240)).view(np.uint8)
    return not cv2.erode(grey, np.ones((EDGE_PX, EDGE_PX), np.uint8)).any()


def _factors(size: tuple[int, int], frame: Frame | None) -> tuple[float, float]:
    """What stretches the mask over the image, if one factor gives both its sides to a pixel."""
    if frame is None:
        return 1, 1
    sides, whole = np.array(size), np.array(frame.size_px)
    if (sides <= whole).all() and ((sides - 1) / whole).max() < ((sides + 1) / whole).min():
        return whole[0] / size[0], whole[1] / size[1]
    return 1, 1


def _outlined(inside: NDArray[np.bool_], factors: tuple[float, float], path: Path) -> Any:
    x, y, width, height = cv2.boundingRect(inside.view(np.uint8))
    # OpenCV traces the centres of pixels. At twice the size, each rounds to a corner of the mask's.
    doubled = inside[y : y + height, x : x + width].view(np.uint8).repeat(2, 0).repeat(2, 1)
    if len(cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]) > MOST_OUTLINES:
        cause = f"a class of the mask has over {MOST_OUTLINES:,} outlines"
        raise RegionError(path, cause, "Remove its specks")
    contours, tree = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings = [(contour[:, 0] + 1) // 2 + (x, y) for contour in contours]
    parents = tree[0, :, 3].tolist()
    holes: dict[int, list[Any]] = {n: [] for n, parent in enumerate(parents) if parent < 0}
    for ring, parent in zip(rings, parents, strict=True):
        if parent >= 0:
            holes[parent].append(ring)
    polygons = areas_in([shapely.Polygon(rings[n], inner) for n, inner in holes.items()])
    area = shapely.remove_repeated_points(shapely.MultiPolygon(polygons))
    return shapely.transform(area, lambda xy: xy * factors)
