"""The files of one image."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

from ..results import Result
from ..slides import Slide
from .geojson import (
    circle_features,
    mark_features,
    nucleus_features,
    region_features,
    write_features,
)
from .overlay import draw_overlay
from .report import report_html
from .sheet import save_png
from .stages import draw_stages
from .stored import store
from .tables import write_columns

RECORD, NUCLEI, REGIONS = "result.json", "nuclei.csv", "annotations.geojson"
PIECES, OVERLAY, REPORT, STORED = "pieces.csv", "overlay.png", "report.html", "uncorrected.npz"
OUTLINES, STAGES = "nuclei.geojson", "stages.png"
ALWAYS = (RECORD, NUCLEI, REGIONS, PIECES, OVERLAY, REPORT, STORED)


def write_files(
    folder: Path,
    result: Result,
    slide: Slide | None,
    outlines: bool,
    stored: tuple[Result, dict[str, Any]],
) -> None:
    """`slide` gives the report's close-ups. `stored` is the model's own result and its settings."""
    with ThreadPoolExecutor(1) as beside:
        tables = beside.submit(_write_tables, folder, result, outlines, stored)
        save_png(draw_overlay(result), folder / OVERLAY)
        stages = draw_stages(result) if result.stages else None
        if stages:
            save_png(stages, folder / STAGES)
        page = report_html(result, slide, stages)
        (folder / REPORT).write_text(page, encoding="utf-8", errors="replace")
        result.pieces.round(4).to_csv(folder / PIECES, index=False)
        features = chain(region_features(result), circle_features(result), mark_features(result))
        write_features(features, folder / REGIONS)
        tables.result()
    record = json.dumps(_scores(result) | dict(result.provenance), indent=2)
    (folder / RECORD).write_text(record + "\n", encoding="utf-8")


def _write_tables(
    folder: Path, result: Result, outlines: bool, stored: tuple[Result, dict[str, Any]]
) -> None:
    store(*stored, folder / STORED)
    write_columns(folder / NUCLEI, result.nuclei)
    if outlines:
        write_features(nucleus_features(result), folder / OUTLINES)


def _scores(result: Result) -> dict[str, Any]:
    scores = {
        name: round(value, 6 if name.endswith("mm2") else 4) if isinstance(value, float) else value
        for name, value in result.scores.items()
    }
    named = {"image": result.image, "status": result.status}
    return named | scores | {"flags": result.flags, "index_by": result.index_by}
