"""The command that prepares a model from elsewhere."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import ki67qp

from .common import one_line_errors

Rgb = tuple[float, float, float]


def _key(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Metadata")


def model(
    file: Annotated[Path, typer.Argument(metavar="FILE", readable=False, help="An ONNX file.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a copy with the metadata.")
    ] = None,
    config: Annotated[
        Path | None, _key("A WSInfer config.json, or JSON with any of the keys.", "FILE")
    ] = None,
    kind: Annotated[Literal["windows", "map", "nuclei"] | None, _key("What it gives.")] = None,
    mpp: Annotated[float | None, _key("The pixel size of its input, in µm.")] = None,
    divisor: Annotated[
        str | None, _key("What pixels are divided by: 255, 1 or glass.", "X")
    ] = None,
    mean: Annotated[Rgb | None, _key("What is then subtracted.", "R G B")] = None,
    std: Annotated[Rgb | None, _key("What they are then divided by.", "R G B")] = None,
    values: Annotated[Literal["logits", "probabilities"] | None, _key("Of its output.")] = None,
    classes: Annotated[str | None, _key("Its channels, such as Other,Tumor.", "NAMES")] = None,
    window_px: Annotated[int | None, _key("The window, if its input has a free size.")] = None,
    stride_px: Annotated[int | None, _key("The step between windows. By default half one.")] = None,
    halo_px: Annotated[int | None, _key("The edge of a dense output that is dropped.")] = None,
) -> None:
    """Inspect and check an ONNX model; with --out, stamp what ki67qp must know on a copy."""
    from ..models import checked, read_model

    stated: dict[str, Any] = {
        "kind": kind,
        "mpp": mpp,
        "divisor": divisor,
        "mean": mean,
        "std": std,
    }
    stated |= {"values": values, "classes": classes and classes.split(",")}
    stated |= {"window_px": window_px, "stride_px": stride_px, "halo_px": halo_px}
    keys = {name: value for name, value in stated.items() if value is not None}
    if (keys or config) and out is None:
        raise typer.BadParameter("give --out, the file to write with this metadata")
    with one_line_errors():
        if out is not None:
            ki67qp.stamp_model(file, out, config, **keys)
            file = out
        typer.echo(ki67qp.describe_model(file))
        checked(file, read_model(file))
    typer.echo(typer.format_filename(f"{file} keeps the contract"))
