"""An image's `data.qpdata`, read and written by QuPath's own code.

QuPath's project classes are not used for this. They take a damaged file for an empty one, and
rewrite a file in place.
"""

import json
import mmap
import os
import re
from pathlib import Path
from typing import Any

from ..errors import ProjectError
from .java import java

# How Java serialises the string that ends a whole file, and the name of a class of objects.
_END = b"t\x00\x03EOF"
_AN_OBJECT = re.compile(rb"r\x00.qupath\.lib\.objects\.(Path(?!Root)\w+|TMACore)Object")
_RESTORE = "Restore it from a backup, or from data.qpdata.bkp if that is beside it"


def check_whole(path: Path) -> bool:
    """Raise for a file that is cut short. Returns False if QuPath has never saved the image."""
    if not path.exists():
        if path.with_suffix(".qpdata.bkp").exists():
            raise ProjectError(path, "QuPath was stopped while it saved this file", _RESTORE)
        return False
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(_END)))
        if file.read() != _END:
            raise ProjectError(path, "the file is cut short", _RESTORE)
    return True


def check_nothing_skipped(path: Path) -> None:
    """For a file that QuPath read as empty, as it does if it cannot make sense of the objects."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if _AN_OBJECT.search(content):
            raise ProjectError(path, "QuPath cannot read the objects in it", _RESTORE)


def read_data(path: Path, builder: dict[str, Any]) -> Any:
    """The `ImageData` in `path`, or a new one for an image that QuPath has never saved."""
    j = java()
    lazy = j.version >= (0, 6)  # it need not open the image to read its objects
    try:
        server = j.GsonTools.getInstance().fromJson(json.dumps(builder), j.ServerBuilder.class_)
        if not check_whole(path):
            h_dab = j.ImageData.ImageType.BRIGHTFIELD_H_DAB
            return j.ImageData(server if lazy else server.build(), j.PathObjectHierarchy(), h_dab)
        with j.FileInputStream(str(path)) as stream:
            given = (server,) if lazy else (None, server.build(), j.BufferedImage.class_)
            data = j.PathIO.readImageData(stream, *given)
    except (j.Throwable, OSError) as error:
        raise ProjectError(path, f"QuPath cannot read it ({error})", _RESTORE) from error
    if data.getHierarchy().isEmpty():
        check_nothing_skipped(path)
    return data


def read_hierarchy(path: Path) -> Any:
    """Only the objects, which needs no image. None for an image that QuPath has never saved."""
    j = java()
    try:
        if not check_whole(path):
            return None
        with j.FileInputStream(str(path)) as stream:
            hierarchy = j.PathIO.readHierarchy(stream)
    except (j.Throwable, OSError) as error:
        raise ProjectError(path, f"QuPath cannot read it ({error})", _RESTORE) from error
    if hierarchy is None or hierarchy.isEmpty():
        check_nothing_skipped(path)
    return hierarchy


def write_data(data: Any, path: Path) -> None:
    """Write a new file, through to the disk."""
    j = java()
    try:
        with j.FileOutputStream(str(path)) as stream:
            j.PathIO.writeImageData(stream, data)
    except j.Throwable as error:
        remedy = "Check the free disk space and memory; the project is unchanged"
        raise ProjectError(path, f"QuPath cannot write the objects ({error})", remedy) from error
    with path.open("rb+") as file:
        os.fsync(file.fileno())
