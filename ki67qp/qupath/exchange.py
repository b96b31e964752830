"""The files through which the Groovy scripts and the command line work together.

A script writes `image.qupath`, with the image's server, and `objects.geojson` beside it. It gets
back `changes.json`, and `new.geojsonl` with one feature to a line.
"""

import json
import math
from pathlib import Path
from typing import Any

from ..annotations.geojson import annotation_of
from ..errors import OnlyQuPathReads, ProjectError
from ..outputs.folder import Input
from ..outputs.geojson import encoded, feature, mapping
from ..outputs.ledger import writing
from ..slides import Served, check_opens
from ..slides.exported import TILE_PX
from ..slides.slide import LEVEL_TOLERANCE
from .data_file import check_nothing_skipped, check_whole
from .objects import Changes, Core, Detection, QuPathImage, Snapshot

SUFFIX = ".qupath"
_REMEDY = "Install the scripts again with `ki67qp install-scripts`"


class ScriptImage(QuPathImage):
    """An image that is open in QuPath."""

    def __init__(self, request: Path) -> None:
        self.path = request
        try:
            asked = json.loads(request.read_bytes())
            self.served = Served(asked["name"], asked["server"])
            self.input = Input.of_entry(asked["name"], Path(asked["project"]), asked["entry"])
            self.selected = tuple(asked["selected"])
            self._data, self._empty = asked["data"] and Path(asked["data"]), asked["empty"]
        except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
            raise ProjectError(request, f"not a script's request ({error!r})", _REMEDY) from error

    def read(self) -> Snapshot:
        # QuPath opens a damaged file as an empty image, and the script's save would make that last.
        if self._data and check_whole(self._data) and self._empty:
            check_nothing_skipped(self._data)
        snapshot, path = Snapshot([], [], []), self.path.with_name("objects.geojson")
        try:
            features = json.loads(path.read_bytes())["features"]
            for one in features:
                stated = one["properties"]
                if one["geometry"] is None:
                    found = Detection(
                        one["id"], stated.get("classification"), stated.get("name"), one["bbox"]
                    )
                    snapshot.edited.extend([found] * found.edited)
                elif stated["objectType"] == "tmaCore":
                    core = Core(annotation_of(one), stated["isMissing"], stated.get("patient"))
                    snapshot.cores.append(core)
                else:
                    snapshot.annotations.append(annotation_of(one))
        except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
            raise ProjectError(path, f"not a script's objects ({error!r})", _REMEDY) from error
        return snapshot

    def write(self, changes: Changes) -> None:
        with writing(self.path.parent), self.path.with_name("new.geojsonl").open("wb") as file:
            for new in changes.annotations:
                shape = mapping(new.shape)
                one = feature("annotation", shape, new.class_name, new.measurements, new.name)
                one["properties"]["isLocked"] = new.locked
                file.write(encoded(one | {"id": new.id, "parent": new.parent}) + b"\n")
            for identifier, parent, ring, class_name, measurements in changes.detections:
                geometry = {"type": "Polygon", "coordinates": [ring.tolist()]}
                one = feature("detection", geometry, class_name, measurements)
                file.write(encoded(one | {"id": identifier, "parent": parent}) + b"\n")
        keep = None if changes.keep is None else sorted(changes.keep)
        stated = {"measurements": changes.measurements, "metadata": changes.metadata}
        self._answer({"keep": keep, "drop": sorted(changes.drop), **stated})

    def check_pixels(self, finest_mpp: float, mpp: float | None) -> None:
        """If only QuPath can read the image, ask the script to export it and to call again."""
        try:
            check_opens(self.served)
        except OnlyQuPathReads as error:
            size = mpp or max(self.served.mpp or [math.inf])
            downsample = max(1, int(finest_mpp / size * LEVEL_TOLERANCE))
            self._answer(
                {"export": {"downsample": downsample, "tile": TILE_PX, "reason": error.args[1]}}
            )
            raise

    def _answer(self, content: dict[str, Any]) -> None:
        with writing(self.path.parent):
            self.path.with_name("changes.json").write_text(json.dumps(content), encoding="utf-8")
