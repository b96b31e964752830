"""Small files in each annotation format."""

import json

import numpy as np
from shapely.geometry import mapping

SQUARE = [(10, 10), (110, 10), (110, 110), (10, 110)]


def feature(shape, class_name=None, **properties):
    properties |= {"classification": {"name": class_name}} if class_name else {}
    return {"type": "Feature", "geometry": mapping(shape), "properties": properties}


def geojson(*features):
    return json.dumps({"type": "FeatureCollection", "features": features})


def attributes(stated):
    return "".join(f' {key}="{value}"' for key, value in stated.items())


def region(xy=SQUARE, **stated):
    vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in xy)
    return f"<Region{attributes({'Id': 1} | stated)}><Vertices>{vertices}</Vertices></Region>"


def layer(*regions, **stated):
    head = attributes({"Id": 1, "Type": 4, "LineColor": 255} | stated)
    return f"<Annotation{head}><Regions>{''.join(regions)}</Regions></Annotation>"


def aperio(*layers, mpp=0.5):
    return f'<Annotations MicronsPerPixel="{mpp}">{"".join(layers)}</Annotations>'


def asap(kind="Polygon", xy=SQUARE, group="tumour", order=None):
    vertices = "".join(
        f'<Coordinate Order="{n}" X="{xy[n][0]}" Y="{xy[n][1]}"/>' for n in order or range(len(xy))
    )
    return (
        f'<ASAP_Annotations><Annotations><Annotation Name="A" Type="{kind}" PartOfGroup="{group}">'
        f"<Coordinates>{vertices}</Coordinates></Annotation></Annotations></ASAP_Annotations>"
    )


def cell_counter(*types):
    """Each type is a name and its markers."""
    body = "".join(
        f"<Marker_Type><Type>{number}</Type><Name>{name}</Name>"
        + "".join(
            f"<Marker><MarkerX>{x}</MarkerX><MarkerY>{y}</MarkerY><MarkerZ>1</MarkerZ></Marker>"
            for x, y in markers
        )
        + "</Marker_Type>"
        for number, (name, markers) in enumerate(types, 1)
    )
    return f"<CellCounter_Marker_File><Marker_Data>{body}</Marker_Data></CellCounter_Marker_File>"


# A scan of 1000 x 760 pixels of 500 nm, whose centre is off the glass's.
NDPI_TAGS = [(65422, "i", 1, 3_000_000), (65423, "i", 1, -2_000_000)]


def nm(x, y, suffix=""):
    values = np.array([x, y]) * 500 + (2_750_000, -2_190_000)
    return "".join(f"<{a}{suffix}>{v}</{a}{suffix}>" for a, v in zip("xy", values, strict=True))


def freehand(xy=SQUARE, closed=1):
    points = "".join(f"<point>{nm(*point)}</point>" for point in xy)
    return "freehand", f"<closed>{closed}</closed><pointlist>{points}</pointlist>"


def ndpa(*drawn):
    states = (
        f'<ndpviewstate id="{n}"><title>Tumour</title><coordformat>nanometers</coordformat>'
        f'<x>7</x><y>7</y><annotation type="{kind}" color="#ff0000">{body}</annotation>'
        "</ndpviewstate>"
        for n, (kind, body) in enumerate(drawn, 1)
    )
    return f"<annotations>{''.join(states)}</annotations>"
