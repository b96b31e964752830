"""Read a `Snapshot` from QuPath's objects in memory, and make `Changes` to them."""

from collections import defaultdict
from functools import cache
from typing import Any

import shapely

from ..annotations import Annotation
from ..annotations.annotation import OWN_MEASUREMENT
from ..annotations.collection import MISSING_CORE, detections_line
from ..annotations.ownership import PREFIX, Own
from ..outputs.geojson import COLOURS
from .java import java
from .objects import MEASURED, Changes, Core, Detection, Snapshot

_LEADING_BITS = int(PREFIX, 16)


def _text(value: Any) -> str | None:
    return None if value is None else str(value)


class Hierarchy:
    """A `PathObjectHierarchy`.

    paquo's own objects are not used: they are several times slower, and setting a measurement
    through them moves an annotation out of its parent.
    """

    def __init__(self, hierarchy: Any) -> None:
        self._hierarchy = hierarchy
        self._cores = _cores(hierarchy)
        self._annotations = list(hierarchy.getAnnotationObjects())
        self._regions = {str(one.getID()): one for one in self._annotations + self._cores}
        self._detections = {
            str(identifier): one
            for one in hierarchy.getDetectionObjects().toArray()
            if (identifier := one.getID()).getMostSignificantBits() >> 32 == _LEADING_BITS
        }

    def snapshot(self) -> Snapshot:
        annotations = list(map(_annotation, self._annotations))
        cores = [
            Core(_annotation(c), bool(c.isMissing()), _text(c.getCaseID())) for c in self._cores
        ]
        detections = (_detection(*pair) for pair in self._detections.items())
        return Snapshot(annotations, cores, [one for one in detections if one.edited])

    def apply(self, changes: Changes) -> set[str]:
        """Returns the classes of the new objects."""
        j, root = java(), self._hierarchy.getRootObject()
        classes = {new.class_name for new in changes.annotations}
        if changes.keep is not None:
            self._remove_own(changes.keep)
        for identifier in changes.drop:
            _remove(self._regions[identifier])
        for identifier, values in changes.measurements.items():
            _measure(self._regions[identifier], values)

        plane = j.ImagePlane.getDefaultPlane()
        parents: dict[str | None, Any] = dict([(None, root), *self._regions.items()])
        for new in changes.annotations:
            roi = j.GeometryTools.geometryToROI(j.WKBReader().read(new.shape.wkb), plane)
            parents[new.id] = one = j.PathObjects.createAnnotationObject(
                roi, _class(new.class_name)
            )
            one.setID(j.UUID.fromString(new.id))
            one.setName(new.name)
            one.setLocked(new.locked)
            _measure(one, new.measurements)
            parents[new.parent].addChildObject(one)
        polygon, detection, uuid = (
            j.ROIs.createPolygonROI,
            j.PathObjects.createDetectionObject,
            j.UUID.fromString,
        )
        for identifier, parent, ring, class_name, values in changes.detections:
            x, y = ring[:-1].T.copy()
            one = detection(polygon(j.Doubles(x), j.Doubles(y), plane), _class(class_name))
            one.setID(uuid(identifier))
            _measure(one, values)
            parents[parent].addChildObject(one)
            classes.add(class_name)
        return classes

    def _remove_own(self, keep: set[str]) -> None:
        """What was nested in a removed object moves up to its parent."""
        j = java()
        doomed: dict[Any, Any] = defaultdict(j.ArrayList)
        for identifier, one in self._detections.items():
            if identifier not in keep:
                if one.hasChildObjects():
                    one.getParent().addChildObjects(j.ArrayList(one.getChildObjects()))
                doomed[one.getParent()].add(one)
        for parent, children in doomed.items():
            parent.removeChildObjects(children)
        for identifier, one in self._regions.items():
            if identifier not in keep and Own.of(identifier):
                _remove(one)
            else:
                measured = one.getMeasurementList()
                for name in [name for name in measured.keySet() if name.startsWith(MEASURED)]:
                    if name != OWN_MEASUREMENT:  # all that tells an imported region for ki67qp's
                        measured.remove(name)


def _remove(one: Any) -> None:
    one.getParent().addChildObjects(java().ArrayList(one.getChildObjects()))
    one.getParent().removeChildObject(one)


def annotations_in(hierarchy: Any) -> tuple[tuple[Annotation, ...], tuple[str, ...]]:
    """The TMA cores and annotations, and a line for each thing that is left out."""
    cores = _cores(hierarchy)
    kept = [core for core in cores if not core.isMissing()] + list(hierarchy.getAnnotationObjects())
    missing = (f"{_annotation(core)}: {MISSING_CORE}" for core in cores if core.isMissing())
    detections = detections_line(int(hierarchy.getDetectionObjects().size()))
    return tuple(map(_annotation, kept)), (*missing, *detections)


def _cores(hierarchy: Any) -> list[Any]:
    grid = hierarchy.getTMAGrid()
    return [] if grid is None else list(grid.getTMACoreList())


def _annotation(one: Any) -> Annotation:
    roi = one.getROI()
    # From 0.6 on, `getGeometry` loses much of the area of about one concave polygon in 250.
    if roi.getRoiName() == "Polygon" and roi.getNumPoints() > 2:
        shape = shapely.Polygon([(p.getX(), p.getY()) for p in roi.getAllPoints().toArray()])
    else:
        shape = shapely.from_wkb(bytes(java().WKBWriter().write(roi.getGeometry())))
    names = (_text(value) for value in (one.getPathClass(), one.getName(), one.getID()))
    class_name, name, identifier = names
    return Annotation(
        shape,
        class_name,
        name,
        identifier,
        noted=not one.getMetadata().isEmpty(),
        keys=() if one.getColor() is None else (f"#{int(one.getColor()) & 0xFFFFFF:06x}",),
        plane=(int(roi.getZ()), int(roi.getT())),
        exported=bool(one.getMeasurementList().containsKey(OWN_MEASUREMENT)),
    )


def _detection(identifier: str, one: Any) -> Detection:
    roi = one.getROI()
    x, y = roi.getBoundsX(), roi.getBoundsY()
    bounds = x, y, x + roi.getBoundsWidth(), y + roi.getBoundsHeight()
    return Detection(identifier, _text(one.getPathClass()), _text(one.getName()), bounds)


@cache
def _class(name: str) -> Any:
    j = java()
    return j.PathClass.fromString(name, j.Integer(j.ColorTools.packRGB(*COLOURS[name])))


def _measure(one: Any, values: dict[str, float]) -> None:
    measured = one.getMeasurementList()
    for name, value in values.items():
        measured.put(name, float(value))
    measured.close()  # which lets objects with the same names share them
