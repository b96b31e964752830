"""SVS, OME-TIFF and plain TIFF, through tiffslide."""

import math
import struct
import threading
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import tiffslide
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT

from ..errors import SlideError
from ..geometry import Box
from .plain import ArrayReader
from .reader import MOST_PIXELS_AT_ONCE, Level, Reader, check_jpeg, not_rgb, too_large

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MICRONS = {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6, "inch": 25400.0} | dict.fromkeys(
    ["µm", "\N{GREEK SMALL LETTER MU}m", "um", "micron", "microns", r"\u00B5m"], 1.0
)


def open_tiff(path: Path, number: int | None = None) -> Reader:
    """Open the image of this `number` in a TIFF file, or its only one."""
    with ExitStack() as resources:
        # Given a name, tiffslide would read it as a URL.
        slide = resources.enter_context(
            tiffslide.TiffSlide(resources.enter_context(path.open("rb")))
        )
        tiff = slide.ts_tifffile
        series, others = tiff.series[number or 0], tiff.series[1:]
        _check_complete(tiff, series)
        _check_rgb(series, path)
        # Labels and thumbnails are far smaller than the slide.
        if number is None and not tiff.is_svs and any(o.size > 0.3 * series.size for o in others):
            raise SlideError(path, "the file holds several images", "Export each to its own file")
        page, stated = series.keyframe, None if number else _stated_mpp(slide)
        if series.axes == "YXS" and (page.is_tiled or page.rowsperstrip <= 1024):
            slide.properties["tiffslide.series-index"] = number or 0
            reader: Reader = _TiffReader(slide, series, resources)
        else:
            # Colour planes, which tiffslide does not read, and tall strips, which it would
            # decode again for each tile, go once to a file that is mapped into memory.
            if not page.is_memmappable and math.prod(page.chunks[:2]) > MOST_PIXELS_AT_ONCE:
                raise too_large(path)
            _check_segments(page, np.arange(len(page.dataoffsets)))
            pixels = np.moveaxis(series.asarray(out="memmap"), series.axes.index("S"), 2)
            reader = ArrayReader(pixels, path)
    reader.stated_mpp = stated
    return reader


class _TiffReader(Reader):
    def __init__(self, slide: tiffslide.TiffSlide, series: Any, resources: ExitStack) -> None:
        self._pages = [level.keyframe for level in series.levels]
        self._arrays: list[Any] = [slide.zarr_group[str(i)] for i in range(len(self._pages))]
        self._unchecked = [np.ones(page.chunked[:2], bool) for page in self._pages]
        self._band = lru_cache(maxsize=2)(self._decode)
        self._band_lock = threading.Lock()
        sizes = [(page.imagewidth, page.imagelength) for page in self._pages]
        self.levels = [Level(*size, _downsample(sizes[0], size)) for size in sizes]
        self._resources = resources.pop_all()

    def read(self, level: int, box: Box) -> NDArray[np.uint8]:
        if self._pages[level].is_tiled:
            return self._decode(level, box)
        # Strips span the image, so a row of tiles shares one decoding.
        band = Box(0, box.y0, self.levels[level].width, box.y1)
        with self._band_lock:
            return self._band(level, band)[box.slices(band)]

    def _decode(self, level: int, box: Box) -> NDArray[np.uint8]:
        page, unchecked = self._pages[level], self._unchecked[level]
        height, width = page.chunks[:2]
        touched = np.ix_(
            range(box.y0 // height, math.ceil(box.y1 / height)),
            range(box.x0 // width, math.ceil(box.x1 / width)),
        )
        _check_segments(page, np.ravel_multi_index(touched, unchecked.shape)[unchecked[touched]])
        unchecked[touched] = False
        return np.asarray(self._arrays[level][box.slices()])

    def close(self) -> None:
        self._band.cache_clear()
        self._resources.close()


def _downsample(full: tuple[int, int], reduced: tuple[int, int]) -> float:
    """A whole number wherever rounding explains the level's size, as in QuPath."""
    ratio = float(np.mean(np.divide(full, reduced)))
    return round(ratio) if np.allclose(np.divide(full, round(ratio)), reduced, atol=2) else ratio


def _check_segments(page: Any, indices: NDArray[np.integer]) -> None:
    """Check the data of these tiles or strips."""
    if page.compression != COMPRESSION.JPEG:
        return
    file = page.parent.filehandle
    for index in indices:
        with file.lock:
            file.seek(page.dataoffsets[index])
            data = file.read(page.databytecounts[index])
        if data:
            # Shared tables go between the start marker and the rest.
            check_jpeg(page.jpegtables[:-2] + data[2:] if page.jpegtables else data)


def _check_complete(tiff: Any, series: Any) -> None:
    """Refuse a cut file, which tifffile would read as far as it goes."""
    file = tiff.filehandle
    file.set_lock(True)
    pages = [*tiff.pages, *(level.keyframe for level in series.levels)]
    ends = [np.add(page.dataoffsets, page.databytecounts).max() for page in pages]
    ends += [offset + 1 for page in pages for offset in page.subifds or ()]
    file.seek(tiff.pages.next_page_offset)
    ends += struct.unpack(tiff.tiff.offsetformat, file.read(tiff.tiff.offsetsize))
    if max(ends) > file.size or ends[-1] == file.size:
        raise EOFError("it ends before its data does")


def _check_rgb(series: Any, path: Path) -> None:
    page = series.keyframe
    colour = page.photometric == PHOTOMETRIC.RGB or (
        # Only these decoders convert YCbCr to RGB.
        page.photometric == PHOTOMETRIC.YCBCR
        and page.compression in tifffile.TIFF.IMAGE_COMPRESSIONS
    )
    if not colour or series.dtype != np.uint8 or series.axes not in ("YXS", "SYX"):
        kind = PHOTOMETRIC(page.photometric).name.lower()
        raise not_rgb(path, f"{kind} {series.dtype} of shape {series.shape}")


def _stated_mpp(slide: tiffslide.TiffSlide) -> tuple[float, float] | None:
    tiff: Any = slide.ts_tifffile
    page = tiff.series[0].keyframe
    if tiff.is_svs:
        x, y = slide.properties["tiffslide.mpp-x"], slide.properties["tiffslide.mpp-y"]
        return (float(x), float(y)) if x and y else None
    if tiff.is_ome:
        images = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]
        pixels = (images[0] if isinstance(images, list) else images)["Pixels"]
        x, y = (
            pixels.get(key, 0) * _MICRONS.get(pixels.get(f"{key}Unit", "µm"), 0)
            for key in ("PhysicalSizeX", "PhysicalSizeY")
        )
        if x and y:
            return x, y
    units = {RESUNIT.INCH: "inch", RESUNIT.CENTIMETER: "cm", RESUNIT.MILLIMETER: "mm"}
    unit = (units | {RESUNIT.MICROMETER: "um"}).get(page.resolutionunit, "")
    microns = _MICRONS.get((tiff.imagej_metadata or {}).get("unit", unit))
    if microns is None or "XResolution" not in page.tags or not all(page.resolution):
        return None
    return microns / page.resolution[0], microns / page.resolution[1]
