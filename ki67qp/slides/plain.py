"""Images that are held whole: arrays, PNG, JPEG and BMP."""

import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from ..errors import SlideError
from ..geometry import Box
from .reader import Level, Reader, check_jpeg, not_rgb, too_large


class ArrayReader(Reader):
    def __init__(self, pixels: NDArray[np.uint8], source: object) -> None:
        if pixels.dtype != np.uint8 or pixels.shape[2:] not in [(3,), (4,)] or not pixels.size:
            raise not_rgb(source, f"{pixels.dtype} of shape {pixels.shape}")
        self._pixels = pixels
        self.levels = [Level(pixels.shape[1], pixels.shape[0], 1)]

    def read(self, level: int, box: Box) -> NDArray[np.uint8]:
        return self._pixels[box.slices()]


def open_plain(path: Path) -> Reader:
    """Decode a picture. Its EXIF orientation is not applied, so coordinates are the file's."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path, formats=["PNG", "JPEG", "BMP"])
    except Image.DecompressionBombError:
        raise too_large(path) from None
    except UnidentifiedImageError:
        cause = "not an image that ki67qp reads, or its start is damaged"
        raise SlideError(path, cause, "Export it as OME-TIFF, for example from QuPath") from None
    with image:
        if image.mode not in ("RGB", "RGBA"):
            raise not_rgb(path, f"its colour mode is {image.mode}")
        if image.format == "JPEG":
            check_jpeg(path.read_bytes())
        reader = ArrayReader(np.asarray(image), path)
        x_dpi, y_dpi = image.info.get("dpi", (0, 0))
    if x_dpi > 0 and y_dpi > 0:
        reader.stated_mpp = 25400 / float(x_dpi), 25400 / float(y_dpi)
    return reader
