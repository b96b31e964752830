"""The only readers of pixels: RGB uint8 at a requested pixel size, in QuPath's coordinates."""

from .opening import check_opens, find_slides, is_slide, open_slide
from .served import Served
from .slide import BLOCK_PX, Slide, View

__all__ = [
    "BLOCK_PX",
    "Served",
    "Slide",
    "View",
    "check_opens",
    "find_slides",
    "is_slide",
    "open_slide",
]
