"""Seconds for each feature through each interface, small and large (Linux).

python -m benchmarks.features [--shared ../shared]

The last two columns need paquo to find a QuPath with Groovy.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas as pd
import shapely

import ki67qp
from ki67qp.geometry import Box
from ki67qp.qupath.java import java
from tests import projects
from tests.test_groovy import Editor

from .annotations import write_annotations, write_marks
from .mosaic import write_mosaic
from .speed import time_command

# The papers' methods are so much slower that their large image is smaller.
SIDES = {"small": (1024, 1024), "large": (8192, 2048)}


def timed(work: Callable[..., object], *arguments: object, **options: object) -> float:
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def command(*arguments: object) -> float:
    return time_command(*arguments)[0]


def on_files(slide: Path, other: Path, regions: Path) -> dict[tuple[str, str], float]:
    out, near = slide.with_name("out"), slide.with_name
    result, score = ki67qp.score(slide), partial(command, "score", "--force", "--out")
    marks, half = write_marks(near("marks.csv"), result.nuclei), result.tumour.envelope.buffer(-99)
    roi = write_annotations(near("roi.geojson"), [("Region*", half)])
    times = {
        ("score", "API"): timed(lambda: ki67qp.score(slide).scores),
        ("score, every outline", "API"): timed(ki67qp.score_many, slide, near("a"), outlines=True),
        ("score, every outline", "CLI"): score(near("b"), slide, "--outlines"),
        ("score", "CLI"): score(out, slide),
        ("score, finished", "API"): timed(ki67qp.score_many, slide, out),
        ("score, finished", "CLI"): command("score", slide, "--out", out),
    }
    for name, truth in {"evaluate regions": regions, "evaluate nuclei": marks}.items():
        times[name, "API"] = timed(ki67qp.evaluate, result, truth)
        times[name, "CLI"] = command("evaluate", out / slide.stem, truth)
    times["with its report", "API"] = timed(
        lambda: ki67qp.evaluate(result, regions).save(near("c"))
    )
    times["with its report", "CLI"] = command(
        "evaluate", out / slide.stem, regions, "--out", near("d")
    )
    times["rescore", "API"] = timed(lambda: result.rescore(roi=roi).scores)
    times["rescore", "CLI"] = command("rescore", out, "--roi", roi)
    times["convert", "API"] = timed(ki67qp.convert, marks, near("a.geojson"))
    times["convert", "CLI"] = command("convert", marks, near("b.geojson"))
    times["adapt", "API"] = timed(ki67qp.adapt, [(slide, regions)], near("a.onnx"))
    times["adapt", "CLI"] = command("adapt", slide, regions, "--out", near("b.onnx"))
    for method in ("ptm-net", "dcis"):
        times[method, "API"] = timed(ki67qp.score, other, method=method)
        times[method, "CLI"] = score(near(method), other, "--method", method)
    return times


def in_qupath(slide: Path, other: Path, regions: Path) -> dict[tuple[str, str], float]:
    def draw(hierarchy: object) -> None:
        for one in ki67qp.read_annotations(regions):
            projects.draw(hierarchy, one.geometry, one.class_name)

    scripts, times = ki67qp.install_scripts(slide.parent), {}
    project, opened = (projects.new_project(slide.with_name(name), slide) for name in "pq")
    editor = Editor(opened, scripts)
    editor.run("score_image", "--dry-run")  # which starts Groovy
    for name, verb, options in [
        ("score, every outline", "score", ["--nuclei", "all"]),
        ("score", "score", []),
        ("rescore", "rescore", []),
    ]:
        if name == "score":  # anew, without all those nuclei to remove
            project, opened = (projects.new_project(slide.with_name(n), slide) for n in "rs")
            editor = Editor(opened, scripts)
        times[name, "Project"] = command(verb, project, *options)
        times[name, "Groovy"] = timed(
            editor.run, "score_image" if verb == "score" else verb, *options
        )
    command("score", project)
    times["score, finished", "Project"] = command("score", project)
    projects.edit(project, draw)
    draw(editor.hierarchy)
    times["evaluate regions", "Project"] = command("evaluate", project, project)
    times["evaluate regions", "Groovy"] = timed(editor.run, "evaluate")
    times["with its report", "Project"] = command(
        "evaluate", project, project, "--out", slide.with_name("e")
    )
    times["convert", "Project"] = command("convert", project, slide.with_name("c.geojson"))
    times["adapt", "Project"] = command("adapt", slide, project, "--out", slide.with_name("c.onnx"))
    times["adapt", "Groovy"] = timed(editor.run, "adapt")
    project, opened = (projects.new_project(slide.with_name(name), other) for name in "tu")
    for method in ("ptm-net", "dcis"):
        times[method, "Project"] = command("score", project, "--method", method)
        times[method, "Groovy"] = timed(
            Editor(opened, scripts).run, "score_image", "--method", method
        )
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    shared, ways, times = parser.parse_args().shared, [on_files], {}
    with suppress(ki67qp.Ki67Error):
        java()
        ways.append(in_qupath)
    for size, sides in SIDES.items():
        with tempfile.TemporaryDirectory() as folder:
            slides = [
                write_mosaic(shared, Path(folder, f"{n}.tif"), (side, side))
                for n, side in enumerate(sides)
            ]
            squares = [
                shapely.box(*tile) for tile in Box(0, 0, *sides[:1] * 2).tiles(sides[0] // 4)
            ]
            classed = zip(["Tumor", "Stroma"] * 8, squares, strict=True)
            regions = write_annotations(Path(folder, "regions.geojson"), classed)
            for way in ways:
                times |= {(*key, size): seconds for key, seconds in way(*slides, regions).items()}
    print(pd.Series(times).unstack([1, 2], sort=False).round(1).to_string())


if __name__ == "__main__":
    main()
