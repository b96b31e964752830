"""A validation as one page, as tables, and as a map of each case."""

import json
import math
from pathlib import Path
from typing import Any

import pandas as pd

from ..annotations.annotation import OWN_MEASUREMENT
from ..annotations.ownership import on_grid
from ..outputs.folder import folder_name, numbered
from ..outputs.geojson import AGREEMENT, feature, mapping, write_features
from ..outputs.ledger import Ledger, publish, staging_in
from ..outputs.pages import jpeg_url, page
from ..outputs.sheet import save_png
from ..outputs.tables import write_rows
from ..results import FORMAT_VERSION, __version__
from .case import Case
from .pictures import draw_case
from .plots import plots
from .summary import Validation

REPORT, RECORD, MAP = "validation.html", "validation.json", "agreement-"
WORST, WORST_PX = 6, 900
_PROVENANCE = ("ki67qp_version", "method", "model", "model_sha256", "tumour_model", "nuclei_model")


def save_report(validation: Validation, out: Path) -> Path:
    tables = {"figures": validation.figures, "cases": validation.cases, "groups": validation.groups}
    with staging_in(out) as staging:
        used: set[str] = set()
        for case in validation.compared:
            if case.overlap or case.matches:
                _save_map(case, staging, used)
        records = {name: _records(table) for name, table in tables.items()}
        for name, table in tables.items():
            write_rows(staging / f"validation-{name}.csv", list(table), records[name])
        lists = {name: getattr(validation, name) for name in ("unmatched", "refused", "notes")}
        record: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "ki67qp_version": __version__,
            **validation,
        }
        record |= {"regions": validation.regions, "radius_um": validation.design.radius_um}
        record |= {"score": validation.design.score, "scored_with": _scored_with(validation)}
        record |= {"tables": records} | lists
        (staging / RECORD).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
        html = page("validation.html", **_values(validation, WORST), plots=plots(validation))
        (staging / REPORT).write_text(html, encoding="utf-8", errors="replace")
        publish(staging, out, drop=[name for name in Ledger.of(out).files if name.startswith(MAP)])
    return out / REPORT


def summary_html(validation: Validation) -> str:
    """The figures, the plots and the worst case, for a notebook."""
    return page("validation_summary.html", **_values(validation, 1), plots=plots(validation))


def _save_map(case: Case, folder: Path, used: set[str]) -> None:
    names = numbered(MAP + folder_name(case.name))
    used.add((stem := next(name for name in names if name.casefold() not in used)).casefold())
    if picture := draw_case(case):
        save_png(picture, folder / f"{stem}.png")
    if case.overlap:
        shapes = {part: on_grid(shape) for part, shape in case.overlap.shapes.items()}
        features = (
            feature("annotation", mapping(shape), AGREEMENT[part][0], {OWN_MEASUREMENT: number})
            for number, (part, shape) in enumerate(shapes.items(), 1)
            if not shape.is_empty
        )
        write_features(features, folder / f"{stem}.geojson")


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """With None for what is not defined."""
    return json.loads(table.to_json(orient="records"))


def _scored_with(validation: Validation) -> dict[str, list[str]]:
    records = [case.record for case in validation.compared]
    found = {name: sorted({str(r[name]) for r in records if name in r}) for name in _PROVENANCE}
    return {name: values for name, values in found.items() if values}


def _values(validation: Validation, pictures: int) -> dict[str, Any]:
    rows = _records(validation.cases)

    def badness(place: int) -> list[float]:
        row = rows[place]
        without_index = row.get("manual_percent") is not None and row["index_percent"] is None
        shares = [row[name] for name in ("dice", "f1", "f1_tumour") if row.get(name) is not None]
        error = math.inf if without_index else row.get("absolute_error") or 0
        return [-error, min(shares, default=1)]

    order, worst = sorted(range(len(rows)), key=badness), []
    for place in order[:pictures]:
        if picture := draw_case(validation.compared[place]):
            picture.thumbnail((WORST_PX, WORST_PX))
            worst.append((rows[place], jpeg_url(picture)))
    return {
        "validation": validation,
        "figures": _records(validation.figures),
        "groups": _records(validation.groups),
        "rows": [rows[place] for place in order],
        "worst": worst,
        "scored_with": _scored_with(validation),
        "version": __version__,
    }
