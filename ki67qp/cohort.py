"""Score many images into one output folder."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from .annotations import RoiLike, read_roi
from .api import score
from .errors import Ki67Error
from .methods.choice import prepare_method
from .outputs.folder import OutputFolder, identity
from .slides import find_slides

_OF_THE_METHOD = inspect.signature(prepare_method).parameters


@dataclass(frozen=True)
class Outcome:
    """What became of one input. `folder` is None if it failed; `message` is one line."""

    image: Path
    folder: Path | None
    index_percent: float | None
    message: str


def score_many(
    paths: str | PathLike[str] | Iterable[str | PathLike[str]],
    out: str | PathLike[str],
    *,
    roi: RoiLike | None = None,
    outlines: bool = False,
    on_outcome: Callable[[Outcome], None] = lambda _: None,
    **options: Any,
) -> list[Outcome]:
    """Score images, or folders of them, and write the results under `out`.

    An image that cannot be scored gets a `failed` row, and the others go on.

    Parameters
    ----------
    paths : path or paths
    out : path
    roi : shapely geometry or path of a GeoJSON file, optional
        The same region for every image.
    outlines : bool
        Also write each nucleus's outline.
    on_outcome : callable, optional
        Called as each image is done.
    **options
        As for `score`.

    Raises
    ------
    Ki67Error
        If the region, the model or the output folder cannot be used at all.
    """
    region = None if roi is None else read_roi(roi)
    prepare_method(**{name: options[name] for name in _OF_THE_METHOD if name in options})
    output = OutputFolder(Path(out), outlines, stages=options.get("method", "default") != "default")
    outcomes: dict[str, Outcome] = {}

    def done(outcome: Outcome) -> None:
        outcomes[identity(outcome.image)] = outcome
        on_outcome(outcome)

    def failed(image: Path, error: Ki67Error) -> None:
        done(Outcome(image, None, None, str(error)))
        output.save_failure(image, error)

    for path in map(Path, [paths] if isinstance(paths, str | PathLike) else paths):
        try:
            images = find_slides(path)
        except Ki67Error as error:
            failed(path, error)
            continue
        for image in (image for image in images if identity(image) not in outcomes):
            try:
                output.check(image)
                result = score(image, roi=region, **options)
                done(Outcome(image, output.save(image, result), result.index_percent, str(result)))
            except Ki67Error as error:
                failed(image, error)
    return list(outcomes.values())
