"""A result as HTML that needs no other file."""

import base64
import io

import jinja2
from PIL import Image

from ..results import Result
from .overlay import draw_overlay

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("ki67qp.outputs"), autoescape=True, undefined=jinja2.StrictUndefined
)


def _encoded(picture: Image.Image) -> str:
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=88, subsampling=0)  # thin outlines need all the colour
    return base64.b64encode(jpeg.getvalue()).decode()


def report_html(result: Result, overlay: Image.Image, stages: Image.Image | None) -> str:
    """The whole page."""
    pictures = {"overlay": _encoded(overlay), "stages": stages and _encoded(stages)}
    return _TEMPLATES.get_template("report.html").render(result=result, **pictures)


def summary_html(result: Result) -> str:
    """The scores and the overlay, for a notebook."""
    overlay = _encoded(draw_overlay(result))
    return _TEMPLATES.get_template("summary.html").render(result=result, overlay=overlay)
