"""Readers of a pathologist's annotations."""

from .annotation import Annotation, checked_shape
from .geojson import read_geojson
from .roi import Roi, RoiLike, read_roi

__all__ = ["Annotation", "Roi", "RoiLike", "checked_shape", "read_geojson", "read_roi"]
