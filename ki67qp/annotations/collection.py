"""The annotations of one image, and whether they fit it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely

from ..errors import RegionError
from .annotation import Annotation
from .ownership import Own

# How far beyond the edge a mark may lie, for tools that count pixels from 1.
MARGIN_PX = 1
MOST_SHARE_OUTSIDE = 0.5
MPP_TOLERANCE = 0.02
MISSING_CORE = "the core is marked as missing"
_OWN_PIXELS = "Give annotations drawn on this image, or convert them with --offset-px and --scale"


class Frame(NamedTuple):
    """The image that annotations belong to. `path` is its file, if its pixels are that file's."""

    name: str
    size_px: tuple[int, int]
    mpp: float | None = None
    path: Path | None = None


class NeedsImage(RegionError):
    """The file is sound, but cannot be read without knowing its image."""


@dataclass(frozen=True, repr=False)
class Annotations(Sequence[Annotation]):
    """The shapes of one file, in full-resolution pixels.

    Attributes
    ----------
    source : str
        The file.
    left_out : tuple of str
        A line for each shape that was left out, with the cause. Detections share one.
    notes : tuple of str
        What else a user should know, such as each repair.
    unused_keys : tuple of str
        The keys of the class mapping that matched nothing.
    size_px, mpp : optional
        What the file states about its image.
    """

    source: str
    shapes: tuple[Annotation, ...] = ()
    left_out: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    unused_keys: tuple[str, ...] = ()
    size_px: tuple[int, int] | None = None
    mpp: float | None = None

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, index: Any) -> Any:
        return self.shapes[index]

    def __repr__(self) -> str:
        return f"<Annotations {self.source}: {len(self)} shapes, {len(self.left_out)} left out>"

    @property
    def remarks(self) -> tuple[str, ...]:
        """`left_out`, `notes` and `unused_keys`, as lines to show."""
        unused = (f"the class mapping's {key!r} matches nothing" for key in self.unused_keys)
        return (*(f"left out {line}" for line in self.left_out), *self.notes, *unused)

    @property
    def named_remarks(self) -> tuple[str, ...]:
        return tuple(f"{self.source}: {line}" for line in self.remarks)

    def points(self) -> pd.DataFrame:
        """A row for each point: `x`, `y`, and `class`, which is "" for none."""
        marks = [one for one in self.shapes if one.geometry.geom_type.endswith("Point")]
        shapes = np.array([one.geometry for one in marks], object)
        xy, owner = shapely.get_coordinates(shapes, return_index=True)
        names = np.array([one.class_name or "" for one in marks], object)
        return pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], "class": names[owner]})

    def drawn(self) -> "Annotations":
        """Without ki67qp's own objects, edited or not. Raises for shapes on several planes."""
        kept = tuple(one for one in self.shapes if not (one.exported or Own.of(one.id)))
        own = len(self) - len(kept)
        line = (f"annotations ({own:,}): ki67qp made them",) if own else ()
        drawn = replace(self, shapes=kept, left_out=self.left_out + line)
        drawn.check_stated(None)
        return drawn

    def check_stated(self, frame: Frame | None) -> None:
        """Raise if the file is of a stack, or by its own account of another image."""
        if (planes := len({one.plane for one in self.shapes})) > 1:
            cause = f"its shapes lie on {planes} z-planes or time points"
            raise RegionError(self.source, cause, "Give those of one plane")
        if frame is None:
            return
        if self.size_px and self.size_px != tuple(frame.size_px):
            cause = "it is for {} x {} px, but {} has {} x {}"
            cause = cause.format(*self.size_px, frame.name, *frame.size_px)
            raise RegionError(self.source, cause, _OWN_PIXELS)
        if self.mpp and frame.mpp and not math.isclose(self.mpp, frame.mpp, rel_tol=MPP_TOLERANCE):
            cause = f"it is for pixels of {self.mpp:.4g} µm, but {frame.name} has {frame.mpp:.4g}"
            raise RegionError(self.source, cause, _OWN_PIXELS)

    def check_fits(self, frame: Frame) -> None:
        """Raise `RegionError` unless these can have been drawn on this image."""
        self.check_stated(frame)
        image, size = shapely.box(0, 0, *frame.size_px), np.array(frame.size_px)
        where = "outside the image {} ({} x {} px)".format(frame.name, *size)
        xy = self.points()[["x", "y"]].to_numpy()
        if len(stray := xy[((xy < -MARGIN_PX) | (xy > size + MARGIN_PX)).any(axis=1)]):
            cause = f"{len(stray):,} of {len(xy):,} points lie {where}"
            cause += ", the first at {:.0f}, {:.0f}".format(*stray[0])
            raise RegionError(self.source, cause, _OWN_PIXELS)
        others = [one for one in self.shapes if not one.geometry.geom_type.endswith("Point")]
        for one in others:
            if not shapely.intersects(shapely.get_parts(one.geometry), image).all():
                raise RegionError(self.source, f"the {one} lies {where}", _OWN_PIXELS)
        areas = [one.geometry for one in others if not one.geometry.covers(image)]
        total, outside = (shapely.area(a).sum() for a in (areas, shapely.difference(areas, image)))
        if outside > MOST_SHARE_OUTSIDE * total:
            cause = f"{100 * outside / total:.0f} % of the drawn area lies {where}"
            raise RegionError(self.source, cause, _OWN_PIXELS)


def detections_line(count: int) -> tuple[str, ...]:
    """For `left_out`."""
    return (f"detections ({count:,}): software made them",) if count else ()
