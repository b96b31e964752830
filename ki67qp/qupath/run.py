"""Score, rescore or evaluate one image of QuPath's, and write back."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..errors import OutputError, RegionError
from ..geometry import Box
from ..methods.loop import TileLoop
from ..methods.run import score_scene
from ..methods.scene import Method, Scene
from ..methods.survey import survey_slide
from ..outputs.folder import OutputFolder
from ..outputs.stored import STORED, load_stored, store
from ..overlap import compare
from ..results import Result
from ..slides import open_slide
from .objects import MEASURED, Changes, QuPathImage
from .review import Choice, Review
from .tma import core_rows, patient_rows
from .writeback import ROI_NAME, WriteBack


class Done(NamedTuple):
    """`folder` is None in a dry run."""

    folder: Path | None
    index_percent: float | None
    message: str


def score_image(
    image: QuPathImage,
    output: OutputFolder | None,
    choice: Choice,
    method: Method,
    mpp: float | None,
    loop: TileLoop,
) -> Done:
    """Without `output`, write nothing."""
    with open_slide(image.served, mpp) as slide:
        review = Review(slide.source, image.read(), choice)
        scene = Scene(slide, survey_slide(slide, loop), review.counted_area(slide.box), loop)
        scene = replace(scene, amend=partial(review.tumour, limit=scene.limit))
        source = "user" if mpp is not None else "QuPath" if image.served.mpp else "file"
        raw = replace(score_scene(scene, method, source), image=image.input.name)
    return _finish(image, output, review, raw, review.corrected(raw, scene.roi))


def rescore_image(
    image: QuPathImage, output: OutputFolder, dry_run: bool, nuclei: str | None
) -> Done:
    raw, choice = _stored(image, output)
    choice = replace(choice, nuclei=nuclei or choice.nuclei)  # type: ignore[arg-type]
    review = Review(image.input.name, image.read(), choice, rescoring=True)
    area = review.counted_area(Box(0, 0, *raw.provenance["size_px"]))
    return _finish(image, None if dry_run else output, review, raw, review.corrected(raw, area))


def _finish(
    image: QuPathImage, output: OutputFolder | None, review: Review, raw: Result, result: Result
) -> Done:
    back, folder = WriteBack(review, result, raw.tumour), None
    if output:
        folder = output.save(
            image.input, result, {STORED: partial(store, raw, asdict(review.choice))}
        )
        image.write(back.changes())
        if review.snapshot.cores:
            patients = partial(patient_rows, least_nuclei=review.choice.least_nuclei)
            output.put_cores(image.input, core_rows(back), patients)
    counts = f"annotations: {len(back.annotations):,}, hotspots: {len(back.hotspots)}"
    done = f"{'wrote' if output else 'would write'} {counts}, nuclei: {len(back.nucleus_rows):,}"
    kept = f"; kept {review.corrections:,} corrected" if review.corrections else ""
    return Done(folder, result.index_percent, f"{result}; {done}{kept}")


def evaluate_image(image: QuPathImage, output: OutputFolder) -> dict[str, float | None]:
    """Compare the model's own tumour with what a person has drawn, and note that in the image."""
    (raw, choice), name = _stored(image, output), image.input.name
    if choice.drawn_tumour:
        remedy = "Score it again without --drawn-tumour"
        raise RegionError(name, "its tumour was drawn, not found", remedy)
    snapshot = image.read()
    figures = compare(raw.tumour, snapshot.annotations, raw.scored_tissue, name)
    known = {
        MEASURED + name: round(value, 4) for name, value in figures.items() if value is not None
    }
    measurements = {str(one.id): known for one in snapshot.annotations if one.name == ROI_NAME}
    image.write(Changes(None, measurements, {key: str(value) for key, value in known.items()}))
    return figures


def _stored(image: QuPathImage, output: OutputFolder) -> tuple[Result, Choice]:
    if not (path := output.folder_for(image.input) / STORED).exists():
        remedy = "Score it first, or give the folder that its results are in"
        raise OutputError(image.input.name, f"{output.path} holds no result for it", remedy)
    raw, settings = load_stored(path)
    return raw, replace(Choice(**settings), regions=tuple(settings["regions"]))
