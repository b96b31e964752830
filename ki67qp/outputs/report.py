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


def _render(template: str, result: Result, overlay: Image.Image) -> str:
    jpeg = io.BytesIO()
    overlay.save(jpeg, "JPEG", quality=88, subsampling=0)  # thin outlines need all the colour
    encoded = base64.b64encode(jpeg.getvalue()).decode()
    return _TEMPLATES.get_template(template).render(result=result, overlay=encoded)


def report_html(result: Result, overlay: Image.Image) -> str:
    """The whole page."""
    return _render("report.html", result, overlay)


def summary_html(result: Result) -> str:
    """The scores and the overlay, for a notebook."""
    return _render("summary.html", result, draw_overlay(result))
