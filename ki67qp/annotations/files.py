"""Get a file's bytes, within limits."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
import shapely

from ..errors import RegionError

MOST_BYTES = 256 * 2**20
MOST_DEPTH = 64
# A packed file may grow by this factor, and always to this size. QuPath's grow about fivefold.
MOST_GROWTH, ALWAYS_BYTES = 100, 4 * 2**20
ZIP = b"PK\x03\x04"
_LESS = "Export the annotations alone, without detections"


@contextmanager
def parsing(path: Path, kind: str, remedy: str = "Export it again") -> Iterator[None]:
    """Turn what malformed content raises into a `RegionError`."""
    try:
        with np.errstate(all="ignore"):  # NaN coordinates get their own message
            yield
    except RecursionError:
        raise RegionError(path, f"it is nested over {MOST_DEPTH} deep", remedy) from None
    except KeyError as error:
        raise RegionError(path, f"not valid {kind} ({error} is missing)", remedy) from error
    except (
        *(ValueError, TypeError, LookupError, AttributeError, OverflowError, SyntaxError),
        *(OSError, EOFError, RuntimeError, BadZipFile, zlib.error, shapely.errors.ShapelyError),
    ) as error:
        raise RegionError(path, f"not valid {kind} ({error})", remedy) from error


def content_of(path: Path) -> bytes:
    """The file, or the one that it holds as gzip or zip. A workbook stays packed."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise RegionError(path, f"the file is over {MOST_BYTES // 2**20} MB", _LESS)
        with path.open("rb") as file:
            content = file.read(MOST_BYTES)
    except OSError as error:
        raise RegionError(path, error.strerror, "Check the path and its permissions") from error
    limit = min(MOST_BYTES, max(ALWAYS_BYTES, MOST_GROWTH * len(content)))

    def check(size: int) -> None:
        if size > limit:
            cause = f"it unpacks to over {limit // 2**20} MB, the limit for a file of its size"
            raise RegionError(path, cause, "If you trust it, unpack it yourself")

    with parsing(path, "as a packed file", "Copy it again from its source"):
        if content.startswith(b"\x1f\x8b"):
            check(len(content := gzip.GzipFile(fileobj=BytesIO(content)).read(limit + 1)))
        elif content.startswith(ZIP):
            archive = ZipFile(BytesIO(content))
            check(sum(member.file_size for member in archive.infolist()))
            if any(member.compress_type not in (0, 8) for member in archive.infolist()):
                raise ValueError("its compression is not deflate")  # others unpack without bound
            if "xl/workbook.xml" in archive.namelist():
                return content
            names = [n for n in archive.namelist() if not (n.endswith("/") or "__MACOSX/" in n)]
            if len(names) != 1:
                remedy = "Give one file of annotations, or an xlsx workbook"
                raise RegionError(path, f"the archive holds {len(names)} files", remedy)
            with archive.open(names[0]) as member:
                content = member.read(limit)
        if content.startswith(ZIP):
            raise RegionError(path, "it is packed twice", "Unpack it first")
    return content
