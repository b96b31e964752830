"""The output folder: `scores.csv`, and a folder of files for each image."""

import csv
import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..results import Result
from .geojson import circle_features, nucleus_features, region_features, write_features
from .ledger import Ledger, check_writable, publish, staging_in, writing
from .overlay import draw_overlay
from .report import report_html
from .stages import draw_stages

SCORES = "scores.csv"
COLUMNS = (
    *("image", "status", "positive", "negative", "index_percent", "hotspot_percent", "flags"),
    *("tumour_area_mm2", "mpp", "error", "folder", "path", "method", "index_by"),
)
IMAGE_FILES = ("result.json", "nuclei.csv", "annotations.geojson", "overlay.png", "report.html")
OUTLINES, STAGES = "nuclei.geojson", "stages.png"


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

    def check(self, image: Path) -> None:
        """Raise now if the results of this image could not be saved later."""
        with self._locked():
            check_writable(self._folder_for(image), self.files)

    def _folder_for(self, image: Path) -> Path:
        """`<stem>`, or if another image has that, `<stem>-2` and so on."""
        stem = image.stem.strip(". ") or "image"
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        return next(
            folder
            for folder in (self.path / name for name in names if name.lower() != SCORES)
            if not folder.is_file() and Ledger.of(folder).image in (None, identity(image))
        )

    def save(self, image: Path, result: Result) -> Path:
        """Write an image's files and its row. Returns their folder."""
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
            record = json.dumps(scores | dict(result.provenance), indent=2)
            (staging / "result.json").write_text(record + "\n", encoding="utf-8")
            with self._locked():
                folder = self._folder_for(image)
                # The old files go first, so that two runs' files never stand side by side.
                publish(staging, folder, identity(image), drop=(*IMAGE_FILES, OUTLINES, STAGES))
                self._put_row(
                    image, scores | {"flags": "; ".join(result.flags), "folder": folder.name}
                )
        return folder

    def save_failure(self, image: Path, error: Exception) -> None:
        with self._locked():
            self._put_row(image, {"image": image.name, "status": "failed", "error": str(error)})

    def _put_row(self, image: Path, row: dict[str, Any]) -> None:
        rows = {}
        check_writable(self.path, [SCORES])
        if (self.path / SCORES).exists():
            with (self.path / SCORES).open(encoding="utf-8", newline="") as file:
                rows = {old["path"]: old for old in csv.DictReader(file)}
        row = {name: _as_cell(value) for name, value in (row | {"path": identity(image)}).items()}
        for old in rows.values():
            if old["folder"] == row.get("folder"):  # deleted since, and now this image's
                old["folder"] = ""
        rows[row["path"]] = row
        with staging_in(self.path) as staging:
            with (staging / SCORES).open("w", encoding="utf-8", newline="") as file:
                writer = csv.DictWriter(file, COLUMNS)
                writer.writeheader()
                writer.writerows(rows.values())
            publish(staging, self.path)


def identity(image: Path) -> str:
    """One name for an image however its folder is reached. A link to a file keeps its own name."""
    return str(image.parent.resolve() / image.name)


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
