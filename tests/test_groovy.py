"""The Groovy scripts, on QuPath's own classes and the Groovy that it ships.

Only the script editor is missing: the tests hand a script the project and the image in its place.
"""

import os
import sys
import threading
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy import ndimage
from shapely import box, multipoints, set_precision

import ki67qp
from ki67qp.clipping import snapped
from ki67qp.maps import Heatmap
from ki67qp.models import load_model

from . import projects as qp

pytestmark = [pytest.mark.qupath, pytest.mark.usefixtures("qupath")]


class Editor:
    """Has a project open, and its first image."""

    def __init__(self, path, scripts):
        self.path, self.scripts, self.project = path, scripts, qp.load(path)
        self.data = self.project.getImageList()[0].readImageData()
        self.hierarchy, self.log = self.data.getHierarchy(), qp.J("java.io.StringWriter")()

    def run(self, name, *options):
        shell = qp.J("groovy.lang.GroovyShell")()
        for variable, value in {"project": self.project, "data": self.data}.items():
            shell.setVariable(variable, value)
        shell.setVariable("out", qp.J("java.io.PrintWriter")(self.log, True))
        shell.evaluate("getProject = { project }; getCurrentImageData = { data }")
        script = (self.scripts / f"{name}.groovy").read_text("ascii")
        shell.evaluate(script.replace("options = []", f"options = {list(options)}"))
        return str(self.log.toString())

    def fails(self, name, *options):
        with pytest.raises(qp.J("java.lang.Exception")) as raised:
            self.run(name, *options)
        return str(raised.value.getMessage())


@pytest.fixture
def scripts(tmp_path, monkeypatch):
    try:
        qp.J("groovy.lang.GroovyShell")
    except TypeError:
        pytest.skip("this QuPath has no Groovy")
    (python := tmp_path / "Zoë's $env").symlink_to(sys.prefix, target_is_directory=True)
    monkeypatch.setattr(
        sys, "executable", str(python / Path(sys.executable).relative_to(sys.prefix))
    )
    return ki67qp.install_scripts(tmp_path / "скрипты 1")


@pytest.fixture
def editor(project, scripts):
    return Editor(project, scripts)


def summary(found):
    """What does not depend on the run or on who wrote it."""
    return sorted(
        (
            one["type"],
            one["classification"],
            one["locked"],
            round(one["area"]),
            found.get(one["parent"], {}).get("classification") or "",
            sorted((k, round(float(v), 3)) for k, v in one["measurements"].items()),
        )
        for one in found.values()
    )


def test_a_script_writes_what_the_command_writes(editor, slide, tmp_path):
    for _ in range(2):
        log = editor.run("score_image", "--nuclei", "all")
    assert "Scoring: 100 %" in log and "Ki-67 index" in log and "corrected" not in log
    ki67qp.score_many(other := qp.new_project(tmp_path / "other", slide), nuclei="all")
    assert summary(qp.objects(editor.path)) == summary(qp.objects(other))
    metadata = [dict(qp.load(p).getImageList()[0].getMetadataMap()) for p in (editor.path, other)]
    assert metadata[0] == metadata[1] and metadata[0]
    assert "corrected" not in ki67qp.rescore(editor.path)[0].message


def test_the_selection_then_corrections_then_evaluation(editor, field):
    assert "Select the" in editor.fails("score_selection")
    assert "holds no results" in editor.fails("rescore")
    area = box(100, 0, 900, 700)
    selected = qp.draw(editor.hierarchy, area)
    editor.hierarchy.getSelectionModel().setSelectedObject(selected)
    editor.run("score_selection", "--nuclei", "all")
    expected = ki67qp.score(field, mpp=0.5, roi=area)

    def saved(name):
        return float(
            qp.objects(editor.path)[str(selected.getID())]["measurements"][f"ki67qp: {name}"]
        )

    assert saved("positive") == expected.positive
    nucleus = qp.own(editor.hierarchy, "Tumor: Negative")[0]
    nucleus.setPathClass(qp.path_class("Tumor: Positive"))
    editor.run("rescore")
    assert saved("positive") == expected.positive + 1 and str(nucleus.getID()) in qp.objects(
        editor.path
    )

    assert "no drawn region" in editor.fails("evaluate")
    qp.draw(editor.hierarchy, truth := box(100, 100, 600, 600), "Tumor")
    dice = ki67qp.evaluate(expected, truth)["dice"]
    assert f"dice: {dice:.3f}" in editor.run("evaluate")
    assert qp.load(editor.path).getImageList()[0].getMetadataValue("ki67qp: dice") == str(
        round(dice, 4)
    )


