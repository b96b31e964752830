"""Score or rescore many images, or those of QuPath projects, into one output folder."""

from .jobs import Outcome
from .rescoring import rescore
from .scoring import score_many

__all__ = ["Outcome", "rescore", "score_many"]
