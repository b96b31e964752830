import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import distributed
import pandas as pd
import psutil
import pytest
from shapely import box

import ki67qp
from benchmarks.annotations import write_annotations
from benchmarks.cohort import check_whole, start, stop_after, write_cohort
from ki67qp.models import shipped

from . import projects
from .test_cli import run

# Python loads this in each new process. It makes reading one file fault, as a decoder's bug would.
FAULT = """
import ctypes, sys
def hook(event, arguments):
    if event == "open" and str(arguments[0]).endswith("001.tif") and "-c" in sys.orig_argv:
        ctypes.string_at(0)
sys.addaudithook(hook)
"""


@pytest.fixture(scope="module")
def slides(field, tmp_path_factory):
    return write_cohort([field], tmp_path_factory.mktemp("cohort") / "slides", 14)


@pytest.fixture(scope="module")
def clean(slides):
    outcomes = ki67qp.score_many(slides, slides.parent / "clean")
    assert [one.image.stem for one in outcomes if one.failed] == ["003", "013"]
    return slides.parent / "clean"


def same_results(out, clean):
    names = ["scores.csv", *(p.relative_to(clean) for p in clean.glob("*/nuclei.csv"))]
    return all((out / name).read_bytes() == (clean / name).read_bytes() for name in names)


def test_a_rerun_skips_unless_something_has_changed(save_tiff, field, tmp_path):
    slide, out = save_tiff("a.tif", field[200:600, 100:500]), tmp_path / "out"
    model = shutil.copy(shipped("default"), tmp_path / "own.onnx")
    roi = write_annotations(tmp_path / "roi.json", [("Region*", box(0, 0, 300, 300))])
    options = {"model": model, "roi": roi}

    def skipped(**more):
        options.update(more)
        [outcome] = ki67qp.score_many(slide, out, **options)
        assert not outcome.failed
        return outcome.skipped

    assert not skipped() and skipped() and skipped(threads=1, tile_px=128)
    table = (out / "scores.csv").read_bytes()
    (out / "scores.csv").unlink()
    assert skipped() and (out / "scores.csv").read_bytes() == table
    changes = [
        lambda: save_tiff("a.tif", field[201:601, 100:500]),
        lambda: write_annotations(roi, [("Region*", box(0, 0, 300, 301))]),
        lambda: model.write_bytes(model.read_bytes() + b"\x32\x01x"),  # a new doc string
        lambda: (out / "a/overlay.png").unlink(),
        lambda: options.update(hotspot_nuclei=50),
        lambda: options.update(mpp=0.49),
        lambda: options.update(outlines=True),
    ]
    for change in changes:
        change()
        assert not skipped() and skipped()
    assert not skipped(force=True)