def test_the_project_goes_on_past_a_damaged_image(slide, save_tiff, field, scripts, tmp_path):
    slides = [slide, save_tiff("b.tif", field[:400]), save_tiff("c.tif", field[400:])]
    path = qp.new_project(tmp_path / "p", *slides)
    qp.edit(path, lambda hierarchy: qp.draw(hierarchy, box(0, 0, 9, 9)), 1)
    damaged = path.parent / "data/2/data.qpdata"
    damaged.write_bytes(content := damaged.read_bytes()[:-600])
    editor = Editor(path, scripts)
    unsaved = qp.draw(editor.hierarchy, box(0, 0, 9, 9))
    assert "1 of the images" in editor.fails("score_project", "--method", "ptm-net")
    assert "cut short" in str(editor.log.toString()) and damaged.read_bytes() == content
    assert str(unsaved.getID()) in qp.objects(path, 0) and len(qp.objects(path, 2)) > 1


@pytest.mark.parametrize("zoom", [1, 2])
def test_pixels_that_only_qupath_reads_are_exported(
    save_tiff, field, result, scripts, tmp_path, zoom
):
    rgb = cv2.resize(field, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
    builder = qp.J("images.servers.TransformedServerBuilder")(
        qp.server_of(save_tiff("a.tif", rgb, mpp=0.5 / zoom))
    )
    pyramid = qp.J("images.servers.ImageServers").pyramidalize(builder.build(), 1, 4)
    editor = Editor(qp.new_project(tmp_path / "p", pyramid), scripts)
    assert "of the type pyramidize" in ki67qp.score_many(editor.path)[0].message
    log = editor.run("score_image")
    assert "Exporting pixels" in log and f"{result.positive} of" in log
    area = sum(
        one["area"] for one in qp.objects(editor.path).values() if one["classification"] == "Tumor"
    )
    assert area == pytest.approx(result.tumour.area * zoom**2, rel=0.01)


def test_adapting(editor, result):
    editor.run("score_image")
    assert "No image has" in editor.fails("adapt")
    dab = result.nuclei["dab_od"]
    for name, rows in {"Positive": dab > 0.9, "Negative": dab <= 0.9}.items():
        qp.draw(editor.hierarchy, multipoints(result.nuclei.loc[rows, ["x", "y"]]), name)
    assert "adopted" in editor.run("adapt")
    threshold = load_model(editor.path.parent / "ki67qp/adapted.onnx").spec.dab_threshold
    assert threshold == pytest.approx(0.9, abs=0.05)


def test_the_commands_errors_are_shown(editor):
    assert editor.fails("score_image", "--mpp", "40").startswith("Error: ")
    assert not qp.objects(editor.path)


@pytest.mark.skipif(os.name != "posix", reason="looks for child processes")
@pytest.mark.parametrize("action", ["cancel", "edit"])
def test_an_interruption_changes_nothing(editor, action):
    script, me = qp.J("java.lang.Thread").currentThread(), qp.J("java.lang.ProcessHandle").current()

    def meanwhile():
        while not me.children().count():
            time.sleep(0.02)
        script.interrupt() if action == "cancel" else qp.draw(editor.hierarchy, box(0, 0, 9, 9))

    (other := threading.Thread(target=meanwhile)).start()
    with pytest.raises((qp.J("java.lang.Exception"), InterruptedError)):
        editor.run("score_image")
    other.join()
    assert (
        me.children().count() == 0
        and not qp.own(editor.hierarchy, "Tumor")
        and not qp.objects(editor.path)
    )


def test_concave_regions_reach_the_command_whole(save_tiff, field, scripts, tmp_path):
    slide = save_tiff("a.tif", np.tile(field, (3, 3, 1)))
    editor = Editor(qp.new_project(tmp_path / "p", slide), scripts)
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(300, 300)), 2)
    blobs = snapped(Heatmap(noise, (0, 0), 7.31).above(0.03), box(0, 0, 2200, 2200))
    for blob in blobs.geoms:
        qp.draw(editor.hierarchy, set_precision(blob, 0.25), "Bed")
    editor.run("score_image", "--region", "Bed")
    area = qp.own(editor.hierarchy, "Region*")[0].getROI().getArea()
    assert area == pytest.approx(blobs.area, rel=1e-3)
