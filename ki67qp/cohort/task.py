"""The work on one image, which any process can do. It writes only into a hidden folder."""

import uuid
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from shapely import MultiPolygon

from ..annotations import RoiLike
from ..methods.loop import Progress
from ..options import Options
from ..outputs.files import write_files
from ..outputs.ledger import writing
from ..qupath.review import Review
from ..reading import frame_of_slide
from ..regions import region_of
from ..results import Result
from ..slides import Served, Slide, open_slide
from .fingerprint import slide_signature


class Reviewed(NamedTuple):
    """What is needed to write back to QuPath."""

    review: Review
    result: Result
    found: MultiPolygon


class Scored(NamedTuple):
    staged: Path | None
    index_percent: float | None
    message: str
    remarks: tuple[str, ...] = ()  # on the ROI
    reviewed: Reviewed | None = None


@dataclass(frozen=True)
class Task:
    """An image of QuPath's comes with a `review` of its objects. A dry run has no `staging`."""

    image: Path | Served
    options: Options
    roi: RoiLike | None
    outlines: bool
    staging: Path | None
    review: Review | None = None

    @property
    def name(self) -> str:
        return self.image.name if isinstance(self.image, Served) else str(self.image)

    def __call__(self, progress: Progress | None) -> Scored:
        settings: dict[str, Any] = {"slide": slide_signature(self.image)}
        with open_slide(self.image, self.options.mpp) as slide:
            frame = frame_of_slide(slide, self.image)
            region, remarks = (None, ()) if self.roi is None else region_of(self.roi, frame)
            if (review := self.review) is None:
                area = region and region.within(slide.box, slide.source)
                raw = result = self.options.score(slide, area, progress)
            else:
                choice = replace(review.choice, roi_wkt=region.area.wkt if region else None)
                review, settings = replace(review, choice=choice), settings | asdict(choice)
                source = "QuPath" if isinstance(self.image, Served) and self.image.mpp else "file"
                area = review.counted_area(slide.box)
                raw = self.options.score(slide, area, progress, source, review.tumour)
                result = review.corrected(raw := replace(raw, image=self.name), area)
            staged = stage(self.staging, result, slide, self.outlines, (raw, settings))
        reviewed = Reviewed(review, result, raw.tumour) if review else None
        return Scored(staged, result.index_percent, summary(result), remarks, reviewed)


def summary(result: Result) -> str:
    """The result's own line, and the scores that a reader looks for next."""
    named = {"spans_cutoff": "the interval spans {}", "hotspot_percent": "hotspot {:.1f} %"}
    named |= {"who_grade": "WHO grade {}", "allred": "Allred {}"}
    known = {name: score for name in named if (score := result.scores[name]) is not None}
    return "; ".join([str(result), *(named[name].format(score) for name, score in known.items())])


def stage(
    staging: Path | None,
    result: Result,
    slide: Slide | None,
    outlines: bool,
    stored: tuple[Result, dict[str, Any]],
) -> Path | None:
    """Each attempt has a folder of its own, as a worker that was given up may still be writing."""
    if staging is None:
        return None
    with writing(staging.parent):
        (staged := staging / uuid.uuid4().hex).mkdir()
        write_files(staged, result, slide, outlines, stored)
    return staged
