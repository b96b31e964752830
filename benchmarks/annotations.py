"""Annotation files for the benchmarks and tests."""

import json
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import shapely


def write_annotations(path: Path, classed: Iterable[tuple[str, shapely.Geometry]]) -> Path:
    """Save shapes as QuPath exports them."""
    features = [
        {
            "type": "Feature",
            "geometry": shape.__geo_interface__,
            "properties": {"objectType": "annotation", "classification": {"name": name}},
        }
        for name, shape in classed
        if not shape.is_empty
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def write_marks(path: Path, marks: pd.DataFrame) -> Path:
    marks[["x", "y", "class"]].to_csv(path, index=False)
    return path
