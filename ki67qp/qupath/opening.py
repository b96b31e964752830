"""The images behind a path: those of a project, or the one that a script has sent."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from ..errors import ProjectError
from .exchange import SUFFIX, ScriptImage
from .objects import QuPathImage
from .project import Project


def is_of_qupath(path: Path) -> bool:
    return path.suffix.lower() in (".qpproj", SUFFIX)


def default_out(project: Path) -> Path:
    if not project.is_file():
        raise ProjectError(project, "there is no such file", "Check the path of the project")
    return project.parent / "ki67qp"


def qupath_images(
    path: Path, names: Sequence[str], read_only: bool, resources: ExitStack
) -> Sequence[QuPathImage]:
    """A project that is to be written stays locked until `resources` is closed."""
    if path.suffix == SUFFIX:
        return [ScriptImage(path)]
    project = Project(path)
    images = project.images(names)
    project.check_version()
    if not read_only:
        resources.enter_context(project.locked())
    return images
