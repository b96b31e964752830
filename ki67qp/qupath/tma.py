"""The rows for the cores of a tissue microarray, and for its patients."""

from itertools import groupby
from typing import Any

from ..counts import Count
from ..outputs.tables import Rows
from .writeback import WriteBack


def core_rows(back: WriteBack) -> Rows:
    rows = []
    for core in back.review.snapshot.cores:
        row = {"core": core.annotation.name, "patient": (core.patient or "").strip()}
        count = None if core.missing else back.count_in(core.annotation.geometry)
        areas = {"dab_area_um2": "", "area_um2": ""} if count is None else count._asdict()
        rows.append(
            row
            | _scores(count, back.review.choice.least_nuclei)
            | {n: areas[n] for n in Count._fields[2:]}
        )
    return rows


def patient_rows(cores: Rows, least_nuclei: int) -> Rows:
    """Pool the nuclei of each patient's cores, also of those that have too few on their own."""
    rows, known = (
        [],
        sorted((row for row in cores if row["patient"]), key=lambda row: row["patient"]),
    )
    for patient, group in groupby(known, lambda row: row["patient"]):
        own = list(group)
        present = [row for row in own if row["status"] != "missing"]
        positive, negative, dab, area = (
            sum(float(row[n]) for row in present) for n in Count._fields
        )
        counts = (
            [float(row[name]) for name in ("positive", "negative", "area_um2")] for row in present
        )
        if any(brown + blue and not measured for brown, blue, measured in counts):
            dab = area = 0  # cores of different methods can only be pooled by count
        count = Count(int(positive), int(negative), dab, area) if present else None
        counted = {
            "patient": patient,
            "cores": len(present),
            "missing_cores": len(own) - len(present),
        }
        rows.append(counted | _scores(count, least_nuclei))
    return rows


def _scores(count: Count | None, least_nuclei: int) -> dict[str, Any]:
    if count is None:
        return {"status": "missing", "positive": "", "negative": "", "index_percent": ""}
    enough = count.total >= least_nuclei
    return {
        "status": "ok" if enough else "too few nuclei",
        "positive": count.positive,
        "negative": count.negative,
        "index_percent": round(count.percent, 4) if enough else "",
    }
