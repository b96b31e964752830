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
from tests.test_groovy import Editor

from .speed import FIELD_PX, time_command, write_mosaic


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


def interfaces(folder: Path, slide: Path) -> str:
    start_qupath()
    project, times = new_project(folder, slide), {}
    for name, arguments in {
        "score": ["score"],
        "score, all nuclei": ["score", "--nuclei", "all"],
        "rescore, all nuclei": ["rescore"],
    }.items():
        times[name] = time_command(*arguments, project)[0]
    editor = Editor(new_project(folder / "other", slide), ki67qp.install_scripts(folder))
    for name, arguments in {
        "score script": ["score_image"],
        "score script, all nuclei": ["score_image", "--nuclei", "all"],
        "rescore script, all nuclei": ["rescore"],
    }.items():
        start = time.perf_counter()
        editor.run(*arguments)
        times[name] = time.perf_counter() - start
    return f"{slide.stem}: " + "; ".join(f"{name} {value:.1f} s" for name, value in times.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    shared = parser.parse_args().shared
    with tempfile.TemporaryDirectory() as name:
        small, large = (Path(name, f"{fields * FIELD_PX}.tif") for fields in (1, 8))
        write_mosaic(shared, small, 1, 1, 1)
        write_mosaic(shared, large, 8, 1, 8)
        jobs = [(write_back, small, 100_000), (write_back, small, 1_000_000)]
        for number, (job, *arguments) in enumerate(
            [*jobs, (interfaces, small), (interfaces, large)]
        ):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                print(pool.submit(job, Path(name, str(number)), *arguments).result(), flush=True)


if __name__ == "__main__":
    main()
