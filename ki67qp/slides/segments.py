"""Read boxes from the tiles or strips of a TIFF's pages."""

import math
import threading
from collections import OrderedDict
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC

from ..geometry import Box
from .reader import Level, Reader, check_jpeg, is_damage

BAND_ROWS = 512
# Adobe's marker for a JPEG whose channels are red, green and blue. Aperio's lack it.
_IS_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"


class _Source(NamedTuple):
    """A page, decoded at a `reduction` of its size."""

    page: Any
    reduction: int

    @property
    def size(self) -> list[int]:
        """The height and width of a decoded tile or strip."""
        return [math.ceil(side / self.reduction) for side in self.page.chunks[:2]]


class SegmentReader(Reader):
    """JPEG can be decoded at a half, a quarter or an eighth, so it fills the pyramid's gaps."""

    def __init__(self, pages: list[Any], resources: ExitStack) -> None:
        sizes = [(page.imagewidth, page.imagelength) for page in pages]
        stored = [_downsample(sizes[0], size) for size in sizes]
        self.levels, self._sources = [], []
        for page, size, own, following in zip(
            pages, sizes, stored, [*stored[1:], math.inf], strict=True
        ):
            for reduction in (1, 2, 4, 8):
                even = _is_plain_jpeg(page) and not page.chunks[0] % reduction
                fits = even and own * reduction < 0.9 * following
                if reduction == 1 or fits:
                    width, height = (math.ceil(side / reduction) for side in size)
                    self.levels.append(Level(width, height, own * reduction))
                    self._sources.append(_Source(page, reduction))
        self._bands: OrderedDict[tuple[int, Box], NDArray[np.uint8]] = OrderedDict()
        self._lock, self._kept = threading.Lock(), 1
        self._resources = resources.pop_all()

    def read(self, level: int, box: Box) -> NDArray[np.uint8]:
        source, (width, height, _) = self._sources[level], self.levels[level]
        if source.page.is_tiled:
            return _decode(source, box)
        # Strips span the image, so a row of tiles shares one decoding of each band.
        rows = source.size[0] * math.ceil(BAND_ROWS / source.size[0])
        tops = range(box.y0 // rows * rows, box.y1, rows)
        pixels = np.empty((box.height, box.width, source.page.samplesperpixel), np.uint8)
        with self._lock:
            self._kept = max(self._kept, len(tops) + 1)
            for band in (Box(0, top, width, min(top + rows, height)) for top in tops):
                if (level, band) not in self._bands:
                    if len(self._bands) > self._kept:
                        self._bands.popitem(last=False)
                    self._bands[level, band] = _decode(source, band)
                self._bands.move_to_end((level, band))
                part = band.overlap(box)
                pixels[part.slices(box)] = self._bands[level, band][part.slices(band)]
        return pixels

    def close(self) -> None:
        self._bands.clear()
        self._resources.close()


def _decode(source: _Source, box: Box) -> NDArray[np.uint8]:
    page, (height, width) = source.page, source.size
    pixels = np.empty((box.height, box.width, page.samplesperpixel), np.uint8)
    for row in range(box.y0 // height, math.ceil(box.y1 / height)):
        for column in range(box.x0 // width, math.ceil(box.x1 / width)):
            segment = Box(column * width, row * height, (column + 1) * width, (row + 1) * height)
            part, index = segment.overlap(box), row * page.chunked[1] + column
            decoded = _decode_segment(source, index)
            pixels[part.slices(box)] = 0 if decoded is None else decoded[part.slices(segment)]
    return pixels


def _decode_segment(source: _Source, index: int) -> NDArray[np.uint8] | None:
    """None for a tile that the file leaves out."""
    page, reduction = source
    if not (data := read_segment(page, index)):
        return None
    if not _is_plain_jpeg(page):
        check_segment(page, data)
        return page.decode(data, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0][
            0
        ]
    data = _whole_jpeg(page, data)
    if page.photometric == PHOTOMETRIC.RGB:  # a JFIF marker overrules this, as it does in tifffile
        data = data[:2] + _IS_RGB + data[2:]
    size = {"min_width": source.size[1], "min_factor": reduction} if reduction > 1 else {}
    try:
        return simplejpeg.decode_jpeg(data, strict=True, **size)
    except ValueError as error:
        if is_damage(error):
            raise
        return simplejpeg.decode_jpeg(data, strict=False, **size)


def read_segment(page: Any, index: int) -> bytes:
    file = page.parent.filehandle
    with file.lock:
        file.seek(page.dataoffsets[index])
        return file.read(page.databytecounts[index] if page.dataoffsets[index] else 0)


def check_segment(page: Any, data: bytes) -> None:
    if data and page.compression == COMPRESSION.JPEG:
        check_jpeg(_whole_jpeg(page, data))


def _whole_jpeg(page: Any, data: bytes) -> bytes:
    """Shared tables go between the start marker and the rest."""
    return page.jpegtables[:-2] + data[2:] if page.jpegtables else data


def _is_plain_jpeg(page: Any) -> bool:
    return bool(
        page.compression == COMPRESSION.JPEG and page.samplesperpixel == 3 and not page.jpegheader
    )


def _downsample(full: tuple[int, int], reduced: tuple[int, int]) -> float:
    """A whole number wherever rounding explains the level's size, as in QuPath."""
    ratio = float(np.mean(np.divide(full, reduced)))
    return round(ratio) if np.allclose(np.divide(full, round(ratio)), reduced, atol=2) else ratio
