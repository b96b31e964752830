"""Read the region that a count is limited to, from any format."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import shapely

from .annotations import Annotation, Annotations, Frame, Roi, RoiLike
from .annotations.collection import NeedsImage
from .annotations.roi import roi_of
from .reading import Reading, is_project, tell


def region_of(roi: RoiLike, frame: Frame | None) -> tuple[Roi, tuple[str, ...]]:
    """Join every area, less those of the class `Ignore*`. Also gives a line for each that is not.

    `Roi.within` clips the region to the image.
    """
    if isinstance(roi, Roi):
        roi.stated.check_stated(frame)
        return roi, ()
    if isinstance(roi, shapely.Geometry):
        return roi_of(Annotations("roi", (Annotation(roi),))), ()
    read = roi if isinstance(roi, Annotations) else Reading().read(Path(roi), frame)
    read.check_stated(frame)
    flat = tuple(f"{one}: a region needs an area" for one in read if not one.geometry.area)
    read = replace(read, left_out=read.left_out + flat)
    return roi_of(read), read.named_remarks


def read_roi(roi: RoiLike, frame: Frame | None = None) -> Roi:
    """As `region_of`, and log what is left out."""
    region, remarks = region_of(roi, frame)
    tell(remarks)
    return region


def roi_for_many(roi: RoiLike) -> RoiLike:
    """Raise for a bad file now. One that depends on the image is to be read again for each."""
    if not isinstance(roi, str | PathLike):
        return read_roi(roi)
    path = Path(roi)
    try:
        if is_project(path):
            Reading().read(path, None)
            return path
        region, remarks = region_of(path, None)
    except NeedsImage:
        return path.absolute()
    if region.stated.size_px:
        return path.absolute()
    tell(remarks)
    return region


def roi_to_send(roi: RoiLike | None, name: str, file: Path | None) -> RoiLike | None:
    """A project is read here, as no other process may open it. Only the image's name is needed."""
    if isinstance(roi, Path) and is_project(roi):
        return Reading().read(roi, Frame(name, (0, 0), None, file))
    return roi
