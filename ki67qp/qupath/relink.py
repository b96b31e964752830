"""Point a project to slides that have moved."""

from collections import defaultdict
from copy import deepcopy
from os import PathLike
from pathlib import Path

from ..errors import Ki67Error, OnlyQuPathReads, SlideError
from ..slides import Served, check_opens
from ..slides.served import path_of
from .project import Project, write_json


def relink(
    project: str | PathLike[str], folder: str | PathLike[str], *, dry_run: bool = False
) -> dict[str, Path | Ki67Error]:
    """Look in `folder` and below for each missing image of a project, by its file's name.

    Returns the new file, or why there is none, by the address that is missing. A file is not taken
    if there are two of that name, or if it has another size than the project records.
    """
    opened, files = Project(Path(project)), defaultdict(list)
    for path in Path(folder).resolve().rglob("*"):
        files[path.name].append(path)
    found: dict[str, Path | Ki67Error] = {}
    moved = []
    for image in opened.images():
        *_, source = image.served.nested()
        if (old := path_of(str(source.get("uri")))) is None or old.exists():
            continue
        try:
            found[str(old)] = new = _match(image.served, old, files[old.name])
        except Ki67Error as error:
            found[str(old)] = error
        else:
            source["uri"] = address_of(new)
            moved.append(image)
    if moved and not dry_run:
        with opened.locked():
            # QuPath keeps a copy of each builder beside the image's data.
            copies = {
                image.data_path.with_name("server.json"): image.served.builder for image in moved
            }
            for path in copies:
                opened.watch(path)
            with opened.replacing(*copies, opened.path) as staged:
                for content, path in zip([*copies.values(), opened.content], staged, strict=True):
                    write_json(content, path)
    return found


def address_of(path: Path) -> str:
    """As Java writes it, with one slash before a local path."""
    return path.as_uri().replace("file:///", "file:/", 1)


def _match(served: Served, old: Path, candidates: list[Path]) -> Path:
    if len(candidates) != 1:
        cause = f"the folder holds {len(candidates) or 'no'} files named {old.name}"
        raise SlideError(served.name, cause, "Give a folder with exactly one")
    trial = deepcopy(served)
    *_, source = trial.nested()
    source["uri"] = address_of(candidates[0])
    try:
        check_opens(trial)
    except OnlyQuPathReads as error:
        raise SlideError(
            served.name, error.args[1], "Check the file, and relink it in QuPath"
        ) from error
    return candidates[0]
