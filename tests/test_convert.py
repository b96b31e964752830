"""Converting annotations, reading them from projects, and using any format as a region."""

import subprocess
import sys

import numpy as np
import pytest
import shapely
from shapely import box

import ki67qp
from ki67qp.adaptation.annotated import marked_scenes
from ki67qp.annotations import Frame
from ki67qp.methods.loop import TileLoop

from . import annotation_files as make
from . import projects as qp
from .annotation_files import aperio, feature, geojson, layer, region
from .test_annotations import BOX, VERSIONS, check_as_expected, picture
from .test_cli import run


def test_the_command_lists_classes_and_what_it_left_out(write, tmp_path):
    path = write(aperio(layer(region(), region(Type=9)), layer(region([(1, 1)], Type=5), Id=2)))
    out = tmp_path / "out.geojson"
    options = "--class", "1=tumour", "--class", "7=Stroma", "--offset-px", "-5", "5", "--scale", "2"
    assert run("convert", path, out, *options).stdout.splitlines() == [
        "Tumor: 1 region",
        "unclassified (layer 2, #ff0000): 1 point",
        "left out region 1 of layer 1: its type, '9', is not known",
        "the class mapping's '7' matches nothing",
        f"Wrote {out}",
    ]
    assert ki67qp.read_annotations(out)[0].geometry.bounds == (15, 25, 215, 225)
    before, again = out.read_bytes(), run("convert", path, out)
    assert again.returncode == 1 and "exists" in again.stderr and out.read_bytes() == before


def test_help_needs_no_numerical_library():
    code = "import sys, ki67qp.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_any_format_is_a_region(write, save_tiff, field, tmp_path, caplog):
    slide = save_tiff("a.tif", field[:380, :500], extratags=make.NDPI_TAGS)
    pixels = np.zeros((38, 50), bool)
    pixels[1:11, 1:11] = True
    xml = write(aperio(layer(region(), region([(1, 1)], Type=5))))
    placed = make.ndpa(make.freehand(np.add(make.SQUARE, (250, 190))))
    for roi in (
        xml,
        write(picture(pixels), "m.png"),
        write(placed, "a.ndpa"),
        ki67qp.read_annotations(xml),
    ):
        assert ki67qp.score(slide, roi=roi).roi.equals(BOX)
    assert "marks.xml: left out point 'layer 1' at 1, 1: a region needs an area" in caplog.text

    other = save_tiff("b.tif", field[:200, :500])
    done = ki67qp.score_many([slide, other], tmp_path / "out", roi=tmp_path / "m.png")
    assert [one.failed for one in done] == [False, True] and "50 x 38 px" in done[1].message


def test_the_command_tells_once_what_a_region_left_out(write, save_tiff, field):
    slides = [save_tiff(name, field[:200, :200]) for name in ("a.tif", "b.tif")]
    done = run("score", *slides, "--dry-run", "--roi", write(aperio(layer(region(), region([])))))
    assert done.returncode == 0 and done.stderr.count("left out") == 1


@pytest.mark.parametrize(
    "content", ["<annotations><ndpviewstate>", picture(np.zeros((4, 4), bool)), "x,y\n1,1\n"]
)
def test_a_bad_region_stops_a_run_before_it_starts(write, tmp_path, content):
    with pytest.raises(ki67qp.Ki67Error, match="roi: "):
        ki67qp.score_many("a.svs", tmp_path / "out", roi=write(content, "roi"))
    assert not (tmp_path / "out").exists()


def test_a_region_for_another_pixel_size_is_refused(write, slide):
    with pytest.raises(ki67qp.Ki67Error, match=r"pixels of 0\.25"):
        ki67qp.score(slide, roi=write(aperio(layer(region()), mpp=0.25)))


def test_adaptation_takes_any_format(write, slide):
    path = write(make.cell_counter(("", [(5, 5)]), ("", [(9, 9), (7, 7)])))
    classes = {"1": "Positive", "2": "Negative"}
    [(marks, _)] = marked_scenes([(slide, path)], None, TileLoop(), classes)
    assert marks.positive.tolist() == [True, False, False]
    path = write(aperio(layer(region([(0, 0), (900, 700)], Type=1))))
    done = run("calibrate", slide, path, "--class", "1=Tumor")
    assert done.stdout.startswith("--bias 0.")


