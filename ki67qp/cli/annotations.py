"""The command that converts annotations, and the options for reading them."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

import ki67qp

from .common import one_line_errors

Classes = Annotated[
    list[str] | None,
    typer.Option(
        "--class",
        metavar="FROM=TO",
        help="Give the class TO to a class, name, layer or type number, mask value, #rrggbb colour"
        " or 'unclassified'; may be repeated.",
    ),
]
Offset = Annotated[
    tuple[float, float],
    typer.Option(
        "--offset-px", metavar="X Y", help="Pixels to add to the annotations, after --scale."
    ),
]
Scale = Annotated[
    float, typer.Option("--scale", metavar="S", help="Multiply the annotations' coordinates.")
]


def class_map(pairs: list[str] | None) -> dict[str, str]:
    """
    >>> class_map(["1=Positive", "a=b=Tumor"])
    {'1': 'Positive', 'a=b': 'Tumor'}
    """
    classes: dict[str, str] = {}
    for pair in pairs or ():
        old, _, new = pair.rpartition("=")
        if not old.strip():
            raise typer.BadParameter(f"give --class as FROM=TO, not {pair!r}")
        if classes.setdefault(old.strip(), new) != new:
            raise typer.BadParameter(f"--class gives {old!r} two classes")
    return classes


def convert(
    annotations: Annotated[
        Path,
        typer.Argument(
            metavar="ANNOTATIONS",
            readable=False,
            help="GeoJSON, XML, NDPA, a table of points, a mask or a project.qpproj.",
        ),
    ],
    out: Annotated[Path, typer.Argument(metavar="OUT.geojson", help="The file to write.")],
    image: Annotated[
        str | None,
        typer.Option(metavar="X", help="The slide that they must fit, or its name in the project."),
    ] = None,
    classes: Classes = None,
    offset: Offset = (0, 0),
    scale: Scale = 1,
) -> None:
    """Turn a pathologist's annotations into GeoJSON that QuPath imports."""
    mapping = class_map(classes)
    with one_line_errors():
        written = ki67qp.convert(
            annotations, out, image=image, classes=mapping, offset_px=offset, scale=scale
        )
    counts: Counter[tuple[str, str]] = Counter()
    for one in written:
        keys = f" ({one.keys[0]}{', ' + one.keys[-1] if one.keys[1:] else ''})" if one.keys else ""
        shape, label = one.geometry, one.class_name or f"unclassified{keys}"
        kind = "region" if shape.area else "line" if shape.length else "point"
        counts[label, kind] += len(shape.geoms) if shape.geom_type == "MultiPoint" else 1
    lines = [f"{label}: {n:,} {kind}{'s' * (n != 1)}" for (label, kind), n in counts.items()]
    for line in (*lines, *written.remarks, f"Wrote {out}"):
        typer.echo(line.encode(errors="replace").decode())
