"""SVS, OME-TIFF and plain TIFF, through tifffile."""

import math
import re
import struct
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT

from ..errors import SlideError
from .plain import ArrayReader
from .reader import MOST_PIXELS_AT_ONCE, Reader, not_rgb, too_large
from .segments import SegmentReader, check_segment, read_segment

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MICRONS = {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6, "inch": 25400.0} | dict.fromkeys(
    ["µm", "\N{GREEK SMALL LETTER MU}m", "um", "micron", "microns", r"\u00B5m"], 1.0
)


def open_tiff(path: Path, number: int | None = None) -> Reader:
    """Open the image of this `number` in a TIFF file, or its only one."""
    with ExitStack() as resources:
        tiff = resources.enter_context(tifffile.TiffFile(resources.enter_context(path.open("rb"))))
        series, others = tiff.series[number or 0], tiff.series[1:]
        _check_complete(tiff, series)
        _check_rgb(series, path)
        # Labels and thumbnails are far smaller than the slide.
        if number is None and not tiff.is_svs and any(o.size > 0.3 * series.size for o in others):
            raise SlideError(path, "the file holds several images", "Export each to its own file")
        page, stated = series.keyframe, None if number else _stated_mpp(tiff)
        if series.axes == "YXS" and (page.is_tiled or page.rowsperstrip <= 1024):
            reader: Reader = SegmentReader([one.keyframe for one in series.levels], resources)
        else:
            # Colour planes and tall strips go once to a file that is mapped into memory.
            if not page.is_memmappable and math.prod(page.chunks[:2]) > MOST_PIXELS_AT_ONCE:
                raise too_large(path)
            for index in range(len(page.dataoffsets) * (page.compression == COMPRESSION.JPEG)):
                check_segment(page, read_segment(page, index))
            pixels = np.moveaxis(series.asarray(out="memmap"), series.axes.index("S"), 2)
            reader = ArrayReader(pixels, path)
    reader.stated_mpp = stated
    return reader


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


def _stated_mpp(tiff: Any) -> tuple[float, float] | None:
    page = tiff.series[0].keyframe
    # Some scanners write a decimal comma.
    if tiff.is_svs and (found := re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", page.description)):
        size = float(found[1].replace(",", "."))
        return (size, size) if size else None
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
