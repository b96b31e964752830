"""An image as QuPath serves it: from a file, perhaps cropped or turned, at QuPath's pixel size."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from ..errors import OnlyQuPathReads, SlideError
from ..geometry import Box
from .exported import ExportedReader
from .reader import Reader
from .transformed import Cropped, Turned

TURNS = {"ROTATE_NONE": 0, "ROTATE_90": 1, "ROTATE_180": 2, "ROTATE_270": 3}
READERS = (
    "OpenslideServerBuilder",
    "BioFormatsServerBuilder",
    "ImageJServerBuilder",
    "ImageIoImageServerBuilder",
)
MOST_NESTING = 16
_MICRONS = ("µm", "\N{GREEK SMALL LETTER MU}m", "um")


@dataclass(frozen=True)
class Served:
    """`builder` is a QuPath project's `serverBuilder`, or one of the type `exported`."""

    name: str
    builder: dict[str, Any]

    def nested(self) -> Iterator[dict[str, Any]]:
        """The builders, from the outermost in."""
        builder = self.builder
        for _ in range(MOST_NESTING):
            yield builder
            if not isinstance(builder := builder.get("builder"), dict):  # type: ignore[assignment]
                return
        raise OnlyQuPathReads(self.name, f"its servers are nested over {MOST_NESTING} deep")

    @property
    def file(self) -> Path | None:
        """That which its pixels come from, however they are cropped or turned."""
        *_, source = self.nested()
        return path_of(str(source.get("uri", "")))

    @property
    def mpp(self) -> tuple[float, float] | None:
        """A size in the unit `px` is none."""
        for builder in self.nested():
            sizes = builder.get("metadata", {}).get("pixelCalibration", {})
            width, height = (sizes.get(side, {}) for side in ("pixelWidth", "pixelHeight"))
            if width.get("unit") in _MICRONS and height.get("unit") in _MICRONS:
                return width["value"], height["value"]
        return None

    def open(self, open_file: Callable[[Path, int, bool], Reader]) -> Reader:
        """`open_file` takes a path, a series, and whether to crop to the scanner's bounds."""
        *wrappers, source = self.nested()
        for builder in wrappers:
            self._check_type(builder, "cropped", "rotated")
        self._check_type(source, "uri", "exported")
        try:
            with ExitStack() as failure:
                reader = failure.enter_context(closing(self._source(source, open_file)))
                self._check_size(source, reader)
                for builder in reversed(wrappers):
                    reader = _wrapped(builder, reader)
                    self._check_size(builder, reader)
                reader.stated_mpp = self.mpp or reader.stated_mpp
                failure.pop_all()
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            cause = f"QuPath's description of it is damaged ({error!r})"
            raise SlideError(self.name, cause, "Add the image to the project again") from error
        return reader

    def _check_type(self, builder: dict[str, Any], *known: str) -> None:
        if (kind := builder.get("builderType")) not in known:
            raise OnlyQuPathReads(self.name, f"its server is of the type {kind}")

    def _source(
        self, builder: dict[str, Any], open_file: Callable[[Path, int, bool], Reader]
    ) -> Reader:
        if builder["builderType"] == "exported":
            size = builder["metadata"]["width"], builder["metadata"]["height"]
            return ExportedReader(Path(builder["folder"]), size, builder["downsample"])
        provider, arguments = builder.get("providerClassName", ""), list(builder.get("args", []))
        if not provider.endswith(READERS) or (path := path_of(builder["uri"])) is None:
            raise OnlyQuPathReads(self.name, f"it is read by {provider} from {builder['uri']}")
        if not path.exists():
            remedy = "Point the project to its folder with `ki67qp relink`"
            raise SlideError(self.name, f"the image has moved from {path}", remedy)
        series, crop = 0, "--no-crop" not in arguments
        if "--series" in arguments:
            series = int(arguments.pop(arguments.index("--series") + 1))
        if unknown := set(arguments) - {"--series", "--no-crop"}:
            raise OnlyQuPathReads(self.name, f"it is opened with {' '.join(sorted(unknown))}")
        if series and "metadata" not in builder:
            raise OnlyQuPathReads(self.name, "QuPath has not yet recorded the size of its series")
        try:
            return open_file(path, series, crop)
        except SlideError as error:
            raise OnlyQuPathReads(self.name, error.args[1]) from error

    def _check_size(self, builder: dict[str, Any], reader: Reader) -> None:
        """Other pixels than QuPath's would put every object in the wrong place."""
        if "metadata" in builder:
            known, found = (builder["metadata"][s] for s in ("width", "height")), reader.levels[0]
            if (size := tuple(known)) != found[:2]:
                cause = "QuPath knows it as {} x {} px, but the file gives {} x {}"
                raise OnlyQuPathReads(self.name, cause.format(*size, *found[:2]))


def _wrapped(builder: dict[str, Any], reader: Reader) -> Reader:
    if builder["builderType"] == "rotated":
        return Turned(reader, TURNS[builder["rotation"]])
    x, y, width, height = (builder["region"][key] for key in ("x", "y", "width", "height"))
    return Cropped(reader, Box(x, y, x + width, y + height))


def path_of(uri: str) -> Path | None:
    """The file of a `file:` address."""
    scheme, host, path, *_ = urlsplit(uri)
    return Path(url2pathname(f"//{host}{path}" if host else path)) if scheme == "file" else None
