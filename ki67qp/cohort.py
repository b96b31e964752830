"""Score many images, or those of QuPath projects, into one output folder."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from .annotations import RoiLike
from .api import score
from .errors import Ki67Error, OutputError
from .methods.choice import finest_mpp, prepare_method
from .methods.loop import TileLoop
from .outputs.folder import Input, OutputFolder
from .qupath.exchange import ScriptImage
from .qupath.objects import QuPathImage
from .qupath.opening import default_out, is_of_qupath, qupath_images
from .qupath.review import Choice
from .qupath.run import Done, rescore_image, score_image
from .reading import frame_of_slide, read_roi, roi_for_many
from .slides import find_slides, open_slide

Paths = str | PathLike[str] | Iterable[str | PathLike[str]]
# An image, and how to score it.
Job = tuple[Input, Callable[[], Done]]

_OF_THE_METHOD = inspect.signature(prepare_method).parameters
_OF_THE_LOOP = [field.name for field in fields(TileLoop)]
_OF_PROJECTS = [field.name for field in fields(Choice)]


@dataclass(frozen=True)
class Outcome:
    """What became of one input. `message` is one line; `folder` is None if nothing was written.

    For an image of a project, `image` is the project's path followed by the image's name.
    """

    image: Path
    folder: Path | None
    index_percent: float | None
    message: str
    failed: bool = False


def score_many(
    paths: Paths,
    out: str | PathLike[str] | None = None,
    *,
    roi: RoiLike | None = None,
    outlines: bool = False,
    images: Iterable[str] = (),
    dry_run: bool = False,
    on_outcome: Callable[[Outcome], None] = lambda _: None,
    **options: Any,
) -> list[Outcome]:
    """Score images, folders of them or QuPath projects, and write the results under `out`.

    An image that cannot be scored gets a `failed` row, and the others go on. A project also gets
    the results as objects, measurements and metadata.

    Parameters
    ----------
    paths : path or paths
    out : path
        For one project, by default the folder `ki67qp` in it.
    roi : shapely geometry, Annotations, or path of annotations in any format, optional
        The same region for every image; from a QuPath project, that of the entry with its name.
    outlines : bool
        Also write each nucleus's outline.
    images : names or entry numbers, optional
        Score only these images of a project.
    dry_run : bool
        Score, and write nothing.
    on_outcome : callable, optional
        Called as each image is done.
    **options
        Those of `score`; and for projects `regions`, `drawn_tumour`, `nuclei` and `least_nuclei`,
        which docs/qupath.md explains.

    Raises
    ------
    Ki67Error
        If the region, the model or the output folder cannot be used at all.
    """
    given, region = _listed(paths), None if roi is None else roi_for_many(roi)
    chosen = {name: options.pop(name) for name in _OF_PROJECTS if name in options}
    choice = replace(Choice(**chosen), regions=_names(chosen.get("regions", ())))
    if (choice != Choice() or images) and not all(map(is_of_qupath, given)):
        remedy = "Score the other paths in a run of their own"
        raise Ki67Error(
            "score", "images, regions and nuclei can be chosen only in a QuPath project", remedy
        )
    inspect.signature(score).bind("", **options)
    of_the_method = {name: options[name] for name in _OF_THE_METHOD if name in options}
    method, mpp = prepare_method(**of_the_method), options.get("mpp")
    loop = TileLoop(**{name: options[name] for name in _OF_THE_LOOP if name in options})
    folder, has_stages = _out(given, out, dry_run), options.get("method", "default") != "default"
    output = None if dry_run else OutputFolder(folder, outlines, has_stages)

    def of_file(image: Path) -> Done:
        result = score(image, roi=region, **options)
        saved = output.save(Input.of_file(image), result) if output else None
        return Done(saved, result.index_percent, str(result))

    def of_qupath(image: QuPathImage) -> Done:
        own = choice
        if isinstance(image, ScriptImage):
            image.check_pixels(finest_mpp(**of_the_method), mpp)
            own = replace(own, regions=image.selected or own.regions)
        if region is not None:
            with open_slide(image.served, mpp) as slide:
                frame = frame_of_slide(slide, image.served)
            own = replace(own, roi_wkt=read_roi(region, frame).area.wkt)
        return score_image(image, output, own, method, mpp, loop)

    def jobs(path: Path, resources: ExitStack) -> Iterator[tuple[Path, Job]]:
        if is_of_qupath(path):
            for image in qupath_images(path, _names(images), dry_run, resources):
                yield path / image.input.stem, (image.input, partial(of_qupath, image))
        else:
            for file in find_slides(path):
                yield file, (Input.of_file(file), partial(of_file, file))

    return _run(given, jobs, output, on_outcome)


def rescore(
    project: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    images: Iterable[str] = (),
    nuclei: str | None = None,
    dry_run: bool = False,
    on_outcome: Callable[[Outcome], None] = lambda _: None,
) -> list[Outcome]:
    """Count a scored project again as it has been corrected in QuPath, without any network.

    The parameters are those of `score_many`, whose other options are taken from that run.
    """
    if not (folder := _out([Path(project)], out, False)).is_dir():
        raise OutputError(
            folder, "it holds no results", "Score the project first, or give its --out"
        )
    output = OutputFolder(folder, outlines=False, stages=False)

    def jobs(path: Path, resources: ExitStack) -> Iterator[tuple[Path, Job]]:
        for image in qupath_images(path, _names(images), dry_run, resources):
            job = partial(rescore_image, image, output, dry_run, nuclei)
            yield path / image.input.stem, (image.input, job)

    # A rescoring that fails leaves the earlier score standing, so it gets no `failed` row.
    return _run([Path(project)], jobs, None, on_outcome)


def _run(
    paths: list[Path],
    jobs: Callable[[Path, ExitStack], Iterator[tuple[Path, Job]]],
    output: OutputFolder | None,
    on_outcome: Callable[[Outcome], None],
) -> list[Outcome]:
    outcomes: dict[str, Outcome] = {}

    def done(image: Input, outcome: Outcome) -> None:
        outcomes[image.identity] = outcome
        on_outcome(outcome)

    def failed(path: Path, image: Input, error: Ki67Error) -> None:
        done(image, Outcome(path, None, None, str(error), failed=True))
        if output:
            output.save_failure(image, error)

    def attempt(path: Path, image: Input, job: Callable[[], Done]) -> None:
        try:
            if output:
                output.check(image)
            finished = job()
        except Ki67Error as error:
            failed(path, image, error)
        else:
            done(image, Outcome(path, *finished))

    for given in paths:
        with ExitStack() as resources:
            try:
                waiting = list(jobs(given, resources))[::-1]
            except Ki67Error as error:
                failed(given, Input.of_file(given), error)
                continue
            while waiting:  # a job that is done is let go, with its image's objects
                path, (image, job) = waiting.pop()
                if image.identity not in outcomes:
                    attempt(path, image, job)
    return list(outcomes.values())


def _listed(paths: Paths) -> list[Path]:
    return [Path(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]


def _names(names: Iterable[object]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def _out(paths: list[Path], out: str | PathLike[str] | None, dry_run: bool) -> Path:
    if out is None and not dry_run and not (len(paths) == 1 and is_of_qupath(paths[0])):
        raise OutputError("score", "no folder is given for the results", "Give one with --out")
    return default_out(paths[0]) if out is None else Path(out)
