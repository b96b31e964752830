"""Read ImageJ Cell Counter XML. A marker type's name, or else its number, is the class."""

from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

from .annotation import Annotation
from .collection import Annotations
from .shapes import points
from .xml import number, text_of


def read_cell_counter(root: Element, path: Path) -> Annotations:
    kept = []
    for markers in root.iter("Marker_Type"):
        kind, name = text_of(markers, "Type"), text_of(markers, "Name")
        keys, by_slice = (f"Type {kind}", kind), defaultdict(list)
        for marker in markers.iterfind("Marker"):
            # A marker is the index of the pixel that was clicked, and slices count from 1.
            centre = [number(marker.findtext(axis)) + 0.5 for axis in ("MarkerX", "MarkerY")]
            by_slice[max(0, int(text_of(marker, "MarkerZ") or 1) - 1)].append(centre)
        class_name = kind if name in ("", keys[0]) else name
        for z, xy in by_slice.items():
            kept.append(Annotation(points(xy), class_name, keys=keys, plane=(z, 0)))
    return Annotations(str(path), tuple(kept))
