"""What is to be checked: results in memory or on disk, slides, or any annotations or scores."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pandas as pd
import shapely

from ..annotations import Annotations, Frame
from ..annotations.classes import tumour_in
from ..annotations.scores import holds_scores, read_scores
from ..api import score
from ..counts import NUCLEUS_CLASSES
from ..errors import OutputError
from ..maps import Picture
from ..methods.loop import Progress
from ..outputs.files import NUCLEI, OVERLAY, RECORD, REGIONS, STORED
from ..outputs.folder import SCORES, OutputFolder
from ..outputs.ledger import Ledger
from ..outputs.stored import load_stored
from ..qupath.opening import default_out, is_of_qupath
from ..reading import annotation_files, frame_of, read_annotations
from ..results import Result
from ..slides import find_slides, is_slide
from ..stages.tissue import without_margin
from .matching import as_nuclei

Predicted: TypeAlias = (
    Result | Iterable[Result] | Annotations | shapely.Geometry | str | PathLike[str]
)


@dataclass(frozen=True)
class Prediction:
    """All that is known of one case. `record` has its scores and provenance."""

    record: Mapping[str, Any] = field(default_factory=dict)
    tumour: shapely.Geometry | None = None
    nuclei: pd.DataFrame | None = None
    mpp: float | None = None
    frame: Frame | None = None
    scored: shapely.Geometry | None = None
    tissue: shapely.Geometry | None = None  # of the whole slide
    picture: Picture | None = None
    drawn_tumour: bool = False

    @classmethod
    def of_result(cls, result: Result, **more: Any) -> "Prediction":
        tissue = without_margin(result.tissue.values, result.tissue.downsample * result.mpp)
        known = {
            "record": {**result.provenance, "flags": result.flags},
            "frame": frame_of(result),
            "scored": result.scored_area,
            "tissue": shapely.MultiPolygon(replace(result.tissue, values=tissue).above(0.5)),
        }
        parts = {name: getattr(result, name) for name in ("tumour", "nuclei", "mpp", "picture")}
        return cls(**(parts | known | more))


class Candidate(NamedTuple):
    """A case that can be paired by its name, and is read only when needed.

    `scores` is quick beside `load`. It is None where the scoring failed.
    """

    name: str
    load: Callable[[], Prediction]
    scores: Callable[[], Mapping[str, Any]] | None
    identity: str | None = None
    overlay: Path | Result | None = None


def candidates(
    predicted: Predicted, mpp: float | None, progress: Progress | None
) -> list[Candidate]:
    if isinstance(predicted, shapely.Geometry):
        return [Candidate("shape", partial(Prediction, tumour=predicted, mpp=mpp), dict)]
    if isinstance(predicted, Annotations):
        return [Candidate(Path(predicted.source).name, partial(_drawn, predicted, mpp), dict)]
    if not isinstance(predicted, str | PathLike):
        return [
            _of_result(one) for one in ([predicted] if isinstance(predicted, Result) else predicted)
        ]
    path = Path(predicted)
    if is_of_qupath(path):
        path = default_out(path)
        if not (path / SCORES).exists():
            raise OutputError(path, "it holds no results", "Score the project, or give its --out")
    if path.name in (SCORES, RECORD, REGIONS, NUCLEI) and Ledger.of(path.parent).owns(path):
        path = path.parent
    if (path / RECORD).is_file():
        return [_of_folder(path)]
    if (path / SCORES).is_file():
        return [_of_row(path, row) for row in OutputFolder(path).rows()]
    if is_slide(path) or (path.is_dir() and any(map(is_slide, path.iterdir()))):
        return [_of_slide(file, mpp, progress) for file in find_slides(path)]
    if holds_scores(path):
        rows = read_scores(path).table.to_dict("records")
        return [Candidate(row["case"], Prediction, partial(dict, row)) for row in rows]
    files = annotation_files(path) if path.is_dir() else [path]
    return [Candidate(file.name, partial(_drawn, file, mpp), dict) for file in files]


def _drawn(source: Annotations | Path, mpp: float | None) -> Prediction:
    read = read_annotations(source) if isinstance(source, Path) else source
    tumour, nuclei = tumour_in(read, read.source), as_nuclei(read.points())
    if tumour.is_empty and len(nuclei):
        return Prediction(nuclei=nuclei, mpp=mpp or read.mpp)
    return Prediction({}, tumour, nuclei if len(nuclei) else None, mpp or read.mpp)


def _scores(result: Result) -> dict[str, Any]:
    return {**result.provenance, **result.scores, "flags": result.flags}


def _of_result(result: Result) -> Candidate:
    load, scores = partial(Prediction.of_result, result), partial(_scores, result)
    return Candidate(result.image, load, scores, overlay=result)


def _of_slide(path: Path, mpp: float | None, progress: Progress | None) -> Candidate:
    scores: dict[str, Any] = {}

    def load() -> Prediction:
        result = score(path, mpp=mpp, progress=progress)
        scores.update(_scores(result))
        return Prediction.of_result(result, frame=frame_of(result)._replace(path=path))

    def known() -> dict[str, Any]:
        if not scores:
            load()
        return scores

    return Candidate(path.name, load, known, str(path.resolve()))


def _of_row(out: Path, row: Mapping[str, str]) -> Candidate:
    if row["status"] == "failed" or not (row["folder"] and (out / row["folder"] / RECORD).exists()):
        return Candidate(row["image"], Prediction, None, row["path"])
    return _of_folder(out / row["folder"])


def _of_folder(folder: Path) -> Candidate:
    remedy, identity = "Score the image again", Ledger.of(folder).image
    try:
        record = json.loads((folder / RECORD).read_bytes())
        (width, height), name, mpp = record["size_px"], record["image"], record["mpp"]
        scored = shapely.from_wkt(record["roi_wkt"] or shapely.box(0, 0, width, height).wkt)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise OutputError(folder / RECORD, f"it cannot be read ({error!r})", remedy) from error
    slide = Path(identity) if identity and "::" not in identity else None
    known = {"record": record, "frame": Frame(name, (width, height), mpp, slide), "scored": scored}

    def load() -> Prediction:
        if (folder / STORED).exists():
            raw, settings = load_stored(folder / STORED)
            if record["dab_threshold_source"] == "user" and raw.index_by == "count":
                raw = raw.rescore(dab_threshold=record["dab_threshold"])
            return Prediction.of_result(
                raw, **known, drawn_tumour=settings.get("drawn_tumour", False)
            )
        try:  # as written before 0.4.0, with no tissue and no picture
            nuclei = pd.read_csv(
                folder / NUCLEI, dtype={"class": pd.CategoricalDtype(NUCLEUS_CLASSES)}
            )
        except (OSError, ValueError) as error:
            raise OutputError(folder / NUCLEI, f"it cannot be read ({error})", remedy) from error
        tumour = tumour_in(read_annotations(folder / REGIONS), folder)
        return Prediction(tumour=tumour, nuclei=nuclei, mpp=mpp, **known)

    return Candidate(name, load, partial(dict, record), identity, folder / OVERLAY)
