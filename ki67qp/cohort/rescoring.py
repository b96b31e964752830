"""Count scored images again, without any network."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import shapely

from ..annotations import RoiLike
from ..errors import Ki67Error, OutputError, SlideError
from ..geometry import Box
from ..methods.loop import Progress
from ..options import taken
from ..outputs.files import OUTLINES, STORED
from ..outputs.folder import Input, OutputFolder
from ..outputs.ledger import Ledger
from ..outputs.stored import load_stored
from ..qupath.objects import QuPathImage
from ..qupath.opening import default_out, is_of_qupath, qupath_images
from ..qupath.review import Choice, Review
from ..reading import frame_of
from ..recount import recount
from ..regions import read_roi, roi_for_many
from ..results import Result
from ..scoring.rules import Rules
from ..slides import Served, Slide, open_slide
from .fingerprint import slide_signature
from .jobs import Job, Outcome, names_of, run_jobs
from .saving import save
from .task import Reviewed, Scored, stage, summary


def rescore(
    project: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    images: Iterable[str] = (),
    roi: RoiLike | None = None,
    without_pieces: Iterable[int] = (),
    dab_threshold: float | None = None,
    reset: bool = False,
    nuclei: str | None = None,
    dry_run: bool = False,
    on_outcome: Callable[[Outcome], None] = lambda _: None,
    progress: Progress | None = None,
    **rules: Any,
) -> list[Outcome]:
    """Count again for another region or setting, and with the corrections made in QuPath.

    Parameters
    ----------
    project : path
        A scored project, a folder of results, or one image's folder in it.
    without_pieces : numbers
        Pieces of tissue to leave out, of one image.
    reset : bool
        Forget what earlier rescorings were given. Otherwise that holds until it is given again.

    The other parameters are those of `score_many`, whose other options are taken from that run.
    """
    Rules(**rules)
    path, pieces, names = Path(project), list(without_pieces), names_of(images)
    if (out or nuclei) and not is_of_qupath(path):
        raise Ki67Error(path, "it is not a QuPath project", "Leave out --out and --nuclei")
    if is_of_qupath(path):
        folder = default_out(path) if out is None else Path(out)
    else:
        folder = path.resolve().parent if Ledger.of(path).image else path
    if not (output := OutputFolder(folder)).rows():
        remedy = "Score the images first, or give the --out that they were scored with"
        raise OutputError(folder, "it holds no results", remedy)
    region = None if roi is None else roi_for_many(roi)
    given = {"without_pieces": pieces or None, "dab_threshold": dab_threshold}
    changes = {name: value for name, value in given.items() if value is not None} | rules

    def redo(shown: Path, image: Input | QuPathImage) -> Outcome:
        named = image if isinstance(image, Input) else image.input
        source = Path(named.identity) if isinstance(image, Input) else image.served
        own = output.folder_for(named)
        if isinstance(image, Input) and Path(named.identity).name != named.name:
            raise OutputError(named.name, "it is an image of a project", "Rescore the project")
        if not (own / STORED).exists():
            remedy = "Score it with this version, or give the folder that its results are in"
            raise OutputError(named.name, f"{folder} holds no stored result for it", remedy)
        ledger, (raw, settings) = Ledger.of(own), load_stored(own / STORED)
        settings["changes"] = ({} if reset else settings.get("changes", {})) | changes
        if region is not None:
            frame = frame_of(raw)._replace(path=source if isinstance(source, Path) else None)
            settings["changes"]["roi"] = read_roi(region, frame).area.wkt
        result, reviewed = _recounted(raw, settings["changes"]), None
        if isinstance(image, QuPathImage):
            settings["nuclei"] = nuclei or settings["nuclei"]
            choice = Choice(**taken(dict(settings), Choice))
            if result.roi != raw.roi:
                choice = replace(choice, roi_wkt=result.provenance["roi_wkt"])
            reviewed = _reviewed(image, result, choice)
            result = reviewed.result
        with _slide_of(source, raw, settings) as slide:
            outlines = OUTLINES in ledger.files and (own / OUTLINES).exists()
            staged = stage(staging, result, slide, outlines, (raw, settings))
        scored = Scored(staged, result.index_percent, summary(result), (), reviewed)
        outcome = save(shown, image, scored, output)
        if staged and ledger.finished:  # so that scoring the cohort again does not undo this
            output.mark_finished(named, ledger.finished)
        return outcome

    with ExitStack() as resources:
        found: list[tuple[Path, Input, Input | QuPathImage]]
        if is_of_qupath(path):
            of_project = qupath_images(path, names, dry_run, resources)
            found = [(path / one.input.stem, one.input, one) for one in of_project]
            del of_project
        else:
            found = [(Path(one.identity), one, one) for one in _in_folder(output, path, names)]
        if pieces and len(found) != 1:
            raise Ki67Error(path, "pieces are numbered for each image", "Choose one with --image")
        staging = None if dry_run else resources.enter_context(output.run())
        jobs = deque(Job(p, named, partial(partial, redo, p, one)) for p, named, one in found)
        found.clear()
        # A rescoring that fails leaves the earlier score standing, so it gets no `failed` row.
        return run_jobs(jobs, lambda: 1, None, on_outcome, progress)


def _in_folder(output: OutputFolder, path: Path, names: tuple[str, ...]) -> list[Input]:
    rows = [row for row in output.rows() if row["folder"]]
    wanted = {path.resolve().name} if Ledger.of(path).image else set(names)
    if unknown := wanted.difference(*((row["image"], row["folder"]) for row in rows)):
        cause = f"it has no result for {', '.join(sorted(unknown))}"
        raise OutputError(output.path, cause, "Give names or folders as in scores.csv")
    return [
        Input(
            row["image"], row["folder"], Ledger.of(output.path / row["folder"]).image or row["path"]
        )
        for row in rows
        if not wanted or wanted & {row["image"], row["folder"]}
    ]


def _recounted(raw: Result, changes: dict[str, Any]) -> Result:
    return recount(raw, **changes | {"roi": shapely.from_wkt(changes.get("roi"))})


def _reviewed(image: QuPathImage, raw: Result, choice: Choice) -> Reviewed:
    choice = replace(choice, regions=tuple(choice.regions))
    review = Review(image.input.name, image.read(), choice, rescoring=True)
    area = review.counted_area(Box(0, 0, *raw.provenance["size_px"]))
    return Reviewed(review, review.corrected(raw, area), raw.tumour)


@contextmanager
def _slide_of(
    source: Path | Served, raw: Result, settings: dict[str, Any]
) -> Iterator[Slide | None]:
    """For the report's close-ups, if it is still there as it was."""
    with ExitStack() as resources:
        slide, signature = None, slide_signature(source)
        if signature and settings.get("slide", signature) == signature:
            with suppress(SlideError):
                slide = resources.enter_context(open_slide(source, raw.mpp))
        yield slide
