import json

import cv2
import numpy as np
import pytest
import shapely
import tifffile
from scipy.spatial import KDTree

import ki67qp
from ki67qp.counts import IMMUNE, NEGATIVE, POSITIVE, STROMA
from ki67qp.demo import draw_slide


def centres(result):
    return result.nuclei[["x", "y"]].to_numpy()


def assert_same_places(found, expected, tolerance):
    distance, nearest = KDTree(expected).query(found)
    close = distance < tolerance
    assert close.mean() > 0.9 and len(found) == pytest.approx(len(expected), rel=0.06)
    assert np.abs((found - expected[nearest])[close].mean(axis=0)).max() < tolerance / 12


def test_the_index_of_a_drawn_slide_is_recovered():
    rgb, drawn = draw_slide(1400, 1000, seed=5)
    result = ki67qp.score(rgb, mpp=0.5)
    assert result.index_percent == pytest.approx(drawn.index_percent, abs=2)
    assert result.positive + result.negative == pytest.approx(sum(drawn), rel=0.08)
    assert set(result.nuclei["class"]) == {POSITIVE, NEGATIVE, IMMUNE, STROMA}


def test_tumour_nuclei_lie_in_valid_regions(result):
    counted = result.nuclei[result.nuclei["class"].isin([POSITIVE, NEGATIVE])]
    assert result.tumour.is_valid and result.tumour.within(shapely.box(0, 0, 1000, 760))
    assert shapely.intersects_xy(result.tumour, counted["x"], counted["y"]).all()
    assert result.index_percent == pytest.approx(100 * counted["positive"].mean())


def test_dab_is_measured(result):
    dab = result.nuclei.groupby("class", observed=True)["dab_od"].median()
    assert dab[POSITIVE] > 0.6 and abs(dab[NEGATIVE]) < 0.1


def test_a_lumen_is_a_hole(shared):
    rgb = tifffile.imread(shared / "data/os2/olympus.ome.tif")
    cv2.circle(rgb, (750, 700), 130, (217, 217, 217), -1)
    tumour = ki67qp.score(rgb, mpp=0.346).tumour
    holes = [shapely.Polygon(ring) for region in tumour.geoms for ring in region.interiors]
    assert any(hole.contains(shapely.Point(750, 700).buffer(80)) for hole in holes)


@pytest.mark.parametrize("factor", [0.75, 1.5, 2, 3.3])
def test_the_same_field_at_two_pixel_sizes(field, result, factor):
    resized = cv2.resize(field, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)
    other = ki67qp.score(resized, mpp=0.5 / factor)
    assert_same_places(centres(other) / factor, centres(result), 3)
    tumour = shapely.transform(other.tumour, lambda points: points / factor)
    assert (tumour ^ result.tumour).area < 0.1 * result.tumour.area


def test_a_real_field_at_two_pixel_sizes(shared):
    path = shared / "data/os2/hamamatsu.ome.tif"
    full = ki67qp.score(path)
    halved = cv2.resize(tifffile.imread(path), (1101, 1101), interpolation=cv2.INTER_AREA)
    half = ki67qp.score(halved, mpp=2 * full.mpp)
    assert_same_places(centres(half) * 2, centres(full), 6)
    assert half.index_percent == pytest.approx(full.index_percent, abs=1.5)


def test_mirroring_mirrors_the_centres(field, result):
    """A shift of half a pixel anywhere between file and table would show here as a whole one."""
    mirrored = ki67qp.score(field[::-1, ::-1], mpp=0.5)
    assert_same_places((1000, 760) - centres(mirrored), centres(result), 4)


def test_a_pyramid_level_lands_where_the_full_image_does(tmp_path, field, result):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(cv2.resize(field, (2001, 1521)), tile=(256, 256), subifds=1)
        tiff.write(field, tile=(256, 256), subfiletype=1)
    pyramid = ki67qp.score(tmp_path / "a.tif", mpp=0.25)
    assert len(pyramid.nuclei) == len(result.nuclei)
    assert KDTree(centres(result)).query(centres(pyramid) / 2)[0].max() < 0.02


def test_scn_with_bounds_lands_where_qupath_has_it(shared):
    folder = shared / "qupath/0.6.0"
    project = json.loads((folder / "project-servers/project.qpproj").read_bytes())
    stated = next(e for e in project["images"] if "scn" in e["imageName"])["serverBuilder"][
        "metadata"
    ]
    scn, png = (
        ki67qp.score(folder / "images/bounds.scn"),
        ki67qp.score(folder / "images/ki67.png", mpp=0.5),
    )
    assert scn.provenance["size_px"] == [stated["width"], stated["height"]]
    assert len(png.nuclei) > 20
    assert_same_places(centres(scn), centres(png), 1)


@pytest.mark.parametrize("shape", [(1, 1), (9, 700), (600, 600)])
@pytest.mark.parametrize("value", [0, 240, 255])
def test_a_blank_image_has_no_index(shape, value):
    result = ki67qp.score(np.full((*shape, 3), value, np.uint8), mpp=0.25)
    assert (result.status, result.index_percent, result.flags) == ("no tumour", None, ())
    assert result.tumour.is_empty and "no tumour found" in result._repr_html_()


def test_real_stroma_has_no_index(shared):
    stroma = shapely.box(30, 30, 450, 600)
    result = ki67qp.score(
        shared / "data/mist/ki67-7.jpg", mpp=0.4661, roi=stroma - shapely.box(0, 0, 450, 380)
    )
    assert len(result.nuclei) > 10 and result.index_percent is None


@pytest.mark.parametrize("name", ["cmu-1-small-region.svs", "tcga-cr-7395-01a-01-ts1.svs"])
def test_h_and_e_has_no_index(shared, name):
    result = ki67qp.score(shared / "slides" / name, mpp=0.5)
    assert (result.index_percent, result.flags, len(result.nuclei)) == (
        None,
        ("looks like H&E",),
        0,
    )


def test_a_purple_counterstain_is_not_taken_for_h_and_e(shared):
    for path in sorted(shared.glob("data/shidc/*.jpg")):
        assert ki67qp.score(path, mpp=0.14).image_flags == ()


def test_black_padding_is_not_counted(shared):
    rgb = tifffile.imread(shared / "data/os2/olympus.ome.tif")
    padded = ki67qp.score(np.pad(rgb, [(0, 400), (0, 400), (0, 0)]), mpp=0.346)
    assert (centres(padded) > 1450).any(axis=1).sum() <= 2
    assert padded.index_percent == pytest.approx(ki67qp.score(rgb, mpp=0.346).index_percent, abs=1)


def test_a_handful_of_tumour_nuclei_gives_no_index(field, result):
    x, y = centres(result)[result.nuclei["class"] == NEGATIVE][100]
    handful = ki67qp.score(field, mpp=0.5, roi=shapely.Point(x, y).buffer(35))
    assert handful.negative > 0 and (handful.status, handful.index_percent) == ("no tumour", None)


def test_a_small_count_is_flagged(field):
    assert ki67qp.score(field[:500, :500], mpp=0.5).flags == ("few tumour nuclei",)
