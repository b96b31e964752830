"""Show in QuPath where the tumour that was found agrees with the pathologist's."""

import math
from collections.abc import Mapping

import shapely

from ..annotations.ownership import (
    MAP,
    Issuer,
    Own,
    is_untouched,
    label_of,
    on_grid,
    shape_signature,
)
from ..outputs.geojson import AGREEMENT
from .objects import MEASURED, Changes, New, QuPathImage
from .writeback import ROI_NAME


def write_agreement(
    image: QuPathImage, shapes: Mapping[str, shapely.Geometry], figures: Mapping[str, float]
) -> None:
    """Replace any earlier map, and note the figures on the ROI and in the image's metadata."""
    annotations, issue, new = image.read().annotations, Issuer(), []
    for part, exact in shapes.items():
        name, shape = AGREEMENT[part][0], on_grid(exact)
        if not shape.is_empty:
            identifier = issue(MAP, 0, shape_signature(shape, label_of(name, None)))
            new.append(New(identifier, None, shape, name, {}, locked=True))
    known = {MEASURED + name: round(v, 4) for name, v in figures.items() if not math.isnan(v)}
    changes = Changes(
        keep=None,
        measurements={str(one.id): known for one in annotations if one.name == ROI_NAME},
        metadata={key: str(value) for key, value in known.items()},
        annotations=new,
        drop={
            str(one.id)
            for one in annotations
            if (own := Own.of(one.id)) and own.kind == MAP and is_untouched(one)
        },
    )
    image.write(changes)
