"""What each file format provides, and the checks that formats share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image

from ..errors import Ki67Error, SlideError
from ..geometry import Box

# The limit for an image, or one strip of it, that can only be decoded whole.
MOST_PIXELS_AT_ONCE = 178_000_000


class Level(NamedTuple):
    """One level of a pyramid."""

    width: int
    height: int
    downsample: float


class Reader(ABC):
    """An open image. Threads may share it."""

    levels: list[Level]
    # The pixel's width and height in µm, as the file states them.
    stated_mpp: tuple[float, float] | None = None

    @abstractmethod
    def read(self, level: int, box: Box) -> NDArray[np.uint8]:
        """Return (H, W, 3) RGB or (H, W, 4) RGBA for a box that lies inside the level."""

    def close(self) -> None:  # noqa: B027
        """Release the file, if one is held."""


@contextmanager
def decoding(source: object) -> Iterator[None]:
    """Turn whatever a decoder raises for a damaged file into a `SlideError`."""
    try:
        yield
    except (Ki67Error, MemoryError):
        raise
    except Exception as error:
        cause = f"the file is truncated or damaged ({error})"
        raise SlideError(source, cause, "Copy it again from its source, or rescan it") from error


def not_rgb(source: object, found: str) -> SlideError:
    cause = f"not an 8-bit RGB image ({found})"
    return SlideError(source, cause, "Export the brightfield image as one plane of 8-bit RGB")


def too_large(source: object) -> SlideError:
    cause = f"over {MOST_PIXELS_AT_ONCE:,} pixels would have to be decoded at once"
    return SlideError(source, cause, "Save it as a tiled TIFF")


def on_white(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return RGB, with anything transparent as white."""
    if pixels.shape[2] == 3:
        return pixels
    rgba = Image.fromarray(pixels)
    rgb = Image.new("RGB", rgba.size, "white")
    rgb.paste(rgba, mask=rgba)
    return np.asarray(rgb)


def check_jpeg(data: bytes) -> None:
    """Raise for damaged JPEG data, which the usual decoders fill with grey or noise in silence."""
    try:
        simplejpeg.decode_jpeg(data, "GRAY", min_height=1, min_width=1, strict=True)
    except ValueError as error:
        if is_damage(error):
            raise


def is_damage(error: ValueError) -> bool:
    """The strict decoder's other complaints are about rare but lawful files."""
    return "Corrupt JPEG data" in str(error) or "Premature end" in str(error)
