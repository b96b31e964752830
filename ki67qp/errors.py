"""The errors that a user can act on. Each message is one line: file, cause, remedy."""

import logging


class Ki67Error(Exception):
    """The base of every error that ki67qp raises for bad input."""

    def __init__(self, source: object, cause: object, remedy: str) -> None:
        super().__init__(str(source), str(cause), remedy)

    def __str__(self) -> str:
        return " ".join("{}: {}. {}.".format(*self.args).splitlines())


class SlideError(Ki67Error):
    """An image cannot be read or scored."""


class RegionError(Ki67Error):
    """A region cannot be read, or does not fit the image."""


class ModelError(Ki67Error):
    """A model does not keep the contract."""


class OutputError(Ki67Error):
    """Results cannot be written, or would overwrite someone else's file."""


_EXPORT = "If QuPath opens it, score it there with ki67qp's scripts, which export the pixels"


class OnlyQuPathReads(SlideError):
    """ki67qp cannot get the pixels that QuPath shows for an image."""

    def __init__(self, source: object, cause: object, remedy: str = _EXPORT) -> None:
        super().__init__(source, cause, remedy)


class ProjectError(Ki67Error):
    """A QuPath project cannot be read, or cannot be written safely."""


def quiet_libraries() -> None:
    """What these log about a damaged file is in ki67qp's own one-line error."""
    for library in ("tifffile", "asyncio"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
