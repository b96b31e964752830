"""Check results against a pathologist's regions, marked nuclei and scores."""

from .run import evaluate
from .summary import Validation

__all__ = ["Validation", "evaluate"]
