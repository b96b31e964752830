"""The command that checks results against a pathologist."""

import json
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import ki67qp

from .annotations import Classes, Offset, Scale, class_map
from .common import Mpp, ProgressBar, one_line_errors

MOST_NOTES = 20


def _of_tables(text: str, **more: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Tables of cases", **more)


def evaluate(
    predicted: Annotated[
        Path,
        typer.Argument(
            metavar="PREDICTED",
            readable=False,
            help="A folder of results, a scored project, slides to score, or annotations.",
        ),
    ],
    truth: Annotated[
        Path,
        typer.Argument(
            metavar="TRUTH",
            readable=False,
            help="A pathologist's annotations, a folder of them, a project, or a table of scores.",
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the report, tables and maps here.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    roi: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Compare only in this region; or a folder of them."),
    ] = None,
    within: Annotated[
        Literal["tissue", "roi"], typer.Option(help="The tissue in the ROI, or all of the ROI.")
    ] = "tissue",
    radius_um: Annotated[float, typer.Option(help="How far a mark may be from its nucleus.")] = 6,
    protocol: Annotated[
        Literal["breast", "neuroendocrine", "receptor"], typer.Option(help="For kappa's cut-offs.")
    ] = "breast",
    mpp: Mpp = None,
    classes: Classes = None,
    offset: Offset = (0, 0),
    scale: Scale = 1,
    trust_alignment: Annotated[
        bool, typer.Option("--trust-alignment", help="Also take what looks offset or scaled.")
    ] = False,
    write_back: Annotated[
        bool, typer.Option("--write-back", help="Put the maps into the project that is TRUTH.")
    ] = False,
    table: Annotated[
        Path | None, _of_tables("Groups or scores, beside annotations.", metavar="FILE")
    ] = None,
    by: Annotated[
        list[str] | None, _of_tables("Group by this column; may be repeated.", metavar="COLUMN")
    ] = None,
    score: Annotated[
        str, _of_tables("The column of scores.csv that the table gives.", metavar="NAME")
    ] = "index_percent",
    case_column: Annotated[str | None, _of_tables("Its column of names.", metavar="TITLE")] = None,
    score_column: Annotated[
        str | None, _of_tables("Its column of scores.", metavar="TITLE")
    ] = None,
) -> None:
    """Compare results with a pathologist's regions, marked nuclei or scores."""
    with one_line_errors(), closing(ProgressBar()) as bar:
        found = ki67qp.evaluate(
            predicted,
            truth,
            roi,
            table=table,
            by=by or (),
            score=score,
            case_column=case_column,
            score_column=score_column,
            classes=class_map(classes),
            offset_px=offset,
            scale=scale,
            within=within,
            radius_um=radius_um,
            protocol=protocol,
            mpp=mpp,
            trust_alignment=trust_alignment,
            write_back=write_back,
            progress=bar.show,
        )
        report = out and found.save(out)
    remarks = [f"Error: {line}" for line in found.refused]
    remarks += [f"Unmatched: {line}" for line in found.unmatched] + found.notes[:MOST_NOTES]
    if (more := len(found.notes) - MOST_NOTES) > 0:
        remarks.append(f"The report of --out has {more:,} more notes")
    remarks += [f"Regions are compared in {region}" for region in found.regions]
    for line in remarks + [f"Wrote {report}"] * bool(report):
        typer.echo(typer.format_filename(line), err=True)
    print(json.dumps(found) if as_json else typer.format_filename(str(found)))
    if found.refused:
        raise typer.Exit(1)
