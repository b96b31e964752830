"""Fill the templates of pages that need no other file."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image

from ..scoring.rules import rounded

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("ki67qp.outputs"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "percent": lambda value: "none" if value is None else f"{rounded(value):.1f} %",
    "commas": "{:,}".format,
}


def page(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def jpeg_url(rgb: NDArray[np.uint8] | Image.Image) -> str:
    return data_url("jpeg", simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), 85))


def layer_url(numbers: NDArray[np.uint8], inks: Sequence[Sequence[int]]) -> str:
    """A picture that is clear at 0, and has the RGBA colours of `inks` from 1 on."""
    layer, png = Image.fromarray(numbers), io.BytesIO()
    layer.putpalette(np.array([(0, 0, 0, 0), *inks], np.uint8).tobytes(), "RGBA")
    layer.save(png, "PNG", compress_level=1)
    return data_url("png", png.getvalue())
