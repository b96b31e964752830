"""The commands for QuPath's projects and scripts."""

import json
from pathlib import Path
from typing import Annotated

import typer

import ki67qp

from .common import DryRun, Images, Nuclei, one_line_errors, reporting

Project = Annotated[
    Path, typer.Argument(metavar="PROJECT", readable=False, help="A project.qpproj.")
]
Results = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The folder that the scoring wrote.")
]


def rescore(
    project: Project,
    out: Results = None,
    image: Images = None,
    nuclei: Nuclei = None,
    dry_run: DryRun = False,
) -> None:
    """Count a scored project again, with the corrections made in QuPath. Runs no network."""
    with reporting() as report:
        ki67qp.rescore(
            project,
            out,
            images=image or (),
            nuclei=nuclei,
            dry_run=dry_run,
            on_outcome=report.outcome,
        )


def relink(
    project: Project,
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="FOLDER", exists=True, file_okay=False, help="Where the slides now are."
        ),
    ],
    dry_run: DryRun = False,
) -> None:
    """Point a project to slides that have moved."""
    with one_line_errors():
        found = ki67qp.relink(project, folder, dry_run=dry_run)
    for old, new in found.items():
        line = f"{old} -> {new}" if isinstance(new, Path) else f"Error: {new}"
        typer.echo(typer.format_filename(line), err=not isinstance(new, Path))
    if not found:
        print("No image is missing")
    if not all(isinstance(new, Path) for new in found.values()):
        raise typer.Exit(1)


def evaluate(
    predicted: Annotated[
        Path,
        typer.Argument(
            metavar="PREDICTED", readable=False, help="An annotations.geojson of ki67qp's."
        ),
    ],
    truth: Annotated[
        Path, typer.Argument(metavar="TRUTH", readable=False, help="A pathologist's GeoJSON.")
    ],
    roi: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Compare only inside this GeoJSON region.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Compare Tumor regions with a pathologist's, by area."""
    from ..outputs.folder import OutputFolder
    from ..qupath.exchange import SUFFIX, ScriptImage
    from ..qupath.run import evaluate_image

    with one_line_errors():
        if truth.suffix == SUFFIX:  # from a script, which gives the folder of results as PREDICTED
            figures = evaluate_image(ScriptImage(truth), OutputFolder(predicted, False, False))
        else:
            figures = ki67qp.evaluate(predicted, truth, roi)
    lines = (f"{name}: {'undefined' if v is None else f'{v:.3f}'}" for name, v in figures.items())
    print(json.dumps(figures) if as_json else "\n".join(lines))


def install_scripts(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[FOLDER]", help="By default, QuPath's user scripts folder."),
    ] = None,
) -> None:
    """Install the Groovy scripts into QuPath, set to run this Python."""
    with one_line_errors():
        typer.echo(
            typer.format_filename(f"Installed the scripts in {ki67qp.install_scripts(folder)}")
        )
