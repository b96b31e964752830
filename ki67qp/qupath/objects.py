"""What is read from an image's objects, and what is to be changed in them.

All decisions are made on these plain values. A project's files and the Groovy scripts only have to
give a `Snapshot` and to carry out `Changes`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from ..annotations import Annotation, Annotations
from ..annotations.ownership import Own, label_of, signature
from ..outputs.folder import Input
from ..slides import Served

# The start of the name of each measurement and metadata key that ki67qp writes.
MEASURED = "ki67qp: "


class Core(NamedTuple):
    """A TMA core."""

    annotation: Annotation
    missing: bool
    patient: str | None


class Detection(NamedTuple):
    """One of ki67qp's own detections, as it now is."""

    id: str
    class_name: str | None
    name: str | None
    bounds: Sequence[float]

    @property
    def edited(self) -> bool:
        own = Own.of(self.id)
        return not own or own.signature != signature(
            label_of(self.class_name, self.name), self.bounds
        )


@dataclass(frozen=True)
class Snapshot:
    annotations: list[Annotation]
    cores: list[Core]
    edited: list[Detection]


class New(NamedTuple):
    """An annotation to add. A `parent` of None is the image itself."""

    id: str
    parent: str | None
    shape: shapely.Geometry
    class_name: str
    measurements: dict[str, float]
    name: str | None = None
    locked: bool = False


class NewDetection(NamedTuple):
    id: str
    parent: str | None
    ring: NDArray[np.float64]  # closed
    class_name: str
    measurements: dict[str, float]


@dataclass(frozen=True)
class Changes:
    """With `keep`, ki67qp's other objects and its earlier measurements and metadata are removed."""

    keep: set[str] | None
    measurements: dict[str, dict[str, float]]  # by the ID of an object that stays
    metadata: dict[str, str]
    annotations: list[New] = field(default_factory=list)  # parents first
    detections: Iterator[NewDetection] = field(default_factory=lambda: iter(()))
    drop: set[str] = field(default_factory=set)  # annotations to remove, even without `keep`


class QuPathImage(ABC):
    """An image, and the way to its objects."""

    input: Input
    served: Served

    @abstractmethod
    def read(self) -> Snapshot: ...

    def annotations(self) -> Annotations:
        return Annotations(self.input.name, tuple(self.read().annotations))

    @property
    def metadata(self) -> dict[str, Any]:
        """What its project notes about it."""
        return {}

    def signature(self) -> str | None:
        """Stands for its saved objects. None if they may differ from what is saved."""
        return None

    @abstractmethod
    def write(self, changes: Changes) -> None:
        """Carry out all the changes to what was last read, or none."""
