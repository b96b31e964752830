"""Read annotations or a region from any format, and convert them for QuPath."""

import json
import logging
import zlib
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import shapely

from .annotations import Annotation, Annotations, Frame, Roi, RoiLike
from .annotations.annotation import OWN_MEASUREMENT
from .annotations.collection import NeedsImage
from .annotations.formats import FILE_SUFFIXES, read_file
from .annotations.mapping import mapped
from .annotations.ownership import Own
from .annotations.roi import roi_of
from .annotations.shapes import points, tidied
from .errors import OutputError
from .geometry import PRECISION_PX, areas_in
from .outputs.geojson import COLOURS
from .outputs.ledger import write_new
from .qupath.drawn import read_project
from .results import Result
from .slides import Served, Slide
from .slides.opening import size_and_mpp
from .slides.served import path_of

ImageLike: TypeAlias = str | PathLike[str] | Result | Frame

PROJECT = ".qpproj"
SUFFIXES = (*FILE_SUFFIXES, PROJECT)
# QuPath's own, so that an import does not recolour the user's classes.
_COLOURS = COLOURS | {"Positive": (250, 62, 62), "Negative": (112, 112, 225)}
_COLOURS |= {"Necrosis": (50, 50, 50), "Ignore*": (180, 180, 180), "Other": (255, 200, 0)}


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
    file = Path(path)
    if _is_project(file) and isinstance(image, str | PathLike) and not Path(image).is_file():
        name = image if isinstance(image, str) else Path(image).name
        return read_unchecked(file, name, classes, offset_px, scale)
    frame = None if image is None else frame_of(image)
    annotations = read_unchecked(file, frame, classes, offset_px, scale)
    if frame:
        annotations.check_fits(frame)
    return annotations


def read_unchecked(
    path: Path,
    image: Frame | str | None,
    classes: Mapping[str, str] | None = None,
    offset_px: tuple[float, float] = (0, 0),
    scale: float = 1,
) -> Annotations:
    """As `read_annotations`, for callers with their own rule for what lies outside the image."""
    if _is_project(path):
        read = read_project(path, image)
    else:
        frame, keys = image if isinstance(image, Frame) else None, set(map(str, classes or ()))
        as_it_is = scale == 1 and not any(offset_px)
        read = read_file(path, frame, as_it_is, with_zero=bool(keys & {"0", "#000000"}))
    return tidied(mapped(read, classes or {}), offset_px, scale)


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


def tell(annotations: Annotations) -> None:
    """Log what was left out or repaired. Python shows it unless logging is set up otherwise."""
    for line in annotations.remarks:
        logging.getLogger("ki67qp").warning("%s: %s", annotations.source, line)


def read_roi(roi: RoiLike, frame: Frame | None = None) -> Roi:
    """Join every area of a file, of annotations or of a shape, less those of the class `Ignore*`.

    What a file has left out is logged. `Roi.within` clips the region to the image.
    """
    region = roi if isinstance(roi, Roi) else _roi(roi, frame)
    region.stated.check_stated(frame)
    if not isinstance(roi, Roi):
        tell(region.stated)
    return region


def roi_for_many(roi: RoiLike) -> RoiLike:
    """Raise for a bad file now. One that depends on the image is read again for each."""
    if not isinstance(roi, str | PathLike):
        return read_roi(roi)
    try:
        if _is_project(Path(roi)):
            read_unchecked(Path(roi), None)
            return roi
        region = _roi(roi, None)
    except NeedsImage:
        return roi
    if region.stated.size_px:
        return roi
    tell(region.stated)
    return region


def _roi(roi: str | PathLike[str] | shapely.Geometry | Annotations, frame: Frame | None) -> Roi:
    if isinstance(roi, shapely.Geometry):
        return roi_of(Annotations("roi", (Annotation(roi),)))
    read = roi if isinstance(roi, Annotations) else read_unchecked(Path(roi), frame)
    read.check_stated(None)
    flat = tuple(f"{one}: a region needs an area" for one in read if not one.geometry.area)
    return roi_of(replace(read, left_out=read.left_out + flat))


def _is_project(path: Path) -> bool:
    return path.suffix.lower() == PROJECT


def convert(
    path: str | PathLike[str],
    out: str | PathLike[str],
    *,
    image: ImageLike | None = None,
    classes: Mapping[str, str] | None = None,
    offset_px: tuple[float, float] = (0, 0),
    scale: float = 1,
) -> Annotations:
    """Write annotations as GeoJSON that QuPath 0.4 to 0.7 imports, and return what was written.

    `out` must not exist. The other parameters are those of `read_annotations`.
    """
    if Path(out).exists():
        raise OutputError(out, "the file exists", "Choose another name")
    read = read_annotations(path, image=image, classes=classes, offset_px=offset_px, scale=scale)
    kept, left_out = [], list(read.left_out)
    for one in read:
        if (shape := _rounded(one.geometry)).is_empty:
            left_out.append(f"{one}: it is thinner than {PRECISION_PX} px")
        else:
            kept.append(replace(one, geometry=shape))
    features = [_feature(one, number) for number, one in enumerate(kept, 1)]
    text = json.dumps({"type": "FeatureCollection", "features": features}, separators=(",", ":"))
    write_new(Path(out), f"{text}\n".encode())
    return replace(read, shapes=tuple(kept), left_out=tuple(left_out))


def _rounded(shape: shapely.Geometry) -> shapely.Geometry:
    if shape.geom_type.endswith("Point"):  # `set_precision` would merge those that coincide
        return points(np.round(shapely.get_coordinates(shape), 2))
    shape = shapely.set_precision(
        shape, PRECISION_PX, "valid_output" if shape.area else "pointwise"
    )
    if shape.geom_type == "LineString":
        return shape if shape.length else shapely.LineString()
    parts = areas_in(shape)
    return parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts)  # 0.5 fails on one part


def _feature(one: Annotation, number: int) -> dict[str, Any]:
    geometry = json.loads(shapely.to_geojson(one.geometry))
    if any(one.plane):
        geometry["plane"] = {"c": -1, "z": one.plane[0], "t": one.plane[1]}
    properties: dict[str, Any] = {"objectType": "annotation"}
    if name := one.name or (not one.class_name and next(iter(one.keys), None)):
        properties["name"] = name
    if one.class_name:
        hashed = zlib.crc32(one.class_name.encode(errors="replace")).to_bytes(4)[:3]
        colour = list(_COLOURS.get(one.class_name, hashed))
        properties["classification"] = {"name": one.class_name, "color": colour}
    # ki67qp's own objects stay recognisable, so that converting cannot make truth of them.
    if one.exported:
        properties["measurements"] = {OWN_MEASUREMENT: number}
    identity = {"id": one.id} if Own.of(one.id) else {}
    return {"type": "Feature", **identity, "geometry": geometry, "properties": properties}
