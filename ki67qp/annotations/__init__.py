"""Readers of a pathologist's annotations."""

from .annotation import Annotation, checked_shape
from .collection import Annotations, Frame
from .roi import Roi, RoiLike

__all__ = ["Annotation", "Annotations", "Frame", "Roi", "RoiLike", "checked_shape"]
