"""QuPath's own classes, through paquo. This is the only import of it, and starts a JVM."""

import warnings
from functools import cache
from types import SimpleNamespace
from typing import Any

from ..errors import ProjectError

_CLASSES = (
    *(
        "java.awt.image.BufferedImage",
        "java.util.ArrayList",
        "java.util.UUID",
        "java.lang.Throwable",
    ),
    "java.lang.Integer",
    *("java.io.FileInputStream", "java.io.FileOutputStream"),
    *("org.locationtech.jts.io.WKBReader", "org.locationtech.jts.io.WKBWriter"),
    *("qupath.lib.common.ColorTools", "qupath.lib.images.ImageData", "qupath.lib.io.GsonTools"),
    *("qupath.lib.images.servers.ImageServerBuilder$ServerBuilder", "qupath.lib.io.PathIO"),
    *("qupath.lib.objects.PathObjects", "qupath.lib.objects.classes.PathClass"),
    *("qupath.lib.objects.hierarchy.PathObjectHierarchy", "qupath.lib.regions.ImagePlane"),
    *("qupath.lib.roi.GeometryTools", "qupath.lib.roi.ROIs"),
)
OLDEST = (0, 5)


@cache
def java() -> Any:
    """The classes by their short names, and QuPath's `version` as (major, minor)."""
    remedy = (
        "Install QuPath 0.5 or later from qupath.github.io, and if it is not in a usual folder set"
        " PAQUO_QUPATH_DIR to it. Slides, and the Groovy scripts, need neither"
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            from paquo import java as started
            from paquo.jpype_backend import JClass
    except (ImportError, ValueError, OSError, RuntimeError) as error:
        raise ProjectError(
            "QuPath", f"projects need it, and it does not start ({error})", remedy
        ) from error
    version = tuple(map(int, str(started.qupath_version or "0.0").split(".")[:2]))
    if version < OLDEST:
        raise ProjectError("QuPath", f"version {started.qupath_version} is too old", remedy)
    started.LogManager.setOff()  # it would print to standard output what is also raised
    classes = {name.replace("$", ".").rpartition(".")[2]: JClass(name) for name in _CLASSES}
    return SimpleNamespace(**classes, Doubles=JClass("double")[:], version=version)
