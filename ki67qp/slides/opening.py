"""Find slides, choose their reader and settle their pixel size."""

import math
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..errors import SlideError
from .plain import ArrayReader, open_plain
from .reader import Reader, decoding
from .served import Served
from .slide import Slide
from .tiff import SIGNATURES, open_tiff
from .vendor import OpenSlideReader, needs_openslide

# From a 100x objective to a 10x one. Nuclei cannot be told apart in larger pixels.
LEAST_MPP, MOST_MPP = 0.05, 1.1
# A large-format glass slide is 75 x 100 mm.
LONGEST_SIDE_MM = 120
MOST_LIST_BYTES = 2**24

# CZI, VSI and iSyntax are listed so that they get an error instead of being passed over.
SUFFIXES = (
    *(".bif", ".bmp", ".btf", ".czi", ".dcm", ".isyntax", ".jpeg", ".jpg", ".mrxs", ".ndpi"),
    *(".png", ".qptiff", ".scn", ".svs", ".svslide", ".tf2", ".tf8", ".tif", ".tiff"),
    *(".vms", ".vmu", ".vsi"),
)


@contextmanager
def open_slide(
    image: str | PathLike[str] | NDArray[np.uint8] | Served, mpp: float | None = None
) -> Iterator[Slide]:
    """Open a file or an array. `mpp`, if given, overrides the file's pixel size."""
    if isinstance(image, Served):
        source, reader = image.name, image.open(_open_file)
    elif isinstance(image, str | PathLike):
        source, reader = str(image), _open_file(Path(image))
    else:
        source, reader = "array", ArrayReader(np.asarray(image), "array")
    with closing(reader):
        slide = Slide(source, reader, _pixel_size(source, reader.stated_mpp, mpp))
        if max(slide.box) * slide.mpp / 1000 > LONGEST_SIDE_MM:
            cause = f"at {slide.mpp:.4g} µm per pixel it is over {LONGEST_SIDE_MM} mm long"
            raise SlideError(source, cause, "Check the pixel size")
        yield slide


def _open_file(path: Path, series: int | None = None, crop: bool = True) -> Reader:
    try:
        with path.open("rb") as file:
            signature = file.read(4)
    except OSError as error:
        raise SlideError(path, error.strerror, "Check the path and its permissions") from error
    if not signature:
        raise SlideError(path, "the file is empty", "Copy it again from its source")
    with decoding(path):
        if needs_openslide(path):
            return OpenSlideReader(path, crop)
        return open_tiff(path, series) if signature in SIGNATURES else open_plain(path)


def _pixel_size(source: str, stated: tuple[float, float] | None, given: float | None) -> float:
    remedy = "Give the true size in µm with --mpp or mpp= (about 0.25 at 40x, 0.5 at 20x)"
    if given is not None:
        mpp, origin = float(given), "given"
    elif stated is None:
        raise SlideError(source, "the image states no pixel size", remedy)
    else:
        mpp, origin = sum(stated) / 2, "stated"
        if mpp > 4:
            cause = f"the file states {25400 / mpp:.0f} dpi, which is not a microscope's pixel size"
            raise SlideError(source, cause, remedy)
        if math.isclose(mpp, 1, rel_tol=1e-6):
            cause = "the stated pixel size is exactly 1 µm, which exports write when they have none"
            raise SlideError(source, cause, remedy)
        if not math.isclose(*stated, rel_tol=0.02):
            cause = f"the stated pixel size, {stated[0]:.4g} x {stated[1]:.4g} µm, is not square"
            raise SlideError(source, cause, "Resample the image to square pixels")
    if not LEAST_MPP <= mpp <= MOST_MPP:
        cause = f"the {origin} pixel size, {mpp:.4g} µm, is outside {LEAST_MPP} to {MOST_MPP} µm"
        raise SlideError(source, cause, f"{remedy}, or scan at a higher magnification")
    return mpp


def size_and_mpp(path: Path) -> tuple[tuple[int, int], float | None]:
    """An image's width and height, and its pixel size if it states a usable one."""
    with closing(_open_file(path)) as reader:
        size = reader.levels[0][:2]
        with suppress(SlideError):
            return size, _pixel_size(str(path), reader.stated_mpp, None)
        return size, None


def find_slides(path: Path) -> list[Path]:
    """List the images directly in a folder, with one file for each DICOM slide.

    A `.txt` file lists paths, one to a line, from its own folder. Any other path stands for itself.
    """
    try:
        if path.suffix.lower() == ".txt":
            return _listed(path)
        if not path.is_dir():
            return [path]
        files = sorted(path.iterdir())
    except OSError as error:
        raise SlideError(path, error.strerror, "Check the path and its permissions") from error
    slides: dict[object, Path] = {}
    for file in files:
        if file.suffix.lower() in SUFFIXES and not file.name.startswith(".") and not file.is_dir():
            slides.setdefault(_dicom_series(file) or file, file)
    if not slides:
        raise SlideError(path, "the folder holds no images", "Give the folder that they are in")
    return list(slides.values())


def _listed(path: Path) -> list[Path]:
    if path.stat().st_size > MOST_LIST_BYTES:
        raise SlideError(path, "it is over 16 MB", "Give a list of images")
    try:
        lines = [line.strip().strip('"') for line in path.read_text("utf-8-sig").splitlines()]
    except UnicodeDecodeError:
        raise SlideError(path, "it is not UTF-8", "Save it as UTF-8") from None
    if not any(lines) or any("\0" in line for line in lines):
        raise SlideError(path, "it lists no images", "Write one path to a line, in UTF-8")
    return [path.parent / Path(line).expanduser() for line in lines if line]


def is_slide(path: Path) -> bool:
    """Whether a file is named like an image, and does not have the one channel of a mask."""
    if path.suffix.lower() not in SUFFIXES or not path.is_file():
        return False
    unknown = suppress(OSError, Image.DecompressionBombError)
    with unknown, warnings.catch_warnings(action="ignore"), Image.open(path) as image:
        return len(image.getbands()) > 1
    return True


def _dicom_series(file: Path) -> str | None:
    if file.suffix.lower() == ".dcm":
        # A file that does not open is reported when it is scored.
        with suppress(SlideError), decoding(file), closing(OpenSlideReader(file)) as reader:
            return reader.dicom_series
    return None


def check_opens(image: Served) -> None:
    """Raise unless its file gives the image that QuPath knows, whatever its pixel size."""
    image.open(_open_file).close()
