"""What a result was made from, so that a later run can tell whether it still holds."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path

import shapely

from ..annotations import Annotations, Roi, RoiLike
from ..methods.loop import TILE_PX
from ..models import shipped
from ..options import Options
from ..outputs.ledger import sha256_of
from ..results import __version__
from ..slides import Served

# Of each end of a slide, this much is read. Hashing all of it would take longer than scoring.
END_BYTES = 2**16


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def slide_signature(image: Path | Served) -> str | None:
    """From the sizes and times of its files, and both ends of the first. None if it has none."""
    path, served = (image.file, image.builder) if isinstance(image, Served) else (image, None)
    if path is None:
        return None
    with suppress(OSError), path.open("rb") as file:
        others = {
            ".mrxs": path.with_suffix("").glob("*"),
            ".dcm": path.parent.glob("*.[dD][cC][mM]"),
        }
        stats = [one.stat() for one in (path, *sorted(others.get(path.suffix.lower(), ())))]
        start = file.read(END_BYTES)
        file.seek(max(0, stats[0].st_size - END_BYTES))
        return digest([(s.st_size, s.st_mtime_ns) for s in stats], start, file.read(), served)
    return None


def options_signature(options: Options) -> str:
    """Without those that change no result, and with each model by its content."""
    pattern = "default*.onnx" if options.method_name == "default" else "*.onnx"
    own = sorted(shipped("default").parent.glob(pattern))
    hashes = {name: sha256_of(path) for name, path in options.models.items()}
    bearing = replace(options, threads=None, tile_px=TILE_PX, **hashes)  # type: ignore[arg-type]
    return digest(__version__, bearing, list(map(sha256_of, own)))


def roi_signature(roi: RoiLike | None) -> str | None:
    if isinstance(roi, str | PathLike):
        return sha256_of(Path(roi))
    if isinstance(roi, Annotations):
        return digest([(one.class_name, one.geometry.wkb) for one in roi])
    area = roi.area if isinstance(roi, Roi) else roi
    return None if area is None else digest(shapely.to_wkb(area))
