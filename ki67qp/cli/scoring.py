"""The commands that score images."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import ki67qp

from .common import PROJECTS, DryRun, Images, Mpp, Nuclei, Threads, one_line_errors, reporting

Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")]


def _file(text: str) -> Any:
    return typer.Option(metavar="FILE", help=text)


def _of_papers(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="The papers' methods", **more)


def _of_projects(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=PROJECTS, **more)


def score(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...",
            readable=False,
            help="Images, slides, folders of them, or a project.qpproj.",
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The folder for the results. A project has its own."),
    ] = None,
    mpp: Mpp = None,
    roi: Annotated[
        Path | None, _file("Count only inside these annotations, in any format.")
    ] = None,
    outlines: Annotated[
        bool, typer.Option("--outlines", help="Also write each nucleus to nuclei.geojson.")
    ] = False,
    method: Annotated[
        Literal["default", "dcis", "ptm-net"], typer.Option(help="Ours, or that of a paper.")
    ] = "default",
    model: Annotated[Path | None, _file("An ONNX model in place of the shipped one.")] = None,
    tumour_model: Annotated[Path | None, _file("An ONNX model to find the tumour.")] = None,
    nuclei_model: Annotated[Path | None, _file("An ONNX model to find the nuclei.")] = None,
    dab_threshold: Annotated[
        float | None,
        typer.Option(metavar="OD", help="A fixed DAB threshold in place of the slide's own."),
    ] = None,
    threads: Threads = None,
    dry_run: DryRun = False,
    image: Images = None,
    region: Annotated[
        list[str] | None,
        _of_projects(
            "Count in the regions of this class or name; may be repeated.", metavar="NAME"
        ),
    ] = None,
    drawn_tumour: Annotated[
        bool, _of_projects("Take drawn Tumor regions in place of the model's.", "--drawn-tumour")
    ] = False,
    nuclei: Nuclei = None,
    least_nuclei: Annotated[
        int | None,
        _of_projects(
            "The tumour nuclei that a TMA core or patient needs for an index. By default 100."
        ),
    ] = None,
    exact_windows: Annotated[
        bool, _of_papers("Run each window alone, far more slowly.", "--exact-windows")
    ] = False,
    single: Annotated[
        bool, _of_papers("dcis: one model, not a vote of three.", "--single")
    ] = False,
    no_mask: Annotated[bool, _of_papers("dcis: count all tissue.", "--no-mask")] = False,
    bias: Annotated[
        tuple[float, float] | None, _of_papers("dcis: what `calibrate` gave.", metavar="DAB H")
    ] = None,
    as_published: Annotated[
        bool, _of_papers("dcis: no guards on Otsu's thresholds.", "--as-published")
    ] = False,
) -> None:
    """Find the tumour, count its nuclei and give the proliferation index."""
    settings: dict[str, Any] = {
        "exact_windows": exact_windows,
        "single": single,
        "no_mask": no_mask,
    }
    settings |= {"bias": bias, "as_published": as_published}
    options: dict[str, Any] = {
        "model": model,
        "tumour_model": tumour_model,
        "nuclei_model": nuclei_model,
    }
    options |= {"mpp": mpp, "roi": roi, "dab_threshold": dab_threshold, "threads": threads}
    in_project: dict[str, Any] = {"images": image, "regions": region, "drawn_tumour": drawn_tumour}
    in_project |= {"nuclei": nuclei, "least_nuclei": least_nuclei}
    options |= {name: value for name, value in in_project.items() if value is not None}
    if out is None and not dry_run and [path.suffix.lower() for path in paths] != [".qpproj"]:
        raise typer.BadParameter("give --out, the folder for the results")
    with one_line_errors():
        chosen = _with_settings(method, {name: value for name, value in settings.items() if value})
    _score(paths, out, outlines=outlines, dry_run=dry_run, method=chosen, **options)


def _with_settings(method: str, settings: dict[str, Any]) -> Any:
    from ..methods.choice import PAPERS

    paper = PAPERS.get(method)
    if foreign := set(settings) - {field.name for field in (fields(paper) if paper else ())}:
        raise typer.BadParameter(f"--{min(foreign).replace('_', '-')} is not an option of {method}")
    return paper(**settings) if paper else method


def demo(out: Out = Path("ki67qp-demo")) -> None:
    """Draw a synthetic slide, score it and write the report."""
    from ..demo import write_demo_slide

    with one_line_errors():
        slide, drawn = write_demo_slide(out)
    print(f"Drew a synthetic slide with an index of {drawn.index_percent:.1f} %: {slide}")
    print("It is not real tissue, so its score says nothing about accuracy.")
    _score([slide], out, outlines=True)


def _score(paths: list[Path], out: Path | None, **options: Any) -> None:
    with reporting() as report:
        ki67qp.score_many(paths, out, progress=report.show, on_outcome=report.outcome, **options)