def test_a_crash_in_a_reader_fails_that_slide_alone(slides, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(FAULT)
    monkeypatch.syspath_prepend(tmp_path)
    steps = set()
    outcomes = ki67qp.score_many(
        sorted(slides.iterdir())[:3], tmp_path / "out", progress=lambda step, *_: steps.add(step)
    )
    assert [one.failed for one in outcomes] == [False, True, False]
    assert "001.tif" in outcomes[1].message and "Segmentation" in outcomes[1].message
    assert pd.read_csv(tmp_path / "out/scores.csv")["status"][1] == "failed"
    assert {"Images", "Scoring"} <= steps


def test_a_list_names_slides_from_its_own_folder(slides, tmp_path):
    (listed := tmp_path / "list.TXT").write_text(
        f'"{slides}/000.tif"\r\n\r\n {os.path.relpath(slides, tmp_path)}/002.tif\r\ngone.svs',
        "utf-8-sig",
    )
    outcomes = ki67qp.score_many(listed, dry_run=True)
    assert [(o.image.stem, o.failed) for o in outcomes] == [("000", 0), ("002", 0), ("gone", 1)]


def test_kills_end_with_the_table_of_one_run(slides, clean, tmp_path):
    for wait, how in [(0, signal.SIGKILL), (0.05, signal.SIGINT), (0.11, signal.SIGKILL)]:
        stop_after(start(slides, tmp_path), 2, wait, how)
        assert 0 < check_whole(tmp_path) < 12
    assert sum(one.skipped for one in ki67qp.score_many(slides, tmp_path)) >= 5
    assert same_results(tmp_path, clean) and not list(tmp_path.glob(".ki67qp-*"))


def test_writes_that_fail_leave_nothing_and_can_be_resumed(slides, clean, tmp_path):
    def limit():  # as on a full disk, the system refuses to write more
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    some = sorted(slides.iterdir())[:2]
    done = run("score", *some, "--out", tmp_path, preexec_fn=limit)
    assert done.stderr.count("cannot write here") == 2 and check_whole(tmp_path) == 0
    assert not list(tmp_path.glob(".ki67qp-*"))
    ki67qp.score_many(some, tmp_path)
    assert (clean / "scores.csv").read_text().startswith((tmp_path / "scores.csv").read_text())


def test_the_child_does_not_outlive_a_killed_run(slides, tmp_path):
    with start(slides, tmp_path) as process:
        process.stdout.readline()
        [child] = psutil.Process(process.pid).children()
        process.kill()
        process.communicate(timeout=20)  # the child holds the pipe open until it has gone
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A real scheduler and two worker processes, on loopback."""
    folder = tmp_path_factory.mktemp("dask")
    shared = ["--scheduler-file", folder / "at.json", "--host", "127.0.0.1", "--no-dashboard"]
    with ExitStack() as running:

        def dask(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *shared]
            process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
            running.enter_context(process)
            running.callback(process.kill)
            return process

        dask("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")
        workers = [dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        client = running.enter_context(distributed.Client(scheduler_file=folder / "at.json"))
        client.wait_for_workers(2, timeout=60)
        yield client, workers


def test_dask_gives_the_local_results(cluster, slides, clean, tmp_path):
    address = cluster[0].scheduler.address
    done = run("score", "slides", "--out", tmp_path, "--scheduler", address, cwd=slides.parent)
    assert done.returncode == 1 and "Error: slides/003.tif: " in done.stderr
    tables = (pd.read_csv(out / "scores.csv").drop(columns="error") for out in (tmp_path, clean))
    pd.testing.assert_frame_equal(*tables, check_exact=True)


@pytest.mark.qupath
def test_dask_scores_a_project(cluster, qupath_reading_tiles, slides, clean, tmp_path):
    project = projects.new_project(tmp_path / "study", slides / "000.tif", slides / "001.tif")
    outcomes = ki67qp.score_many(project, scheduler=cluster[0])
    local = json.loads((clean / "001/result.json").read_text())
    assert outcomes[1].index_percent == pytest.approx(local["index_percent"], abs=1e-3)
    assert any(one["classification"] == "Tumor" for one in projects.objects(project, 1).values())
    assert all(one.skipped for one in ki67qp.score_many(project))
    projects.edit(project, lambda hierarchy: projects.draw(hierarchy, box(0, 0, 9, 9), "Ignore*"))
    assert [one.skipped for one in ki67qp.score_many(project)] == [False, True]


def test_dask_gives_them_when_a_worker_is_killed_midway(cluster, slides, clean, tmp_path):
    client, workers = cluster

    def kill_one(outcome):
        if outcome.image.stem == "002":
            assert all(client.processing().values())
            workers[0].kill()

    ki67qp.score_many(slides, tmp_path, scheduler=client, on_outcome=kill_one)
    assert same_results(tmp_path, clean) and len(client.nthreads()) == 1


def test_a_wrong_scheduler_is_one_error(slides, tmp_path):
    with pytest.raises(ki67qp.Ki67Error, match="dask scheduler"):
        ki67qp.score_many(slides, tmp_path / "out", scheduler="nonsense://127.0.0.1:1")
    assert not (tmp_path / "out").exists()
