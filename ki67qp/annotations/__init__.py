"""Readers of a pathologist's annotations."""

from .annotation import Annotation
from .geojson import read_geojson
from .roi import Roi, RoiLike, read_roi

__all__ = ["Annotation", "Roi", "RoiLike", "read_geojson", "read_roi"]
