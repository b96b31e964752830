"""Write annotations of any format as GeoJSON for QuPath."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from .annotations import Annotation, Annotations
from .annotations.annotation import OWN_MEASUREMENT
from .annotations.ownership import Own
from .annotations.shapes import points
from .errors import OutputError
from .geometry import PRECISION_PX, areas_in, one_shape
from .outputs.geojson import COLOURS
from .outputs.ledger import write_new
from .reading import ImageLike, read_annotations

# QuPath's own, so that an import does not recolour the user's classes.
_COLOURS = COLOURS | {"Positive": (250, 62, 62), "Negative": (112, 112, 225)}
_COLOURS |= {"Necrosis": (50, 50, 50), "Ignore*": (180, 180, 180), "Other": (255, 200, 0)}


def convert(
    path: str | PathLike[str],
    out: str | PathLike[str],
    *,
    image: ImageLike | None = None,
    classes: Mapping[str, str] | None = None,
    offset_px: tuple[float, float] = (0, 0),
    scale: float = 1,
) -> Annotations:
    """Write annotations as GeoJSON that QuPath 0.4 to 0.7 imports, and return what was written.

    `out` must not exist. The other parameters are those of `read_annotations`.
    """
    if Path(out).exists():
        raise OutputError(out, "the file exists", "Choose another name")
    read = read_annotations(path, image=image, classes=classes, offset_px=offset_px, scale=scale)
    kept, left_out = [], list(read.left_out)
    for one in read:
        if (shape := _rounded(one.geometry)).is_empty:
            left_out.append(f"{one}: it is thinner than {PRECISION_PX} px")
        else:
            kept.append(replace(one, geometry=shape))
    features = [_feature(one, number) for number, one in enumerate(kept, 1)]
    text = json.dumps({"type": "FeatureCollection", "features": features}, separators=(",", ":"))
    write_new(Path(out), f"{text}\n".encode())
    return replace(read, shapes=tuple(kept), left_out=tuple(left_out))


def _rounded(shape: shapely.Geometry) -> shapely.Geometry:
    if shape.geom_type.endswith("Point"):  # `set_precision` would merge those that coincide
        return points(np.round(shapely.get_coordinates(shape), 2))
    shape = shapely.set_precision(
        shape, PRECISION_PX, "valid_output" if shape.area else "pointwise"
    )
    if shape.geom_type == "LineString":
        return shape if shape.length else shapely.LineString()
    return one_shape(areas_in(shape))


def _feature(one: Annotation, number: int) -> dict[str, Any]:
    geometry = json.loads(shapely.to_geojson(one.geometry))
    if any(one.plane):
        geometry["plane"] = {"c": -1, "z": one.plane[0], "t": one.plane[1]}
    properties: dict[str, Any] = {"objectType": "annotation"}
    if name := one.name or (not one.class_name and next(iter(one.keys), None)):
        properties["name"] = name
    if one.class_name:
        hashed = zlib.crc32(one.class_name.encode(errors="replace")).to_bytes(4)[:3]
        colour = list(_COLOURS.get(one.class_name, hashed))
        properties["classification"] = {"name": one.class_name, "color": colour}
    # ki67qp's own objects stay recognisable, so that converting cannot make truth of them.
    if one.exported:
        properties["measurements"] = {OWN_MEASUREMENT: number}
    identity = {"id": one.id} if Own.of(one.id) else {}
    return {"type": "Feature", **identity, "geometry": geometry, "properties": properties}
