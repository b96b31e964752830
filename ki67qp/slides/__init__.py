"""The only readers of pixels: RGB uint8 at a requested pixel size, in QuPath's coordinates."""

from .opening import find_slides, open_slide
from .slide import BLOCK_PX, Slide, View

__all__ = ["BLOCK_PX", "Slide", "View", "find_slides", "open_slide"]
