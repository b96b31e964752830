"""The commands that score images."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import ki67qp

from .common import PROJECTS, DryRun, Images, Mpp, Nuclei, Threads, one_line_errors, reporting

SCORES = "Scores"
Protocol = Annotated[
    Literal["breast", "neuroendocrine", "receptor"] | None,
    typer.Option(help="The named scores and cut-offs. By default breast.", rich_help_panel=SCORES),
]
HotspotNuclei = Annotated[
    int | None, typer.Option(help="In a hotspot. By default 500.", rich_help_panel=SCORES)
]
HotspotArea = Annotated[
    float | None,
    typer.Option(help="A fixed area, with at least that many nuclei.", rich_help_panel=SCORES),
]
Hotspots = Annotated[
    int | None, typer.Option(help="How many to give. By default 3.", rich_help_panel=SCORES)
]
Intensity = Annotated[
    tuple[float, float] | None,
    typer.Option(metavar="OD OD", help="Where weak and moderate DAB end.", rich_help_panel=SCORES),
]
Roi = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Count only inside these annotations.")
]
Threshold = Annotated[
    float | None,
    typer.Option(metavar="OD", help="A fixed DAB threshold in place of the slide's own."),
]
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
            help="Images, slides, folders or .txt lists of them, or a project.qpproj.",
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
    dab_threshold: Threshold = None,
    threads: Threads = None,
    device: Annotated[
        Literal["cpu", "cuda", "directml", "coreml"], typer.Option(help="Where the networks run.")
    ] = "cpu",
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Score on this Dask scheduler's workers.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Also score what is finished.")] = False,
    dry_run: DryRun = False,
    protocol: Protocol = None,
    hotspot_nuclei: HotspotNuclei = None,
    hotspot_mm2: HotspotArea = None,
    hotspots: Hotspots = None,
    intensity_od: Intensity = None,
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
    if out is None and not dry_run and [path.suffix.lower() for path in paths] != [".qpproj"]:
        raise typer.BadParameter("give --out, the folder for the results")
    settings = _given(
        exact_windows=exact_windows,
        single=single,
        no_mask=no_mask,
        bias=bias,
        as_published=as_published,
    )
    with one_line_errors():
        chosen = _with_settings(method, settings)
    options = _given(
        mpp=mpp,
        roi=roi,
        outlines=outlines,
        model=model,
        tumour_model=tumour_model,
        nuclei_model=nuclei_model,
        dab_threshold=dab_threshold,
        threads=threads,
        device=device,
        scheduler=scheduler,
        force=force,
        dry_run=dry_run,
        protocol=protocol,
        hotspot_nuclei=hotspot_nuclei,
        hotspot_mm2=hotspot_mm2,
        hotspots=hotspots,
        intensity_od=intensity_od,
        images=image,
        regions=region,
        drawn_tumour=drawn_tumour,
        nuclei=nuclei,
        least_nuclei=least_nuclei,
    )
    _score(paths, out, method=chosen, **options)


def rescore(
    results: Annotated[
        Path,
        typer.Argument(
            metavar="RESULTS",
            readable=False,
            help="A folder of results, one image's folder in it, or a scored project.qpproj.",
        ),
    ],
    roi: Roi = None,
    without_piece: Annotated[
        list[int] | None,
        typer.Option(metavar="N", help="Leave out this piece of tissue; may be repeated."),
    ] = None,
    dab_threshold: Threshold = None,
    reset: Annotated[
        bool, typer.Option("--reset", help="Forget the options of earlier rescorings.")
    ] = False,
    dry_run: DryRun = False,
    protocol: Protocol = None,
    hotspot_nuclei: HotspotNuclei = None,
    hotspot_mm2: HotspotArea = None,
    hotspots: Hotspots = None,
    intensity_od: Intensity = None,
    image: Images = None,
    out: Annotated[
        Path | None, _of_projects("The folder that the scoring wrote.", metavar="DIR")
    ] = None,
    nuclei: Nuclei = None,
) -> None:
    """Count again for a new region or setting, or with QuPath's corrections. Runs no network."""
    options = _given(
        roi=roi,
        without_pieces=without_piece,
        dab_threshold=dab_threshold,
        reset=reset,
        dry_run=dry_run,
        protocol=protocol,
        hotspot_nuclei=hotspot_nuclei,
        hotspot_mm2=hotspot_mm2,
        hotspots=hotspots,
        intensity_od=intensity_od,
        images=image,
        nuclei=nuclei,
    )
    with reporting() as report:
        ki67qp.rescore(results, out, progress=report.show, on_outcome=report.outcome, **options)


def _given(**options: Any) -> dict[str, Any]:
    """The others keep the library's defaults."""
    return {name: v for name, v in options.items() if v is not None and v is not False}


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
