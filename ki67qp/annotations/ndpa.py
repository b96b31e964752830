"""Read Hamamatsu NDPA, whose coordinates are nanometres from the centre of the glass.

An annotation's title is its class.
"""

from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import shapely
import tifffile

from ..errors import RegionError
from .annotation import Annotation
from .collection import Annotations, Frame, NeedsImage
from .files import parsing
from .shapes import ellipse, line, outline, points
from .xml import number, text_of

# XOffsetFromSlideCentre and YOffsetFromSlideCentre: where the scan's centre is, in nanometres.
OFFSET_TAGS = 65422, 65423
_REMEDY = "Give the NDPI slide as the image, or keep x.ndpi.ndpa beside x.ndpi"


def read_ndpa(root: Element, path: Path, frame: Frame | None) -> Annotations:
    kept, left_out = [], []
    for state in root.iterfind("ndpviewstate"):
        label, unit = f"annotation {state.get('id', '')}", text_of(state, "coordformat")
        if (drawn := state.find("annotation")) is None:
            left_out.append(f"{label}: it is only a saved view")
        elif unit not in ("nanometers", ""):
            left_out.append(f"{label}: its unit, {unit!r}, is not known")
        elif (shape := _shape(drawn)) is None:
            left_out.append(f"{label}: its type, {drawn.get('type')!r}, is not known")
        else:
            kept.append(Annotation(shape, text_of(state, "title"), keys=(drawn.get("color", ""),)))
    if not (slide := frame.path if frame and frame.path else path.with_suffix("")).is_file():
        raise NeedsImage(path, "NDPA can be placed only with its slide", _REMEDY)
    size, centre_nm, pixel_nm = _placement(slide)

    def in_pixels(nm: np.ndarray) -> np.ndarray:
        return (nm - centre_nm) / pixel_nm + np.divide(size, 2)

    placed = (replace(one, geometry=shapely.transform(one.geometry, in_pixels)) for one in kept)
    return Annotations(str(path), tuple(placed), tuple(left_out), size_px=size)


def _shape(drawn: Element) -> shapely.Geometry | None:
    def at(element: Element, suffix: str = "") -> list[float]:
        return [number(element.findtext(axis + suffix)) for axis in "xy"]

    match drawn.get("type", "freehand"):
        case "freehand":  # also rectangles
            build = line if text_of(drawn, "closed") == "0" else outline
            return build([at(point) for point in drawn.iterfind("pointlist/point")])
        case "circle":
            return ellipse(at(drawn), number(drawn.findtext("radius")))
        case "pin":
            return points(at(drawn))
        case "linearmeasure" | "pointer":
            return line([at(drawn, "1"), at(drawn, "2")])
    return None


def _placement(slide: Path) -> tuple[tuple[int, int], np.ndarray, np.ndarray]:
    """The scan's size in pixels; and its centre and its pixel's sides, in nanometres."""
    with parsing(slide, "NDPI", _REMEDY), tifffile.TiffFile(slide) as tiff:
        page = tiff.pages.first
        if not all(tag in page.tags for tag in OFFSET_TAGS):
            raise RegionError(slide, "it does not state its place on the glass", _REMEDY)
        centre = np.array([page.tags[tag].value for tag in OFFSET_TAGS]).astype(np.int32)
        per_cm = page.get_resolution(tifffile.RESUNIT.CENTIMETER)
        return (page.imagewidth, page.imagelength), centre, 1e7 / np.array(per_cm)
