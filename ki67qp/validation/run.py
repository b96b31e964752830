"""Pair each case with its truth, and compare them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeVar

import shapely

from ..annotations import Frame, RoiLike
from ..annotations.scores import holds_scores, read_cases, read_scores
from ..errors import Ki67Error, RegionError
from ..methods.loop import Progress
from ..qupath.agreement import write_agreement
from ..qupath.exchange import SUFFIX
from ..qupath.opening import is_of_qupath
from ..reading import Reading, annotation_files
from ..regions import read_roi, roi_for_many
from ..scoring.rules import Protocol, Rules
from .case import Case, Settings, compare
from .matching import RADIUS_UM
from .pairing import finder
from .pictures import backdrop
from .predictions import Candidate, Predicted, candidates
from .summary import Design, Validation
from .truths import Drawn, Truth, read_all, truths

T = TypeVar("T")

SCORES = ("index_percent", "hotspot_percent", "ikwg_weighted_percent", "ikwg_unweighted_percent")


def evaluate(
    predicted: Predicted,
    truth: Drawn,
    roi: RoiLike | None = None,
    *,
    table: str | PathLike[str] | None = None,
    by: str | Sequence[str] = (),
    score: str = "index_percent",
    case_column: str | None = None,
    score_column: str | None = None,
    classes: Mapping[str, str] | None = None,
    offset_px: tuple[float, float] = (0, 0),
    scale: float = 1,
    within: Literal["tissue", "roi"] = "tissue",
    radius_um: float = RADIUS_UM,
    protocol: Protocol = "breast",
    mpp: float | None = None,
    trust_alignment: bool = False,
    write_back: bool = False,
    progress: Progress | None = None,
) -> Validation:
    """Compare results with a pathologist's regions, marked nuclei or scores.

    Parameters
    ----------
    predicted : Result, results, shapely geometry, Annotations or path
        A path is a folder of results, a scored project, slides, annotations or a table of scores.
    truth : shapely geometry, Annotations or path
        A path is annotations in any format, a folder of them, a project, or a table of scores.
    roi : as for `score`, or a folder with a file for each image, optional
    table : path, optional
        A table of the cases beside annotations, for its groups and any scores.

    docs/validation.md explains the other options.

    Returns
    -------
    Validation
        A dict of the figures, with tables of the cases and a method that saves the report.

    Raises
    ------
    Ki67Error
        If no case can be compared.

    Examples
    --------
    >>> evaluate(shapely.box(0, 0, 2, 1), shapely.box(1, 0, 3, 1), shapely.box(0, 0, 5, 1))["npv"]
    0.6666666666666666
    """
    settings = Settings(within=within, radius_um=radius_um, trust_alignment=trust_alignment)
    cutoffs, reading = Rules(protocol=protocol).cutoffs, Reading(classes, offset_px, scale)
    path = Path(truth) if isinstance(truth, str | PathLike) else None
    write_back |= bool(path and path.suffix == SUFFIX)
    for given in (predicted, truth):
        if isinstance(given, str | PathLike) and not Path(given).exists():
            raise Ki67Error(given, "there is no such file or folder", "Check the path")
    only_scores = bool(path and holds_scores(path))
    if score not in SCORES:
        raise Ki67Error("score", f"{score!r} is not known", f"Give one of {', '.join(SCORES)}")
    if only_scores and (table or roi is not None):
        remedy = "Leave out --table and --roi; `ki67qp rescore` changes the region of a score"
        raise Ki67Error(truth, "it is a table of scores", remedy)
    if write_back and not (path and is_of_qupath(path)):
        raise Ki67Error(truth, "only a project can be written to", "Leave out --write-back")

    run = _Run(candidates(predicted, mpp, progress), settings, score)
    if only_scores or table:
        file = table or str(path)
        if only_scores or score_column:
            manual = read_scores(file, case_column, score_column)
        else:
            manual = read_cases(file, case_column)
        run.notes += [f"{file}: left out {line}" for line in manual.left_out]
        rows = manual.table.to_dict("records")
        run.rows = run.paired([(row.pop("case"), None, row) for row in rows])
    with ExitStack() as resources:
        if not only_scores:
            run.pair(truths(truth, reading, not write_back, resources), roi)
        compared = run.compare(progress, write_back)
    if not compared:
        if run.errors:
            raise run.errors[0]
        cause = "; ".join(["no case can be compared", *run.unmatched[:4]])
        raise RegionError(truth, cause, "Name each file or row after its image")
    design = Design(
        cutoffs=cutoffs,
        radius_um=radius_um,
        score=score if run.has_scores else None,
        by=(by,) if isinstance(by, str) else tuple(by),
    )
    return Validation(compared, design, run.unmatched, list(map(str, run.errors)), run.notes)


class _Run:
    """The candidates, and by their place what each has been paired with."""

    def __init__(self, found: list[Candidate], settings: Settings, score: str) -> None:
        self.found, self.settings, self.score = found, settings, score
        self.rows: dict[int, list[dict[str, Any]]] = {}
        self.truths: dict[int, list[Truth]] | None = None
        self.rois: dict[int, list[RoiLike]] | None = None
        self.alone = False  # the truth was given for one case
        self.unmatched: list[str] = []
        self.errors: list[Ki67Error] = []
        self.notes: list[str] = []

    @property
    def has_scores(self) -> bool:
        return any("index_percent" in rows[0] for rows in self.rows.values())

    def paired(self, named: Sequence[tuple[str, str | None, T]]) -> dict[int, list[T]]:
        """From each thing's name, and the identity of its image if that is known."""
        find = finder([one.name for one in self.found])
        by_identity = {
            one.identity: [place] for place, one in enumerate(self.found) if one.identity
        }
        paired = defaultdict(list)
        for name, identity, thing in named:
            if len(places := by_identity.get(identity or "") or find(name)) == 1:
                paired[places[0]].append(thing)
            else:
                names = " or ".join(self.found[n].identity or self.found[n].name for n in places)
                self.unmatched.append(
                    f"{name}: " + (f"it could be {names}" if names else "it has no result")
                )
        return paired

    def pair(self, drawn: list[Truth], roi: RoiLike | None) -> None:
        self.alone = len(drawn) == 1 and drawn[0].name is None
        if self.alone and len(self.found) == 1:
            self.truths = {0: drawn}
        else:  # a folder may hold the images themselves, which are not their own masks
            images = {one.identity for one in self.found}
            others = (one for one in drawn if one.image or one.identity not in images)
            self.truths = self.paired(
                [(t.name or Path(t.identity or "").name, t.identity, t) for t in others]
            )
        if isinstance(roi, str | PathLike) and Path(roi).is_dir():
            self.rois = self.paired([(f.name, None, f) for f in annotation_files(Path(roi))])
        elif roi is not None:
            self.rois = dict(enumerate([[roi_for_many(roi)]] * len(self.found)))

    def compare(self, progress: Progress | None, write_back: bool) -> list[Case]:
        cases, wanted = [], self.rows if self.truths is None else self.truths
        for place, candidate in enumerate(self.found):
            try:
                if place not in wanted:
                    lacks = "manual score" if self.truths is None else "annotations"
                    self.unmatched += [f"{candidate.name}: it has no {lacks}"] * (not self.alone)
                elif case := self._case(place, candidate, write_back):
                    cases.append(case)
            except Ki67Error as error:
                self.errors.append(error)
            if progress:
                progress("Comparing", place + 1, len(self.found))
        return cases

    def _case(self, place: int, candidate: Candidate, write_back: bool) -> Case | None:
        case = Case(candidate.name, picture=candidate.overlay)
        if candidate.scores is None:
            raise RegionError(case.name, "its scoring failed", "See scores.csv, and score it again")
        if self.truths is not None:
            found, parts = candidate.load(), self.truths[place]
            drawn = read_all(parts, found.frame)
            if not (len(drawn) or self.alone or len(self.found) == 1):
                self.unmatched.append(f"{case.name}: nobody has annotated it")
                return None
            case.notes += drawn.named_remarks
            compare(case, found, drawn, self._roi(place, found.frame), self.settings)
            case.record, case.facts = dict(found.record), parts[0].facts
            case.picture = backdrop(found.picture)
            if write_back and parts[0].image and case.overlap:
                write_agreement(parts[0].image, case.overlap.shapes, case.region_figures)
        if len(rows := self.rows.get(place, [])) > 1:
            raise RegionError(case.name, "several rows of the table name it", "Keep one")
        for row in rows:
            case.facts |= {key: text for key, text in row.items() if key != "index_percent"}
            if "index_percent" in row:
                case.record = dict(candidate.scores())
                if self.score not in case.record:
                    raise RegionError(case.name, f"it has no {self.score}", "Score its image")
                case.found_percent = case.record[self.score]
                case.manual_percent = row["index_percent"]
        if self.rows and not rows:
            self.unmatched.append(f"{case.name}: the table has no row for it")
            if self.has_scores:  # which are not to be pooled with an index from marks
                case.found_percent = case.manual_percent = None
        return case

    def _roi(self, place: int, frame: Frame | None) -> shapely.Geometry | None:
        if self.rois is None:
            return None
        if len(own := self.rois.get(place, [])) != 1:
            cause = f"the folder of ROIs has {len(own)} files for it"
            raise RegionError(self.found[place].name, cause, "Give one")
        return read_roi(own[0], frame).area
