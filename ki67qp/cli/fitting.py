"""The commands that fit a method to a lab."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import typer

import ki67qp

from .annotations import Classes, class_map
from .common import Mpp, ProgressBar, Threads, one_line_errors

Annotations = Annotated[
    list[Path],
    typer.Argument(
        metavar="IMAGE ANNOTATIONS...",
        readable=False,
        help="Each image, followed by its annotations in any format.",
    ),
]
# The exit status when `adapt` finds no gain.
DECLINED = 3


def _pairs(paths: list[Path]) -> list[tuple[Path, Path]]:
    if len(paths) % 2:
        raise typer.BadParameter("give each image, followed by its annotations")
    return list(zip(paths[::2], paths[1::2], strict=True))


def adapt(
    paths: Annotations,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The ONNX model to write.")],
    method: Annotated[
        Literal["default", "ptm-net"], typer.Option(help="The method whose model is fitted.")
    ] = "default",
    mpp: Mpp = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The model to start from.")
    ] = None,
    threads: Threads = None,
    classes: Classes = None,
) -> None:
    """Fit the tumour call and the DAB threshold to your lab, from a few marked regions."""
    with one_line_errors(), closing(ProgressBar()) as bar:
        done = ki67qp.adapt(
            _pairs(paths),
            out,
            method=method,
            mpp=mpp,
            model=model,
            classes=class_map(classes),
            threads=threads,
            progress=bar.show,
        )
    typer.echo(typer.format_filename(str(done)))
    if done.path is None:
        raise typer.Exit(DECLINED)


def calibrate(
    paths: Annotations,
    mpp: Mpp = None,
    as_published: Annotated[
        bool, typer.Option("--as-published", help="For scoring with the same option.")
    ] = False,
    threads: Threads = None,
    classes: Classes = None,
) -> None:
    """Print the threshold bias of the method dcis, from images with marked tumour."""
    with one_line_errors(), closing(ProgressBar()) as bar:
        bias = ki67qp.calibrate(
            _pairs(paths),
            mpp=mpp,
            as_published=as_published,
            classes=class_map(classes),
            threads=threads,
            progress=bar.show,
        )
    print("--bias", *bias)