@pytest.mark.qupath
def test_converted_files_import(qupath, shared, write, tmp_path):
    rng = np.random.default_rng(0)
    awkward = geojson(
        *(feature(shapely.Polygon(rng.uniform(0, side, (40, 2))), "Tumour") for side in (1, 900)),
        feature(shapely.MultiPolygon([BOX]), "a:b: a\n:", name='é "µ"'),
        feature(shapely.MultiPolygon([BOX, box(50, 50, 200, 200)])),
        feature(shapely.Polygon(make.SQUARE, [box(300, 300, 400, 400).exterior])),
        feature(
            shapely.GeometryCollection(
                [BOX, shapely.Point(1, 1, 1), (BOX - box(20, 20, 30, 30)).boundary]
            )
        ),
        feature(box(0, 0, 100, 0.001)),
        feature(shapely.MultiPoint([(1, 1), (1, 1)]), measurements={"ki67qp: region": "NaN"}),
    )
    paths = [write(awkward, "a.json"), write(picture(rng.random((60, 60)) > 0.5), "a.png")]
    paths += [*(shared / "formats").glob("*/*"), shared / "data/bcss/1008.mask.png"]
    paths += [*shared.glob("qupath/*/geojson/hierarchy.json"), shared / "data/bcdata/test-0.csv"]
    for number, path in enumerate(paths):
        written = ki67qp.convert(path, out := tmp_path / f"{number}.geojson")
        imported = list(qp.J("io.PathIO").readObjects(qp.file(out)))
        assert len(imported) == len(written) > 0, path
        for theirs, ours in zip(imported, written, strict=True):
            roi, shape = theirs.getROI(), ours.geometry
            assert theirs.isAnnotation() and (roi.getZ(), roi.getT()) == ours.plane
            assert str(theirs.getPathClass()) == str(ours.class_name)
            assert roi.getArea() == pytest.approx(shape.area, rel=1e-4, abs=0.01), path
            assert not roi.isPoint() or roi.getNumPoints() == shapely.get_num_coordinates(shape)


@pytest.mark.qupath
@pytest.mark.parametrize("version", VERSIONS)
def test_projects_read_without_their_slides(qupath, shared, version):
    folder = shared / "qupath" / version
    before, path = qp.hashes(folder), folder / "project/project.qpproj"
    try:
        read = ki67qp.read_annotations(path)
    except ki67qp.Ki67Error as error:
        assert "paquo has found an older one" in str(error)
        pytest.skip("the project is from a newer QuPath")
    check_as_expected(read, folder)
    for image in "ki67.png", "ki67", folder / "images/ki67.png":
        assert ki67qp.read_annotations(path, image=image) == read
    assert not ki67qp.read_annotations(path, image="unopened.png")
    with pytest.raises(ki67qp.Ki67Error, match="no image other"):
        ki67qp.read_annotations(path, image="other")
    with pytest.raises(ki67qp.Ki67Error, match="it is for 800 x 600 px"):
        ki67qp.read_annotations(path, image=Frame("ki67.png", (1600, 1200)))
    servers = folder / "project-servers/project.qpproj"
    with pytest.raises(ki67qp.Ki67Error, match="--image"):
        ki67qp.read_annotations(servers)
    entries = [data.parent.name for data in servers.parent.glob("data/*/data.qpdata")]
    assert all(ki67qp.read_annotations(servers, image=entry) for entry in entries)
    assert qp.hashes(folder) == before


@pytest.mark.qupath
def test_a_project_is_a_region_and_tells_its_own_objects(project, slide, write):
    def draw(hierarchy):
        qp.draw(hierarchy, box(0, 0, 400, 400), "Tumor", "mine")
        qp.draw(hierarchy, BOX, "Tumor").getMeasurementList().put("ki67qp: region", 1.0)

    qp.edit(project, draw)
    assert ki67qp.score(slide, roi=project).roi.area == 160_000
    [outcome] = ki67qp.score_many(project, roi=write(picture(np.ones((76, 100), bool)), "m.png"))
    read = ki67qp.read_annotations(project, image=slide)
    assert not outcome.failed and len(read) > 2
    assert [one.name for one in read.drawn()] == ["mine"]
