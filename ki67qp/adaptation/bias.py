"""Calibrate the threshold bias of the method `dcis`."""

from collections.abc import Mapping

import numpy as np
import shapely
from numpy.typing import NDArray

from ..clipping import snapped
from ..errors import RegionError
from ..geometry import areas_in
from ..methods.dcis import Dcis
from ..methods.loop import Progress, TileLoop
from .annotated import Pairs, checked_pairs, marked_scenes

# The authors' 24 pixels.
MARKER_UM = 6


def calibrate(
    annotated: Pairs,
    *,
    mpp: float | None = None,
    as_published: bool = False,
    classes: Mapping[str, str] | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> tuple[float, float]:
    """The mean of Otsu's DAB and haematoxylin thresholds in marked tumour, for `Dcis(bias=...)`.

    Parameters
    ----------
    annotated : pairs of paths
        Each image, and a file with `Tumor` regions, or with `Positive` and `Negative`
        points on its tumour nuclei.
    as_published : bool
        As in the `Dcis` that the bias is for.
    classes : mapping, optional
        As for `read_annotations`.
    mpp, threads, progress
        As for `score`.
    """
    pairs, found = checked_pairs(annotated), []
    scenes = marked_scenes(pairs, mpp, TileLoop(threads=threads, progress=progress), classes)
    for (marks, scene), (_, annotations) in zip(scenes, pairs, strict=True):
        drawn = [area for area, tumour in zip(marks.regions, marks.tumour, strict=True) if tumour]
        around = region_from_markers(marks.points, MARKER_UM / scene.slide.mpp)
        tumour = snapped(areas_in(shapely.union_all([*drawn, around])), scene.limit)
        cuts = Dcis(as_published=as_published).thresholds(scene, tumour)
        if max(cuts.dab, cuts.haematoxylin) >= 1:
            remedy = "Mark Tumor regions, or Positive and Negative points, on stained tissue"
            raise RegionError(annotations, "no marked tumour has nuclei to calibrate on", remedy)
        found.append((cuts.dab, cuts.haematoxylin))
    dab, haematoxylin = np.mean(found, axis=0).round(3).tolist()
    return dab, haematoxylin


def region_from_markers(points: NDArray[np.float64], radius: float) -> shapely.Geometry:
    """Discs around (N, 2) points, closed with the square and then the disc of their own width."""
    corners = radius * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])

    def swept(shapes: NDArray[np.float64]) -> shapely.Geometry:
        """Where the square reaches from within any of (N, K, 2) convex shapes."""
        reached = (shapes[:, :, None] + corners).reshape(len(shapes), 4 * shapes.shape[1], 2)
        return shapely.union_all(shapely.convex_hull(shapely.multipoints(reached)))

    disc = shapely.get_coordinates(shapely.Point(0, 0).buffer(radius, quad_segs=4))
    dilated = swept(points[:, None] + disc)
    vertices, ring = shapely.get_coordinates(
        shapely.get_rings(areas_in(dilated)), return_index=True
    )
    edges = np.stack([vertices[:-1], vertices[1:]], axis=1)[ring[:-1] == ring[1:]]
    return dilated.difference(swept(edges)).buffer(radius).buffer(-radius)
