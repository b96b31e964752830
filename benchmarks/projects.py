"""Time and peak memory of the work with QuPath projects (Linux). paquo must find QuPath.

python -m benchmarks.projects [--shared ../shared]
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
import shapely.affinity

import ki67qp
from ki67qp.maps import Heatmap
from ki67qp.qupath.project import Project
from ki67qp.qupath.review import Choice, Review
from ki67qp.qupath.writeback import WriteBack
from tests.projects import new_project, start_qupath

from .mosaic import FIELD_PX, write_mosaic


def write_back(folder: Path, slide: Path, count: int) -> str:
    """Write the nuclei and regions of one real field, repeated until there are `count` nuclei."""
    one = ki67qp.score(slide)
    side = int(np.ceil(np.sqrt(count / len(one.nuclei))))
    shifts = (FIELD_PX + 8) * np.array(list(np.ndindex(side, side)))
    nuclei = pd.concat(
        one.nuclei.assign(x=one.nuclei["x"] + x, y=one.nuclei["y"] + y) for x, y in shifts
    )
    parts = [
        shapely.affinity.translate(part, *shift) for shift in shifts for part in one.tumour.geoms
    ]
    size = [side * (FIELD_PX + 8)] * 2
    result = replace(
        one,
        nuclei=nuclei[:count].sort_values(["y", "x"], ignore_index=True),
        tumour=shapely.MultiPolygon(parts),
        tissue=Heatmap(np.ones((1, 1), bool), (0, 0), size[0]),
        provenance={**one.provenance, "size_px": size},
    )
    start_qupath()
    project, seconds = Project(new_project(folder, slide)), []
    for _ in range(2):
        [image], start = project.images(), time.perf_counter()
        review = Review("", image.read(), Choice(nuclei="all"))
        image.write(WriteBack(review, result, result.tumour).changes())
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        seconds.append(f"{time.perf_counter() - start:.1f} s, {peak:.1f} GB")
    return f"{count:,} nuclei: written and saved in {seconds[0]}; read and replaced in {seconds[1]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    shared = parser.parse_args().shared
    with tempfile.TemporaryDirectory() as name:
        field = write_mosaic(shared, Path(name, "field.tif"), (FIELD_PX, FIELD_PX))
        for count in (100_000, 1_000_000):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                print(pool.submit(write_back, Path(name, str(count)), field, count).result())


if __name__ == "__main__":
    main()
