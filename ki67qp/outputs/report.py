"""A result as HTML."""

from typing import Any

from PIL import Image

from ..counts import LEAST_NUCLEI
from ..results import Result
from ..slides import Slide
from .layers import VIRIDIS, close_up, heat_top, overview
from .overlay import draw_overlay
from .pages import jpeg_url, page
from .sheet import COLOURS


def report_html(result: Result, slide: Slide | None, stages: Image.Image | None) -> str:
    """The whole page."""
    named = result.named_circles
    pieces: list[Any] = list(result.pieces.itertuples())
    return page(
        "report.html",
        result=result,
        overview=overview(result),
        named=named,
        close_ups=[close_up(result, one.circle, slide) for one in named],
        pieces=[one for one in pieces if one.positive + one.negative >= LEAST_NUCLEI],
        heat_top=heat_top(result.heat_map),
        heat_colours=[tuple(colour) for colour in VIRIDIS[::7]],
        colours=COLOURS,
        stages=stages and jpeg_url(stages),
    )


def summary_html(result: Result) -> str:
    """The scores and the overlay, for a notebook."""
    return page("summary.html", result=result, overlay=jpeg_url(draw_overlay(result)))
