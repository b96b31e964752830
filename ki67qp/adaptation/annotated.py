"""Open annotated images, one after another."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path

from ..errors import Ki67Error, OnlyQuPathReads, RegionError, SlideError
from ..methods.loop import TileLoop
from ..methods.scene import Scene
from ..methods.survey import FINEST_MPP, survey_slide
from ..qupath.exchange import SUFFIX, ScriptImage
from ..reading import frame_of_slide
from ..slides import open_slide
from .marks import Marks, read_marks

# Each image, and the file of its annotations.
Pairs = Iterable[tuple[str | PathLike[str], str | PathLike[str]]]

MOST_IMAGES = 100


def checked_pairs(annotated: Pairs) -> list[tuple[Path, Path]]:
    pairs = [(Path(image), Path(marks)) for image, marks in annotated]
    if not 0 < len(pairs) <= MOST_IMAGES:
        raise Ki67Error("images", f"{len(pairs)} are given", f"Give 1 to {MOST_IMAGES}")
    if twice := [p for p, n in Counter(image.resolve() for image, _ in pairs).items() if n > 1]:
        raise SlideError(twice[0], "it is given twice", "Put all its annotations in one file")
    return pairs


def marked_scenes(
    pairs: list[tuple[Path, Path]],
    mpp: float | None,
    loop: TileLoop,
    classes: Mapping[str, str] | None = None,
) -> Iterator[tuple[Marks, Scene]]:
    """Each scene can be read until the next is asked for."""
    scripts = {image: ScriptImage(image) for image, _ in pairs if image.suffix == SUFFIX}
    for script in scripts.values():
        with suppress(OnlyQuPathReads):  # all are asked for now; opening the first will raise
            script.check_pixels(FINEST_MPP, mpp)
    for image, annotations in pairs:
        opened = scripts[image].served if image in scripts else image
        with open_slide(opened, mpp) as slide:
            marks = read_marks(annotations, slide.box, frame_of_slide(slide, opened), classes)
            if not marks.regions and not len(marks.points):
                remedy = (
                    "Class regions Tumor, Stroma or Immune cells, and points Positive or Negative"
                )
                raise RegionError(annotations, "no annotation has a class to learn from", remedy)
            survey = survey_slide(slide, loop)
            if survey.flags:
                raise SlideError(image, f"it {survey.flags[0]}", "Give slides stained with DAB")
            yield marks, Scene(slide, survey, None, loop)
