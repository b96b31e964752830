"""Read annotations from any format, also from a QuPath project."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from .annotations import Annotations, Frame
from .annotations.formats import FILE_SUFFIXES, read_file
from .annotations.mapping import mapped
from .annotations.shapes import tidied
from .qupath.drawn import read_project
from .results import Result
from .slides import Served, Slide
from .slides.opening import size_and_mpp
from .slides.served import path_of

ImageLike: TypeAlias = str | PathLike[str] | Result | Frame

PROJECT = ".qpproj"
SUFFIXES = (*FILE_SUFFIXES, PROJECT)


def read_annotations(
    path: str | PathLike[str],
    *,
    image: ImageLike | None = None,
    classes: Mapping[str, str] | None = None,
    offset_px: tuple[float, float] = (0, 0),
    scale: float = 1,
) -> Annotations:
    """Read a pathologist's annotations, in any format of docs/annotations.md.

    Parameters
    ----------
    path : path
        A file of annotations, a mask or a QuPath project.
    image : path, Result or Frame, optional
        The image that they must fit. It places NDPA, and scales a reduced mask. For a project it
        picks the entry, and may be just its name.
    classes : mapping, optional
        New classes, by class, name, layer or type number, mask value, colour or `unclassified`.
    offset_px, scale : optional
        Each coordinate is multiplied by `scale`, and then `offset_px` is added.

    Raises
    ------
    Ki67Error
        If the file cannot be read, or does not fit the image.
    """
    file, reading = Path(path), Reading(classes, offset_px, scale)
    if is_project(file) and isinstance(image, str | PathLike) and not Path(image).is_file():
        name = image if isinstance(image, str) else Path(image).name
        return reading.read(file, name)
    frame = None if image is None else frame_of(image)
    annotations = reading.read(file, frame)
    if frame:
        annotations.check_fits(frame)
    return annotations


@dataclass(frozen=True)
class Reading:
    """The options of `read_annotations`, for callers with their own rule for the image's edge."""

    classes: Mapping[str, str] | None = None
    offset_px: tuple[float, float] = (0, 0)
    scale: float = 1

    def read(self, path: Path, image: Frame | str | None) -> Annotations:
        if is_project(path):
            return self.applied(read_project(path, image))
        frame, keys = image if isinstance(image, Frame) else None, set(map(str, self.classes or ()))
        as_it_is = self.scale == 1 and not any(self.offset_px)
        return self.applied(read_file(path, frame, as_it_is, bool(keys & {"0", "#000000"})))

    def applied(self, read: Annotations) -> Annotations:
        return tidied(mapped(read, self.classes or {}), self.offset_px, self.scale)


def frame_of(image: ImageLike) -> Frame:
    if isinstance(image, Frame):
        return image
    if isinstance(image, Result):
        width, height = image.provenance["size_px"]
        return Frame(image.image, (width, height), image.mpp)
    return Frame(Path(image).name, *size_and_mpp(Path(image)), Path(image))


def frame_of_slide(slide: Slide, image: object) -> Frame:
    """`image` is what the slide was opened from."""
    name, path = slide.source, None
    if isinstance(image, Served):
        path = path_of(image.builder.get("uri", ""))
    elif isinstance(image, str | PathLike):
        name, path = Path(image).name, Path(image)
    return Frame(name, (slide.box.width, slide.box.height), slide.mpp, path)


def tell(remarks: Iterable[str]) -> None:
    """Log what was left out or repaired. Python shows it unless logging is set up otherwise."""
    for line in remarks:
        logging.getLogger("ki67qp").warning(line)


def is_project(path: Path) -> bool:
    return path.suffix.lower() == PROJECT


def annotation_files(folder: Path) -> list[Path]:
    """Those directly in a folder that may hold annotations."""
    files = (file for file in sorted(folder.iterdir()) if file.suffix.lower() in FILE_SUFFIXES)
    return [file for file in files if file.is_file() and not file.name.startswith((".", "~$"))]
