"""The output folder: `scores.csv`, and a folder of files for each image."""

import csv
import itertools
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from ..results import Result
from .geojson import circle_features, nucleus_features, region_features, write_features
from .ledger import Ledger, check_writable, publish, staging_in, writing
from .overlay import draw_overlay
from .report import report_html
from .stages import draw_stages
from .stored import STORED

SCORES, CORES, PATIENTS = TABLES = "scores.csv", "cores.csv", "patients.csv"
COLUMNS = (
    *("image", "status", "positive", "negative", "index_percent", "hotspot_percent", "flags"),
    *("tumour_area_mm2", "mpp", "error", "folder", "path", "method", "index_by"),
)
PATIENT_COLUMNS = (
    "patient",
    "status",
    "cores",
    "missing_cores",
    "positive",
    "negative",
    "index_percent",
)
IMAGE_FILES = ("result.json", "nuclei.csv", "annotations.geojson", "overlay.png", "report.html")
OUTLINES, STAGES = "nuclei.geojson", "stages.png"

Rows = list[dict[str, Any]]


class Input(NamedTuple):
    """An image's name, the name for its folder, and what tells it from every other image."""

    name: str
    stem: str
    identity: str

    @classmethod
    def of_file(cls, image: Path) -> "Input":
        """One identity however its folder is reached. A link to a file keeps its own name."""
        return cls(image.name, image.stem, str(image.parent.resolve() / image.name))

    @classmethod
    def of_entry(cls, name: str, project: Path, number: object) -> "Input":
        """An entry's name is any text, so what no system allows in a folder's name is replaced."""
        stem = re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", re.sub(r"\.\w{2,7}$", "", name))[:60]
        return cls(name, stem, f"{project.resolve()}::{number}")


class OutputFolder:
    """Keeps the results of earlier runs, and may be shared by runs at the same time."""

    def __init__(self, path: Path, outlines: bool, stages: bool) -> None:
        self.path, self.outlines = path, outlines
        self.files = IMAGE_FILES + (OUTLINES,) * outlines + (STAGES,) * stages
        with self._locked():
            check_writable(path, [SCORES])

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path / ".ki67qp.lock"):
                yield

    def check(self, image: Input) -> None:
        """Raise now if the results of this image could not be saved later."""
        with self._locked():
            check_writable(self.folder_for(image), self.files)

    def folder_for(self, image: Input) -> Path:
        """`<stem>`, or if another image has that, `<stem>-2` and so on."""
        stem = image.stem.strip(". ") or "image"
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        return next(
            folder
            for folder in (self.path / name for name in names if name.lower() not in TABLES)
            if not folder.is_file() and Ledger.of(folder).image in (None, image.identity)
        )

    def save(
        self, image: Input, result: Result, more: Mapping[str, Callable[[Path], None]] = {}
    ) -> Path:
        """Write an image's files, any `more` by their names, and its row. Returns their folder."""
        scores = _scores(result)
        with staging_in(self.path) as staging:
            overlay = draw_overlay(result)
            overlay.save(staging / "overlay.png", compress_level=1)
            stages = draw_stages(result) if result.stages else None
            if stages:
                stages.save(staging / STAGES, compress_level=1)
            page = report_html(result, overlay, stages)
            (staging / "report.html").write_text(page, encoding="utf-8", errors="replace")
            result.nuclei.to_csv(staging / "nuclei.csv", index=False)
            features = itertools.chain(region_features(result), circle_features(result))
            write_features(features, staging / "annotations.geojson")
            if self.outlines:
                write_features(nucleus_features(result), staging / OUTLINES)
            for name, write in more.items():
                write(staging / name)
            record = json.dumps(scores | dict(result.provenance), indent=2)
            (staging / "result.json").write_text(record + "\n", encoding="utf-8")
            with self._locked():
                folder = self.folder_for(image)
                # The old files go first, so that two runs' files never stand side by side.
                publish(
                    staging, folder, image.identity, drop=(*IMAGE_FILES, OUTLINES, STAGES, STORED)
                )
                self._put_row(
                    image, scores | {"flags": "; ".join(result.flags), "folder": folder.name}
                )
        return folder

    def save_failure(self, image: Input, error: Exception) -> None:
        with self._locked():
            self._put_row(image, {"image": image.name, "status": "failed", "error": str(error)})

    def _put_row(self, image: Input, row: dict[str, Any]) -> None:
        rows = {old["path"]: old for old in self._rows(SCORES)}
        row = {name: _as_cell(value) for name, value in (row | {"path": image.identity}).items()}
        for old in rows.values():
            if old["folder"] == row.get("folder"):  # deleted since, and now this image's
                old["folder"] = ""
        rows[row["path"]] = row
        self._write({SCORES: (COLUMNS, list(rows.values()))})

    def put_cores(self, image: Input, cores: Rows, patients_of: Callable[[Rows], Rows]) -> None:
        """Replace an image's rows in the table of TMA cores, and make that of patients anew."""
        with self._locked():
            rows = [row for row in self._rows(CORES) if row["path"] != _as_cell(image.identity)]
            for core in cores:
                row = {"image": image.name} | core | {"path": image.identity}
                rows.append({name: _as_cell(value) for name, value in row.items()})
            patients = patients_of(rows)
            self._write({CORES: (list(rows[0]), rows), PATIENTS: (PATIENT_COLUMNS, patients)})

    def _rows(self, name: str) -> Rows:
        check_writable(self.path, [name])
        if not (self.path / name).exists():
            return []
        with (self.path / name).open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    def _write(self, tables: dict[str, tuple[Sequence[str], Rows]]) -> None:
        with staging_in(self.path) as staging:
            for name, (columns, rows) in tables.items():
                with (staging / name).open("w", encoding="utf-8", newline="") as file:
                    writer = csv.DictWriter(file, columns)
                    writer.writeheader()
                    writer.writerows(rows)
            publish(staging, self.path)


def _scores(result: Result) -> dict[str, Any]:
    index = result.index_percent
    return {
        "image": result.image,
        "status": result.status,
        "positive": result.positive,
        "negative": result.negative,
        "index_percent": None if index is None else round(index, 4),
        "flags": result.flags,
        "tumour_area_mm2": round(result.tumour_area_mm2, 6),
        "mpp": round(result.mpp, 6),
        "method": result.provenance["method"],
        "index_by": result.index_by,
    }


def _as_cell(value: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    if not isinstance(value, str):
        return value
    text = value.encode(errors="backslashreplace").decode()  # a file name need not be Unicode
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
