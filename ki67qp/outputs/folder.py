"""The output folder: its tables, its index page, and a folder of files for each image."""

import itertools
import json
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from ..scoring.grades import NAMED
from .files import ALWAYS, OUTLINES, RECORD, STAGES
from .ledger import Ledger, check_writable, publish, staging_in, writing
from .pages import page
from .tables import Rows, read_rows, text_of, write_rows

SCORES, CORES, PATIENTS, INDEX = OWN = "scores.csv", "cores.csv", "patients.csv", "index.html"
COLUMNS = (
    *("image", "status", "positive", "negative", "index_percent", "hotspot_percent", "flags"),
    *("tumour_area_mm2", "mpp", "error", "folder", "path", "method", "index_by"),
    *("interval_low_percent", "interval_high_percent", *NAMED),
    *("heterogeneity_points", "pieces", "artefact_area_mm2"),
)
PATIENT_COLUMNS = (
    *("patient", "status", "cores", "missing_cores"),
    *("positive", "negative", "index_percent"),
)
_LOCK, _STAGING = ".ki67qp.lock", ".ki67qp-run-"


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
        return cls(name, folder_name(name), f"{project.resolve()}::{number}")


def folder_name(name: str) -> str:
    """Any text, without its suffix and without what some system forbids in a folder's name."""
    return re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", re.sub(r"\.\w{2,7}$", "", name))[:60]


def numbered(stem: str) -> Iterator[str]:
    """`<stem>`, `<stem>-2` and so on."""
    return itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))


class OutputFolder:
    """Keeps the results of earlier runs, and may be shared by runs at the same time."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path / _LOCK):
                yield

    @contextmanager
    def run(self) -> Iterator[Path]:
        """Give a hidden folder to write in, and afterwards bring the index page up to date.

        What a killed run has left is removed.
        """
        with ExitStack() as held:
            with self._locked():
                check_writable(self.path, [SCORES, INDEX])
                for left in self.path.glob(f"{_STAGING}*"):
                    with suppress(Timeout):
                        FileLock(left / _LOCK, timeout=0).acquire().lock.release()
                        shutil.rmtree(left, ignore_errors=True)
                staging = held.enter_context(staging_in(self.path, _STAGING))
                held.enter_context(FileLock(staging / _LOCK))
            try:
                yield staging
            finally:
                self._write_index()

    def check(self, image: Input, more: Sequence[str] = ()) -> None:
        """Raise now if the usual files of this image, and any `more`, could not be saved later."""
        with self._locked():
            check_writable(self.folder_for(image), [*ALWAYS, *more])

    def folder_for(self, image: Input) -> Path:
        """`<stem>`, or if another image has that, `<stem>-2` and so on."""
        names = numbered(image.stem.strip(". ") or "image")
        return next(
            folder
            for folder in (self.path / name for name in names if name.lower() not in OWN)
            if not folder.is_file() and Ledger.of(folder).image in (None, image.identity)
        )

    def save(self, image: Input, staged: Path) -> Path:
        """Move an image's files into its folder, which is returned, and write its row."""
        with self._locked():
            folder = self.folder_for(image)
            # The old files go first, so that two runs' files never stand side by side.
            publish(staged, folder, image.identity, drop=(*ALWAYS, OUTLINES, STAGES))
            self._put_row(image, _row_of(folder))
        return folder

    def mark_finished(self, image: Input, fingerprint: str) -> None:
        with self._locked(), staging_in(self.path, _STAGING) as staging:
            folder = self.folder_for(image)
            replace(Ledger.of(folder), finished=fingerprint).save(staging, folder)

    def is_finished(self, image: Input, fingerprint: str | None) -> bool:
        """Whether its files were made from the same, and are as they were written."""
        with self._locked():
            ledger = Ledger.of(folder := self.folder_for(image))
            same = fingerprint is not None and ledger.finished == fingerprint
            return same and all(ledger.owns(folder / name) for name in ledger.files)

    def restore_row(self, image: Input) -> dict[str, Any]:
        """Write the row of an image that has its files, if the table has another or none."""
        with self._locked():
            self._put_row(image, row := _row_of(self.folder_for(image)))
        return row

    def save_failure(self, image: Input, error: str) -> None:
        with self._locked():
            self._put_row(image, {"image": image.name, "status": "failed", "error": error})

    def rows(self, name: str = SCORES) -> Rows:
        path = self.path / name
        return read_rows(path, COLUMNS if name == SCORES else ()) if path.exists() else []

    def _put_row(self, image: Input, row: dict[str, Any]) -> None:
        check_writable(self.path, [SCORES])
        rows = {old["path"]: old for old in self.rows()}
        row = {name: text_of(row.get(name)) for name in COLUMNS} | {"path": text_of(image.identity)}
        if rows.get(row["path"]) != row:
            for old in rows.values():
                if old["folder"] == row["folder"]:  # deleted since, and now this image's
                    old["folder"] = ""
            self._write({SCORES: (COLUMNS, [*(rows | {row["path"]: row}).values()])})

    def put_cores(self, image: Input, cores: Rows, patients_of: Callable[[Rows], Rows]) -> None:
        """Replace an image's rows in the table of TMA cores, and make that of patients anew."""
        with self._locked():
            check_writable(self.path, [CORES])
            rows = [row for row in self.rows(CORES) if row["path"] != text_of(image.identity)]
            rows += [{"image": image.name} | core | {"path": image.identity} for core in cores]
            patients = patients_of(rows)
            self._write({CORES: (list(rows[0]), rows), PATIENTS: (PATIENT_COLUMNS, patients)})

    def _write(self, tables: dict[str, tuple[Sequence[str], Rows]]) -> None:
        with staging_in(self.path, _STAGING) as staging:
            for name, (columns, rows) in tables.items():
                write_rows(staging / name, columns, rows)
            publish(staging, self.path)

    def _write_index(self) -> None:
        with self._locked(), staging_in(self.path, _STAGING) as staging:
            if rows := self.rows():
                for row in rows:
                    row["doubt"] = row["status"] != "ok" or bool(row["flags"])
                rows.sort(key=lambda r: (not r["error"], not r["doubt"], not r["spans_cutoff"]))
                (staging / INDEX).write_text(page("cohort.html", rows=rows), encoding="utf-8")
                publish(staging, self.path)


def _row_of(folder: Path) -> dict[str, Any]:
    record = json.loads((folder / RECORD).read_bytes())
    flags, mpp = "; ".join(record["flags"]), round(record["mpp"], 6)
    return record | {"flags": flags, "mpp": mpp, "folder": folder.name}
