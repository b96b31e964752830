"""The annotations of one image of a project. Nothing is written, and no slide is opened."""

from pathlib import Path, PurePath

from ..annotations import Annotations, Frame
from ..annotations.collection import NeedsImage
from ..errors import ProjectError, RegionError
from .project import Project, ProjectImage


def read_project(path: Path, image: Frame | str | None) -> Annotations:
    """`image` names the entry. Without it, only one may have annotations."""
    project = Project(path)
    entries = project.images() if image is None else [_entry(project, image)]
    project.check_version()
    found = [(entry, entry.annotations()) for entry in entries]
    if len(found := [pair for pair in found if pair[1]] or found[:1]) > 1:
        names = ", ".join(entry.input.name for entry, _ in found[:5])
        cause = f"{len(found)} of its images have annotations, among them {names}"
        raise NeedsImage(path, cause, "Name one with --image")
    return found[0][1] if found else Annotations(str(path))


def _entry(project: Project, image: Frame | str) -> ProjectImage:
    """By its name; or else by its number, its file's name, or its name without the suffix."""
    name, entries = image if isinstance(image, str) else image.name, project.images()
    found = (
        [one for one in entries if one.input.name == name]
        or [one for one in entries if str(one.entry["entryID"]) == name]
        or [one for one in entries if (file := one.served.file) and file.name == name]
        or [one for one in entries if PurePath(one.input.name).stem == name]
    )
    if len(found) != 1:
        cause = f"it has {len(found) or 'no'} image{'s' * bool(found)} {name}"
        raise ProjectError(
            project.path, cause, "Give a name as QuPath shows it, or an entry number"
        )
    if isinstance(image, Frame) and image.path and "builder" in found[0].served.builder:
        cause = f"its image {name} is cropped, turned or otherwise not the file's pixels"
        raise RegionError(project.path, cause, "Score the project, in place of the slide's file")
    return found[0]
