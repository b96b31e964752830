"""Run each block of `ki67qp` commands or Python in the manual, on files of the names it uses."""

import importlib.util
import json
import re
import shlex
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import shapely
import tifffile
import typer
from PIL import Image
from typer.testing import CliRunner

import ki67qp
from benchmarks.annotations import write_annotations
from ki67qp.cli import app
from ki67qp.cli.fitting import DECLINED
from ki67qp.geometry import Box

from . import annotation_files as formats
from . import projects
from .stand_ins import darkness_model
from .test_own_models import WSINFER

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# What needs a cluster, a GPU or a training run is only parsed.
ELSEWHERE = re.compile(r"--scheduler|SLURMCluster|--device|trained/")


def blocks():
    for page in PAGES:
        found = re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.S | re.M)
        for number, (kind, text) in enumerate(found, 1):
            marks = [pytest.mark.qupath] * ("qpproj" in text)
            yield pytest.param(kind, text, id=f"{page.stem}-{number}", marks=marks)


@pytest.fixture(scope="module")
def files(field, tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    for name in ("slides", "annotations", "home/QuPath/v0.6"):
        (folder / name).mkdir(parents=True)
    control = np.pad(field[300:400, 200:300], ((0, 316), (250, 0), (0, 0)), constant_values=242)
    rgb, head = (
        np.hstack([field[200:616, 100:516], control]),
        "Aperio Image Library v12\nx|MPP = 0.5",
    )
    for name in ("case", "case1", "case2", "slides/a"):
        tifffile.imwrite(
            folder / f"{name}.svs", rgb, tile=(256, 256), description=head, metadata=None
        )
    Image.fromarray(rgb).save(folder / "photo.jpg")
    (folder / "list.txt").write_text("case1.svs\ncase2.svs")
    ki67qp.score_many(folder / "case.svs", folder / "results")

    tumour = ki67qp.score(rgb, mpp=0.5).tumour
    squares = [shapely.box(*tile) for tile in Box(0, 0, 416, 416).tiles(208)]
    classed = [("Tumor", s & tumour) for s in squares] + [("Stroma", s - tumour) for s in squares]
    for name in ("case1", "case2", "corrections", "pathologist", "annotations/a"):
        write_annotations(folder / f"{name}.geojson", classed)
    write_annotations(folder / "regions.geojson", [("Region*", shapely.box(0, 0, 400, 400))])
    (folder / "manual.csv").write_text("Case;Ki-67;Grade\ncase;20 %;2\na;9;1")
    (folder / "case.xml").write_text(formats.aperio(formats.layer(formats.region())))
    (folder / "crop.xml").write_text(formats.cell_counter(("Positive", [(5, 5)])))
    darkness_model(folder / "exported.onnx")
    (folder / "config.json").write_text(json.dumps(WSINFER))
    return folder


@pytest.mark.parametrize(("kind", "text"), list(blocks()))
def test_a_block(kind, text, files, tmp_path, monkeypatch, request):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "here"))
    monkeypatch.setenv("HOME", str(files / "home"))
    if "qpproj" in text:
        request.getfixturevalue("qupath_reading_tiles")
        study = projects.new_project(Path.cwd() / "study", Path.cwd() / "case1.svs")
        for name, side in [("Tumor bed", 400), ("Tumor", 200)]:
            projects.edit(
                study, lambda h, n=name, s=side: projects.draw(h, shapely.box(0, 0, s, s), n)
            )
        ki67qp.score_many(study)
    if kind == "python":
        matplotlib.use("agg")
        code = compile(text, "the manual", "exec")
        if not ELSEWHERE.search(text):
            exec(code, {"ki67qp": ki67qp})
        return
    for line in text.replace("\\\n", "").splitlines():
        match shlex.split(line, comments=True):
            case ["ki67qp", name, *arguments] if ELSEWHERE.search(line):
                typer.main.get_command(app).commands[name].make_context(name, arguments)
            case ["ki67qp", *arguments]:
                done = CliRunner().invoke(app, arguments, catch_exceptions=False)
                assert done.exit_code in (0, DECLINED), done.output
                if done.exit_code == DECLINED:  # so no model was written for the next line
                    return
            case ["python", "-m", module, *_]:
                assert importlib.util.find_spec(module)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_manual_names_every_option_and_public_name():
    manual = "".join(page.read_text() for page in PAGES)
    for name, command in typer.main.get_command(app).commands.items():
        options = [one for p in command.params for one in p.opts if one.startswith("--")]
        stamped = [
            o for o in options if name == "model" and f"`{o[2:].replace('-', '_')}`" in manual
        ]
        assert [one for one in (name, *options) if one not in manual and one not in stamped] == []
    assert [
        name for name in ki67qp.__all__ if f"`{name}" not in (ROOT / "docs/api.md").read_text()
    ] == []
