"""A QuPath project's files. Each is replaced in one step, if nobody else has changed it."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from ..annotations import Annotations
from ..errors import ProjectError
from ..outputs.folder import Input
from ..outputs.geojson import COLOURS
from ..outputs.ledger import sha256_of, writing
from ..slides import Served
from .data_file import read_data, read_hierarchy, write_data
from .hierarchy import Hierarchy, annotations_in
from .java import java
from .objects import MEASURED, Changes, QuPathImage, Snapshot

MOST_BYTES = 256 * 2**20
STAGING = ".ki67qp-staging"
# The oldest QuPath that writes the files of each release without loss.
_WRITTEN_BY = {(0, 7): (0, 6)}
_CLOSE = "Close the project in QuPath and run again, or use ki67qp's scripts inside QuPath"


class _Entry(BaseModel):
    entryID: int
    imageName: str
    serverBuilder: dict[str, Any]
    metadata: dict[str, Any] = {}


class _Shape(BaseModel):
    version: str | None = None
    images: list[_Entry]


class Project:
    """Opening one reads `project.qpproj`, and changes nothing."""

    def __init__(self, path: Path) -> None:
        self.path, remedy = path, "Give a project.qpproj that QuPath opens"
        try:
            if path.stat().st_size > MOST_BYTES:
                raise ValueError(f"it is over {MOST_BYTES // 2**20} MB")
            self._known = {path: sha256_of(path)}
            self.content = json.loads(path.read_bytes())
            _Shape.model_validate(self.content)
        except OSError as error:
            raise ProjectError(path, error.strerror, remedy) from error
        except (ValueError, RecursionError) as error:
            cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
            raise ProjectError(path, f"not a QuPath project ({cause})", remedy) from error

    def images(self, names: Iterable[str] = ()) -> list["ProjectImage"]:
        """The images of these names or entry numbers, or all."""
        images, wanted = [ProjectImage(self, entry) for entry in self.content["images"]], set(names)
        known = [{image.input.name, str(image.entry["entryID"])} for image in images]
        if unknown := wanted.difference(*known):
            remedy = "Give names as QuPath shows them, or entry numbers"
            raise ProjectError(self.path, f"it has no image {', '.join(sorted(unknown))}", remedy)
        return [
            image for image, own in zip(images, known, strict=True) if own & wanted or not wanted
        ]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs of ki67qp out. QuPath itself takes no lock."""
        lock = FileLock(self.path.with_name(".ki67qp.lock"), timeout=0)
        with writing(self.path.parent):
            try:
                lock.acquire()
            except Timeout:
                cause = "another run of ki67qp is writing it"
                raise ProjectError(self.path, cause, "Wait until that has finished") from None
        try:
            yield
        finally:
            lock.release()

    def check_version(self) -> None:
        stated = tuple(
            int(n) for n in (self.content.get("version") or "").split(".")[:2] if n.isdigit()
        )
        if _WRITTEN_BY.get(stated, stated) > java().version:  # type: ignore[arg-type]
            cause = f"it is from QuPath {self.content['version']}, and paquo has found an older one"
            raise ProjectError(self.path, cause, "Set PAQUO_QUPATH_DIR to the newer QuPath")

    def watch(self, path: Path) -> None:
        """Note a file's content, before it is read."""
        with writing(path):
            self._known[path] = sha256_of(path) if path.exists() else ""

    def check_unchanged(self, paths: Iterable[Path] = ()) -> None:
        for path in {self.path, *paths}:
            if (sha256_of(path) if path.exists() else "") != self._known[path]:
                raise ProjectError(
                    path, "it was changed during the run, and is left as it is", _CLOSE
                )

    @contextmanager
    def replacing(self, *paths: Path) -> Iterator[list[Path]]:
        """Give a file to write for each of these watched ones, then put them in place in turn."""
        staging = self.path.with_name(STAGING)  # the lock makes it ours, also after a kill
        with writing(self.path.parent):
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            try:
                yield (staged := [staging / str(number) for number in range(len(paths))])
                hashes = list(map(sha256_of, staged))
                for new, path in zip(staged, paths, strict=True):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    if path.exists():
                        shutil.copymode(path, new)
                self.check_unchanged(paths)
                for new, path in zip(staged, paths, strict=True):
                    new.replace(path)
                self._known |= zip(paths, hashes, strict=True)
            finally:
                shutil.rmtree(staging, ignore_errors=True)

    def add_classes(self, names: set[str]) -> None:
        """Add ki67qp's classes to the project's list. Without a list, QuPath shows its own."""
        self.watch(path := self.path.parent / "classifiers/classes.json")
        try:
            listed = json.loads(path.read_bytes())
            known = {one["name"] for one in listed["pathClasses"]}
        except (OSError, ValueError, LookupError, TypeError):
            return
        if known and (missing := sorted(names - known)):
            for name in missing:
                argb = int.from_bytes(bytes([255, *COLOURS[name]]), signed=True)
                listed["pathClasses"].append({"name": name, "color": argb})
            with self.replacing(path) as [new]:
                write_json(listed, new)


def write_json(content: object, path: Path) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        json.dump(content, file, ensure_ascii=False, indent=2)
        file.flush()
        os.fsync(file.fileno())


class ProjectImage(QuPathImage):
    def __init__(self, project: Project, entry: dict[str, Any]) -> None:
        self.project, self.entry = project, entry
        self.input = Input.of_entry(entry["imageName"], project.path, entry["entryID"])
        self.served = Served(entry["imageName"], entry["serverBuilder"])
        self.data_path = project.path.parent / "data" / str(entry["entryID"]) / "data.qpdata"

    def read(self) -> Snapshot:
        self.project.check_unchanged()
        self.project.watch(self.data_path)
        self._data = read_data(self.data_path, self.served.builder)
        self._hierarchy = Hierarchy(self._data.getHierarchy())
        return self._hierarchy.snapshot()

    def annotations(self) -> Annotations:
        """With the TMA cores, and without needing the slide."""
        stated, hierarchy = self.served.builder.get("metadata", {}), read_hierarchy(self.data_path)
        shapes, left_out = ((), ()) if hierarchy is None else annotations_in(hierarchy)
        size = (stated["width"], stated["height"]) if {"width", "height"} <= set(stated) else None
        return Annotations(
            f"{self.project.path} ({self.input.name})", shapes, left_out, size_px=size
        )

    @property
    def metadata(self) -> dict[str, Any]:
        return self.entry.get("metadata", {})

    def signature(self) -> str | None:
        own = sorted(pair for pair in self.metadata.items() if pair[0].startswith(MEASURED))
        with writing(self.data_path):
            return f"{sha256_of(self.data_path)} {own}" if self.data_path.exists() else ""

    def write(self, changes: Changes) -> None:
        classes = self._hierarchy.apply(changes)
        before = self.metadata
        kept = {
            k: v for k, v in before.items() if changes.keep is None or not k.startswith(MEASURED)
        }
        entry = self.entry | {"metadata": kept | changes.metadata}
        images = [entry if one is self.entry else one for one in self.project.content["images"]]
        with self.project.replacing(self.data_path, self.project.path) as (data, project):
            write_data(self._data, data)
            write_json(self.project.content | {"images": images}, project)
        self.entry |= entry
        self.project.add_classes(classes)
