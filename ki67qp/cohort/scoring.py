"""Score a cohort."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

from ..annotations import RoiLike
from ..errors import Ki67Error, OutputError
from ..methods.loop import Progress
from ..options import Options, taken
from ..outputs.files import OUTLINES, STAGES
from ..outputs.folder import Input, OutputFolder
from ..qupath.exchange import ScriptImage
from ..qupath.objects import QuPathImage
from ..qupath.opening import default_out, is_of_qupath, qupath_images
from ..qupath.review import Choice, Review
from ..regions import roi_for_many, roi_to_send
from ..scoring.rules import rounded
from ..slides import check_opens, find_slides
from .fingerprint import digest, options_signature, roi_signature, slide_signature
from .jobs import Finish, Job, Outcome, failing, names_of, run_jobs
from .runners import Runner, dask_runner, local_runner
from .saving import save
from .task import Task

Paths = str | PathLike[str] | Iterable[str | PathLike[str]]


def score_many(
    paths: Paths,
    out: str | PathLike[str] | None = None,
    *,
    roi: RoiLike | None = None,
    outlines: bool = False,
    images: Iterable[str] = (),
    dry_run: bool = False,
    force: bool = False,
    scheduler: Any = None,
    on_outcome: Callable[[Outcome], None] = lambda _: None,
    progress: Progress | None = None,
    **options: Any,
) -> list[Outcome]:
    """Score images, folders or lists of them, or QuPath projects, and write the results to `out`.

    An image that cannot be scored gets a `failed` row, and the others go on. One that an earlier
    run has finished is skipped, unless it or an option has changed. A project also gets the
    results as objects, measurements and metadata.

    Parameters
    ----------
    paths : path or paths
        A `.txt` file lists one path to a line.
    out : path
        For one project, by default the folder `ki67qp` in it.
    roi : as for `score`, optional
        The same region for every image; from a QuPath project, that of the entry with its name.
    outlines : bool
        Also write each nucleus's outline.
    images : names or entry numbers, optional
        Score only these images of a project.
    dry_run : bool
        Score, and write nothing.
    force : bool
        Also score what is finished.
    scheduler : address of a Dask scheduler, or a Dask client, optional
        Its workers must see the same files under the same paths.
    on_outcome : callable, optional
        Called as each image is done.
    progress : callable, optional
        As for `score`, and with the step `Images` for the cohort.
    **options
        Those of `score`; and for projects `regions`, `drawn_tumour`, `nuclei` and `least_nuclei`,
        which docs/qupath.md explains.

    Raises
    ------
    Ki67Error
        If the region, the model, the cluster or the output folder cannot be used at all.
    """
    given = [Path(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]
    choice = Choice(**taken(options, Choice))
    choice, chosen = replace(choice, regions=names_of(choice.regions)), Options.of(**options)
    if (choice != Choice() or images) and not all(map(is_of_qupath, given)):
        cause = "images, regions and nuclei can be chosen only in a QuPath project"
        raise Ki67Error("score", cause, "Score the other paths in a run of their own")
    if out is None and not dry_run and not (len(given) == 1 and is_of_qupath(given[0])):
        raise OutputError("score", "no folder is given for the results", "Give one with --out")
    region = None if roi is None else roi_for_many(roi)
    # A cluster's workers may have a device that this machine lacks.
    (chosen if scheduler is None else replace(chosen, device="cpu")).prepared()

    with ExitStack() as resources:
        runner = None if scheduler is None else resources.enter_context(dask_runner(scheduler))
        output = OutputFolder(
            Path(out or "") if out is not None or dry_run else default_out(given[0])
        )
        staging = None if dry_run else resources.enter_context(output.run()).absolute()
        found = {
            image.identity: (path, image, source)
            for one in dict.fromkeys(given)
            for path, image, source in _listed(one, names_of(images), dry_run, resources)
        }
        runner = runner or resources.enter_context(local_runner(len(found) > 1, progress))
        run = _Run(chosen, choice, region, outlines, output, staging, runner, force)
        jobs = deque(Job(*one[:2], partial(run.start, *one)) for one in found.values())
        found.clear()
        return run_jobs(jobs, runner.ahead, None if dry_run else output, on_outcome, progress)


def _listed(
    path: Path, names: tuple[str, ...], read_only: bool, resources: ExitStack
) -> Iterator[tuple[Path, Input, QuPathImage | Ki67Error | None]]:
    try:
        if is_of_qupath(path):
            for image in qupath_images(path, names, read_only, resources):
                yield path / image.input.stem, image.input, image
        else:
            yield from ((file, Input.of_file(file), None) for file in find_slides(path))
    except Ki67Error as error:
        yield path, Input.of_file(path), error


@dataclass(frozen=True)
class _Run:
    options: Options
    choice: Choice
    roi: RoiLike | None
    outlines: bool
    output: OutputFolder
    staging: Path | None
    runner: Runner
    force: bool

    @cached_property
    def _settings(self) -> str:
        return digest(options_signature(self.options), self.choice, self.outlines)

    def start(self, path: Path, named: Input, image: QuPathImage | Ki67Error | None) -> Finish:
        if isinstance(image, Ki67Error):
            return partial(failing, image)
        source = image.served if image else path
        roi, slide = (
            roi_to_send(self.roi, named.name, None if image else path),
            slide_signature(source),
        )
        made_from = digest(self._settings, slide, roi_signature(roi), named.name)

        def fingerprint() -> str | None:
            """Of a project's image, also its objects as they are at this moment."""
            objects = image.signature() if image else ""
            return None if slide is None or objects is None else digest(made_from, objects)

        if self.staging:
            if not self.force and self.output.is_finished(named, fingerprint()):
                return partial(self._skip, path, named)
            has_stages = self.options.method_name != "default"
            self.output.check(named, [OUTLINES] * self.outlines + [STAGES] * has_stages)
        choice = self.choice
        if isinstance(image, ScriptImage):
            image.check_pixels(self.options.finest_mpp, self.options.mpp)
            choice = replace(choice, regions=image.selected or choice.regions)
        elif image and slide is None:
            check_opens(image.served)  # which says that it has moved, before QuPath fails on that
        review = Review(named.name, image.read(), choice) if image else None
        wait = self.runner.start(
            Task(source, self.options, roi, self.outlines, self.staging, review)
        )

        def finish() -> Outcome:
            outcome = save(path, image or named, wait(), self.output)
            if self.staging and (done := fingerprint()):
                self.output.mark_finished(named, done)
            return outcome

        return finish

    def _skip(self, path: Path, named: Input) -> Outcome:
        row = self.output.restore_row(named)
        index = row["index_percent"]
        found = "no index" if index is None else f"an index of {rounded(index):.1f} %"
        message = "; ".join(filter(None, [f"{named.name}: unchanged, with {found}", row["flags"]]))
        return Outcome(path, self.output.path / row["folder"], index, message, skipped=True)
