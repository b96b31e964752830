"""Parse XML safely."""

from io import BytesIO
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from ..errors import RegionError
from .files import MOST_DEPTH, parsing


def parse_xml(content: bytes, path: Path) -> Element:
    """The root, with no namespace in any tag."""
    depth = 0
    with parsing(path, "XML"):
        try:
            for event, element in iterparse(BytesIO(content.lstrip()), ("start", "end")):
                element.tag = element.tag.rpartition("}")[2]
                if (depth := depth + (1 if event == "start" else -1)) > MOST_DEPTH:
                    raise RecursionError
        except DefusedXmlException:
            raise RegionError(path, "it declares XML entities", "Export it again") from None
    return element


def number(text: str | None) -> float:
    """Some viewers write the decimal comma of their locale."""
    if text is None:
        raise ValueError("a coordinate is missing")
    return float(text.replace(",", "."))


def text_of(element: Element, path: str) -> str:
    return element.findtext(path, "").strip()
