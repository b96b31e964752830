"""Fit a method's tumour call and thresholds to one lab, from a pathologist's marks."""

from .bias import calibrate
from .run import Adaptation, adapt

__all__ = ["Adaptation", "adapt", "calibrate"]
