"""What the work with QuPath needs that can be checked without it."""

import os
import sys

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import ki67qp
from ki67qp.geometry import Box
from ki67qp.slides import Served, open_slide
from ki67qp.slides.plain import ArrayReader
from ki67qp.slides.transformed import Cropped, Turned

from .projects import fixture_copy, hashes
from .test_cli import run


def builder(path, size=(1000, 760), args=(), provider="bioformats.BioFormatsServerBuilder"):
    source = {"builderType": "uri", "providerClassName": provider, "uri": path.as_uri()}
    return source | {"args": list(args), "metadata": {"width": size[0], "height": size[1]}}


@given(st.integers(0, 3), st.integers(0, 10**6))
def test_any_box_of_a_turned_crop(quarters, seed):
    rng = np.random.default_rng(seed)
    rgb = rng.integers(0, 256, (40, 50, 3), np.uint8)
    reader = Turned(Cropped(ArrayReader(rgb, ""), Box(3, 5, 47, 31)), quarters)
    (x0, x1), (y0, y1) = (sorted(rng.choice(n + 1, 2, replace=False)) for n in reader.levels[0][:2])
    expected = np.rot90(rgb[5:31, 3:47], -quarters)[y0:y1, x0:x1]
    np.testing.assert_array_equal(reader.read(0, Box(x0, y0, x1, y1)), expected)


@pytest.mark.parametrize("layout", [{"tile": (256, 256)}, {"rowsperstrip": 2000}], ids=str)
def test_a_series_is_chosen(field, tmp_path, layout):
    with tifffile.TiffWriter(path := tmp_path / "two é.ome.tif") as tiff:
        for rgb in (field, field[:500, 100:]):
            tiff.write(rgb, **layout)
    with open_slide(Served("b", builder(path, (900, 500), ["--series", "1"])), 0.5) as slide:
        np.testing.assert_array_equal(slide.reader.read(0, slide.box), field[:500, 100:])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"builderType": "affine"}, "of the type affine"),
        ({"uri": "https://example.org/1"}, "from https"),
        ({"providerClassName": "omero.Builder"}, "omero.Builder"),
        ({"args": ["--order", "BGR"]}, "--order BGR"),
        ({"metadata": {"width": 2000, "height": 1520}}, "knows it as 2000 x 1520"),
        ({"uri": "file:/gone/a.tif"}, "has moved"),
        ({"metadata": {}}, "damaged"),
    ],
)
def test_what_would_give_other_pixels_is_refused_by_name(slide, change, message):
    with (
        pytest.raises(ki67qp.Ki67Error, match=message),
        open_slide(Served("a", builder(slide) | change)),
    ):
        pass


def test_without_qupath_a_project_gets_a_message_and_slides_are_scored(slide, tmp_path):
    (project := tmp_path / "project.qpproj").write_text('{"images": []}')
    nowhere = os.environ | {"PAQUO_QUPATH_DIR": str(tmp_path)}
    done = run("score", project, slide, "--out", tmp_path / "out", env=nowhere)
    assert done.returncode == 1 and "Install QuPath" in done.stderr and "Ki-67 index" in done.stdout


@pytest.mark.parametrize("content", ["", "[]", '{"images": [{}]}', "[" * 10**5], ids=range(4))
def test_a_file_that_is_no_project(tmp_path, content):
    (project := tmp_path / "project.qpproj").write_text(content)
    assert "project.qpproj: not a QuPath project" in ki67qp.score_many(project)[0].message


def test_a_projects_options_are_refused_for_a_slide(slide, tmp_path):
    assert (
        "only in a QuPath project" in run("score", slide, "--out", tmp_path, "--region", "a").stderr
    )


def test_relinking_takes_no_doubtful_file(shared, tmp_path):
    project = fixture_copy(shared, "0.6.0", "project", tmp_path)
    before = hashes(project.parent)
    (tmp_path / "in/again").mkdir(parents=True)
    for name in ("ki67.png", "unopened.png", "again/unopened.png"):
        tifffile.imwrite(tmp_path / "in" / name, np.zeros((9, 9, 3), np.uint8))
    done = run("relink", project, tmp_path / "in")
    assert done.returncode == 1 and "800 x 600" in done.stderr and "2 files named" in done.stderr
    found = ki67qp.relink(project, shared / "qupath/0.6.0/images", dry_run=True)
    assert [path.name for path in found.values()] == ["ki67.png", "unopened.png"]
    assert hashes(project.parent) == before


def test_the_scripts_are_installed_for_this_python_and_edits_are_kept(tmp_path):
    (tmp_path / "QuPath/v0.6").mkdir(parents=True)
    home = os.environ | {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path)}
    assert run("install-scripts", env=home).returncode == 0
    folder = tmp_path / "QuPath/v0.6/scripts/ki67qp"
    assert len(list(folder.glob("*.groovy"))) == 6
    assert sys.executable.replace("\\", "\\\\") in (folder / "Ki67qp.library").read_text()
    (folder / "rescore.groovy").write_text("mine")
    assert "has been edited" in run("install-scripts", env=home).stderr
    assert (folder / "rescore.groovy").read_text() == "mine"
