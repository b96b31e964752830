"""The figures of a validation."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..scoring.rules import Cutoff
from .agreement import Estimate, agreement, pooled
from .case import Case
from .groups import group_table
from .matching import CLASSES
from .overlap import PARTS
from .shares import Figures, detection_shares, region_shares


@dataclass(frozen=True, kw_only=True)
class Design:
    """What was compared, for the report."""

    cutoffs: Sequence[Cutoff]
    radius_um: float
    score: str | None  # the one that is compared with a table, if any
    by: Sequence[str]


class Validation(dict[str, float | None]):
    """The figures over all cases, by name. One that is not defined is None.

    Attributes
    ----------
    figures : DataFrame
        The same with their 95 % intervals: `part`, `figure`, `value`, `low`, `high`, `cases`.
    cases : DataFrame
        A row for each case that was compared.
    groups : DataFrame
        The mean and SD of the cases' figures, overall and by group, with a test between groups.
    unmatched, refused : list of str
        A line for each case that has no partner, and for each that could not be compared.
    notes : list of str
        A line for each shape or row that was left out, and for what else bears on the figures.
    """

    def __init__(
        self,
        compared: Sequence[Case],
        design: Design,
        unmatched: Sequence[str] = (),
        refused: Sequence[str] = (),
        notes: Sequence[str] = (),
    ) -> None:
        self.compared, self.design = compared, design
        self.unmatched, self.refused = list(unmatched), list(refused)
        self.notes = [*notes, *(note for case in compared for note in case.notes)]
        rows = [
            (part, name, *estimate, cases)
            for part, cases, figures in _parts(compared, design)
            for name, estimate in figures.items()
        ]
        self.figures = pd.DataFrame(rows, columns=["part", "figure", *Estimate._fields, "cases"])
        own = pd.DataFrame([_row(case) for case in compared])
        facts = pd.DataFrame([case.facts for case in compared])
        self.groups = group_table(own, facts, design.by)
        self.cases = own.join(facts.rename(columns={name: f"{name} (table)" for name in own}))
        super().__init__({name: None if math.isnan(v) else v for _, name, v, *_ in rows})

    @property
    def regions(self) -> list[str]:
        """What the tumour regions were compared in, in words."""
        return sorted({case.region for case in self.compared if case.region})

    def __str__(self) -> str:
        lines = []
        for _, name, value, low, high, _ in self.figures.itertuples(index=False):
            text = f"{value:.0f}" if name in ("cases", "no_index", "over_20") else f"{value:.3f}"
            interval = "" if math.isnan(low) else f" ({low:.3f} to {high:.3f})"
            lines.append(f"{name}: {'undefined' if math.isnan(value) else text}{interval}")
        for (by, figure), own in self.groups.groupby(["by", "figure"], sort=False):
            if by:
                means = (f"{g.group} {g.mean:.3f} (SD {g.sd:.3f})" for g in own.itertuples())
                lines.append(f"{figure} by {by}: {', '.join(means)}; p {own['p'].iloc[0]:.2g}")
        return "\n".join(line.replace(" (SD nan)", "").removesuffix("; p nan") for line in lines)

    def save(self, out: str | PathLike[str]) -> Path:
        """Write the report, the tables and each case's map into a folder. Returns the report."""
        from .report import save_report  # matplotlib is slow to load

        return save_report(self, Path(out))

    def _repr_html_(self) -> str:
        from .report import summary_html

        return summary_html(self)


def _parts(cases: Sequence[Case], design: Design) -> Iterator[tuple[str, int, dict[str, Estimate]]]:
    if drawn := [(case.overlap.areas, case.mpp) for case in cases if case.overlap]:
        in_mm2 = all(mpp for _, mpp in drawn)
        areas = [np.multiply(own, mpp**2 if mpp and in_mm2 else 1) for own, mpp in drawn]
        yield "regions", len(drawn), pooled(areas, region_shares)
    if marked := [case for case in cases if case.matches]:
        names = [name for name in CLASSES if any(name in case.matches for case in marked)]
        tallies = [_tallies(case, names) for case in marked]
        yield "nuclei", len(marked), pooled(tallies, lambda *sums: _detection(names, sums))
    if manual := [
        (c.found_percent, c.manual_percent) for c in cases if c.manual_percent is not None
    ]:
        found, true = np.array(manual, float).T
        known = ~np.isnan(found)
        figures = {"cases": Estimate(int(known.sum())), "no_index": Estimate(int((~known).sum()))}
        if len(cases) == 1:
            figures |= {"index_percent": Estimate(found[0]), "manual_percent": Estimate(true[0])}
        yield (
            "index",
            int(known.sum()),
            figures | agreement(found[known], true[known], design.cutoffs),
        )


def _tallies(case: Case, names: Sequence[str]) -> list[int]:
    return [len(places) for name in names for places in case.matches.get(name, [()] * 3)]


def _detection(names: Sequence[str], tallies: Sequence[Any]) -> Figures:
    figures = {
        f"{figure}_{name}": value
        for place, name in enumerate(names)
        for figure, value in detection_shares(*tallies[3 * place : 3 * place + 3]).items()
    }
    if "negative" in names:
        figures["f1"] = (figures["f1_positive"] + figures["f1_negative"]) / 2
    return figures


def _row(case: Case) -> dict[str, Any]:
    row: dict[str, Any] = {"case": case.name}
    if case.manual_percent is not None:
        found = math.nan if case.found_percent is None else case.found_percent
        error = found - case.manual_percent
        row |= {"index_percent": found, "manual_percent": case.manual_percent}
        row |= {"difference": error, "absolute_error": abs(error)}
    if case.overlap:
        row |= case.region_figures | {"region": case.region}
        unit, factor = ("mm2", (case.mpp / 1000) ** 2) if case.mpp else ("px2", 1)
        areas = zip(PARTS, case.overlap.areas, strict=True)
        row |= {f"{part}_{unit}": area * factor for part, area in areas}
    row |= _detection(names := list(case.matches), _tallies(case, names))
    for name, matches in case.matches.items():
        row |= {f"{kind}_{name}": len(places) for kind, places in matches._asdict().items()}
    return row | {"flags": "; ".join(case.record.get("flags", ()))}
