"""Tell ki67qp's own objects in QuPath from a person's, and see whether they have been edited.

Both are written in the object's ID, which QuPath keeps through saving, editing and export, and
renews in a copy. So nothing beside the data file has to stay in step with it.

    6b693637-RRRR-8K00-OOOO-OOOOSSSSSSSS

R is random for each run, K the kind, O the origin and S the signature of its class, name and shape.
QuPath's own IDs have a 4 where these have the 8.
"""

import re
import secrets
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import shapely

from ..geometry import areas_in, one_shape
from .annotation import Annotation

PREFIX = "6b693637"
ROI, REGION, CIRCLE, NUCLEUS, MAP, LEFT_OUT = "123456"
# Coordinates on this grid are exact in QuPath's float32 and in its GeoJSON's two decimals.
GRID_PX = 0.25
_ID = re.compile(PREFIX + r"-....-8(.)00-(....-....)(.{8})".replace(".", "[0-9a-f]"))


def on_grid(area: shapely.Geometry) -> shapely.Geometry:
    return one_shape(areas_in(shapely.set_precision(shapely.MultiPolygon(areas_in(area)), GRID_PX)))


def signature(label: str, bounds: Sequence[float], area: float = 0) -> int:
    """A checksum of a shape on the grid. Detections, which are many, leave the area out."""
    cells = struct.pack("<5q", *(round(b / GRID_PX) for b in bounds), round(2 * area / GRID_PX**2))
    return zlib.crc32(label.encode(errors="replace") + cells)


def label_of(class_name: str | None, name: str | None) -> str:
    return f"{class_name or ''}/{name or ''}"


def shape_signature(shape: shapely.Geometry, label: str = "") -> int:
    return 0 if shape.is_empty else signature(label, shape.bounds, shape.area)


@dataclass(frozen=True)
class Issuer:
    """Makes the IDs of one run."""

    run: str = field(default_factory=lambda: secrets.token_hex(2))

    def __call__(self, kind: str, origin: int, signature: int) -> str:
        return (
            f"{PREFIX}-{self.run}-8{kind}00-{origin >> 16:04x}-{origin & 0xFFFF:04x}{signature:08x}"
        )


@dataclass(frozen=True)
class Own:
    """What the ID of one of ki67qp's objects says."""

    kind: str
    origin: int  # for a region, the signature of the model's region that it was cut from
    signature: int

    @classmethod
    def of(cls, identifier: str | None) -> "Own | None":
        if not (found := _ID.fullmatch(identifier or "")):
            return None
        return cls(found[1], int(found[2].replace("-", ""), 16), int(found[3], 16))


def is_untouched(annotation: Annotation) -> bool:
    """Whether ki67qp wrote this annotation, and it still is as it was written."""
    own, label = Own.of(annotation.id), label_of(annotation.class_name, annotation.name)
    return bool(
        own
        and not annotation.noted
        and own.signature == shape_signature(annotation.geometry, label)
    )
