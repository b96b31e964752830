"""Tell a file's format from its content, and read it."""

from pathlib import Path

from ..errors import RegionError
from .aperio import read_aperio
from .asap import read_asap
from .cell_counter import read_cell_counter
from .collection import Annotations, Frame
from .files import content_of, parsing
from .geojson import read_geojson
from .mask import SIGNATURES, read_mask
from .ndpa import read_ndpa
from .point_table import read_points
from .xml import parse_xml

FILE_SUFFIXES = (
    *(".geojson", ".json", ".gz", ".zip", ".xml", ".ndpa", ".csv", ".tsv", ".txt", ".xlsx"),
    *(".png", ".tif", ".tiff", ".bmp", ".gif", ".jpg", ".jpeg"),
)
_BEFORE_TEXT = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"  # byte-order marks and white space


def read_file(path: Path, frame: Frame | None, scaled: bool, with_zero: bool) -> Annotations:
    """The shapes as the file has them. `scaled` and `with_zero` are for masks."""
    content, suffix = content_of(path), path.suffix.lower()
    first = content[:4096].lstrip(_BEFORE_TEXT)[:1]
    if suffix in (".csv", ".tsv"):
        return read_points(content, path)
    if content.startswith(SIGNATURES):
        return read_mask(content, path, frame if scaled else None, with_zero)
    if first in (b"{", b"[") or (first != b"<" and suffix in (".geojson", ".json")):
        return read_geojson(content, path)
    if first == b"<" or suffix in (".xml", ".ndpa"):
        return _read_xml(content, path, frame)
    return read_points(content, path)


def _read_xml(content: bytes, path: Path, frame: Frame | None) -> Annotations:
    root = parse_xml(content, path)
    with parsing(path, "annotation XML"):
        match root.tag:
            case "Annotations":
                return read_aperio(root, path)
            case "ASAP_Annotations":
                return read_asap(root, path)
            case "CellCounter_Marker_File":
                return read_cell_counter(root, path)
            case "annotations":
                return read_ndpa(root, path, frame)
    remedy = "Give the XML of ImageScope, ASAP, ImageJ's Cell Counter or NDP.view"
    raise RegionError(path, f"XML with the root <{root.tag}> is not a known format", remedy)
