"""No fault may cost a project any of its objects."""

import os
import random
import signal
import subprocess
import sys
import time

import pytest
from filelock import FileLock
from shapely import box

import ki67qp

from . import projects as qp

pytestmark = [pytest.mark.qupath, pytest.mark.usefixtures("qupath")]
KILLS = 50
# Writes a stored result back for ever, and says when each write starts and ends.
WRITER = """
import sys
from pathlib import Path
from ki67qp.qupath.project import Project
from ki67qp.qupath.review import Choice, Review
from ki67qp.qupath.writeback import WriteBack
from ki67qp.outputs.stored import load_stored

project = Project(Path(sys.argv[1]))
raw, _ = load_stored(Path(sys.argv[2]))
with project.locked():
    while True:
        [image] = project.images()
        review = Review("", image.read(), Choice(nuclei="all"))
        changes = WriteBack(review, raw, raw.tumour).changes()
        print(flush=True)
        image.write(changes)
        print(flush=True)
"""


@pytest.fixture
def annotated(project):
    def annotate(hierarchy):
        outer = qp.draw(hierarchy, box(10, 10, 500, 500), "Tumor")
        qp.draw(hierarchy, box(50, 50, 90, 90), "Necrosis", parent=outer).getMeasurementList().put(
            "a", 1
        )

    qp.edit(project, annotate)
    return project


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: b"", "cut short"),
        (lambda data: data[:-900] + bytes(400) + data[-500:], "QuPath cannot read"),
        (
            lambda data: data.replace(b"PathAnnotationObject", b"PathAnnotatiomObject"),
            "QuPath cannot read",
        ),
    ],
    ids=["half", "empty", "zeros", "unknown class"],
)
def test_a_damaged_data_file_is_left_alone(annotated, damage, message):
    path = annotated.parent / "data/1/data.qpdata"
    path.write_bytes(damage(path.read_bytes()))
    before = qp.hashes(annotated.parent)
    [outcome] = ki67qp.score_many(annotated)
    assert f"data.qpdata: {message}" in outcome.message.replace("the file is ", "")
    assert outcome.failed and qp.hashes(annotated.parent) == before


def test_a_save_that_qupath_did_not_finish_is_left_alone(annotated):
    path = annotated.parent / "data/1/data.qpdata"
    path.rename(path.with_name("data.qpdata.bkp"))
    assert "was stopped" in ki67qp.score_many(annotated)[0].message and not path.exists()


def test_a_second_writer_is_refused(annotated):
    before = qp.hashes(annotated.parent)
    with FileLock(annotated.with_name(".ki67qp.lock")):
        assert "another run" in ki67qp.score_many(annotated)[0].message
    assert qp.hashes(annotated.parent) == before


@pytest.mark.parametrize("changed", ["data.qpdata", "project.qpproj"])
def test_a_save_during_the_run_wins(annotated, changed):
    saved = {}

    def meanwhile(step, done, total):
        if step == "Scoring" and not saved:
            if changed == "data.qpdata":
                qp.edit(annotated, lambda h: qp.draw(h, box(1, 1, 9, 9), name="late"))
            else:
                project = qp.load(annotated)
                project.getImageList()[0].setDescription("late")
                project.syncChanges()
            saved.update(qp.hashes(annotated.parent))

    [outcome] = ki67qp.score_many(annotated, progress=meanwhile)
    assert f"{changed}: it was changed during the run" in outcome.message
    assert qp.hashes(annotated.parent) == saved


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_kills_during_a_write_back_lose_nothing(annotated):
    before = qp.objects(annotated)
    [outcome] = ki67qp.score_many(annotated, nuclei="all")
    whole, rng, midway = qp.objects(annotated), random.Random(0), 0
    command = [sys.executable, "-c", WRITER, annotated, outcome.folder / "uncorrected.npz"]
    for _ in range(KILLS):
        with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
            moments = [writer.stdout.readline() and time.perf_counter() for _ in range(3)]
            assert all(moments)
            time.sleep(rng.uniform(0, 0.6) * (moments[1] - moments[0]))
            writer.send_signal(signal.SIGKILL)
        now = qp.objects(annotated)
        assert qp.theirs(now) == before and len(now) == len(whole)
        assert len({key[:13] for key, one in now.items() if one["own"]}) == 1  # all of one run
        assert qp.load(annotated).getImageList()[0].getMetadataValue("ki67qp: status") == "ok"
        midway += annotated.with_name(".ki67qp-staging").exists()
    assert midway > 3, "too few kills fell while the files were being written"
    assert not ki67qp.score_many(annotated, force=True)[0].failed
