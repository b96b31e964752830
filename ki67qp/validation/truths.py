"""The pathologist's side: annotations, each with the name of its image."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import shapely

from ..annotations import Annotation, Annotations, Frame
from ..annotations.classes import tumour_in
from ..counts import TUMOUR
from ..errors import RegionError
from ..qupath.objects import MEASURED, QuPathImage
from ..qupath.opening import is_of_qupath, qupath_images
from ..reading import Reading, annotation_files

Drawn: TypeAlias = Annotations | shapely.Geometry | str | PathLike[str]


class Truth(NamedTuple):
    """`name` is None for one that is given alone, and so needs no pairing."""

    name: str | None
    read: Callable[[Frame | None], Annotations]
    identity: str | None = None
    image: QuPathImage | None = None

    @property
    def facts(self) -> dict[str, str]:
        """A project's own metadata about the image."""
        stated = self.image.metadata if self.image else {}
        return {key: str(value) for key, value in stated.items() if not key.startswith(MEASURED)}


def truths(drawn: Drawn, reading: Reading, read_only: bool, resources: ExitStack) -> list[Truth]:
    if isinstance(drawn, shapely.Geometry):
        drawn = Annotations("the shape", (Annotation(drawn, TUMOUR),) * (not drawn.is_empty))
    if isinstance(drawn, Annotations):
        return [Truth(None, lambda _, given=drawn: reading.applied(given))]  # type: ignore[misc]
    if is_of_qupath(path := Path(drawn)):
        return [
            Truth(i.input.name, partial(_of_qupath, i, reading), i.input.identity, i)
            for i in qupath_images(path, (), read_only, resources)
        ]
    if not path.is_dir():
        return [Truth(None, partial(reading.read, path), str(path.resolve()))]
    return [
        Truth(file.name, partial(reading.read, file), str(file.resolve()))
        for file in annotation_files(path)
    ]


def _of_qupath(image: QuPathImage, reading: Reading, _: Frame | None) -> Annotations:
    return reading.applied(image.annotations())


def read_all(parts: Sequence[Truth], frame: Frame | None) -> Annotations:
    """What a person has drawn on one image. Its regions and its marks may be in two files."""
    read = [part.read(frame).drawn() for part in parts]
    for one in read:
        if frame:
            one.check_fits(frame)
    if len(read) == 1:
        return read[0]
    source = " and ".join(one.source for one in read)
    marks = sum(len(one.points()) > 0 for one in read)
    if max(marks, sum(not tumour_in(one, one.source).is_empty for one in read)) > 1:
        raise RegionError(source, "they annotate the same image", "Keep one in the folder")
    joined = ("shapes", "left_out", "notes")
    sums: dict[str, Any] = {name: sum((getattr(one, name) for one in read), ()) for name in joined}
    return replace(read[0], source=source, unused_keys=(), **sums)
