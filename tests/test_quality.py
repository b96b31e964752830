import itertools

import cv2
import numpy as np
import pandas as pd
import pytest
import shapely

import ki67qp
from benchmarks import spoilers
from benchmarks.quality import (
    FLUORESCENCE,
    H_AND_E,
    IHC,
    at_half_micron,
    images,
    left_out,
    not_counted,
    tumour_centres,
)
from ki67qp.counts import Count
from ki67qp.demo import GLASS, draw_slide
from ki67qp.methods import sample, survey
from ki67qp.methods.loop import TileLoop
from ki67qp.slides import open_slide


def score(rgb, mpp=0.5, **options):
    return ki67qp.score(rgb, mpp=mpp, **{"threads": 1} | options)


@pytest.fixture(scope="module")
def real(shared):
    rgb, glass = at_half_micron(shared / "data/mist/ki67-10.jpg", 0.4661)
    return rgb[:704, :704].copy(), glass


@pytest.fixture(scope="module")
def clean(real):
    return score(real[0])


@pytest.fixture(scope="module")
def spoiled(field):
    """The synthetic field with every kind of artefact, some on top of others."""
    rgb = spoilers.pigment()(field, GLASS)[0]
    rgb[:, 650:] = spoilers.blur(3)(rgb, GLASS)[0][:, 650:]
    rgb[:300] = spoilers.fold(6, 50)(rgb[:300], GLASS)[0]
    rgb[400:] = spoilers.pen("green", width_um=100)(rgb[400:], GLASS)[0]
    return rgb


def assert_left_out(result):
    shapes, nuclei = list(result.artefacts.values()), result.nuclei
    for shape in shapes:
        assert shape.is_valid and shape.geom_type == "MultiPolygon" and shape.area > 0
        assert shape.difference(result.scored_area.buffer(0.01)).is_empty
        assert not shapely.contains_xy(shape, nuclei["x"], nuclei["y"]).any()
    for one, other in itertools.combinations([*shapes, result.tumour], 2):
        assert one.intersection(other).area < 0.01 * min(one.length, other.length)


def test_clean_fields_have_no_flag_and_no_artefact(result):
    assert (result.image_flags, result.artefacts) == ((), {})
    assert 5 < result.provenance["quality"]["nucleus_um"] < 10


@pytest.mark.parametrize("method", ["default", "ptm-net", ki67qp.Dcis(no_mask=True)], ids=str)
def test_every_method_leaves_every_kind_out(spoiled, method):
    result = score(spoiled, method=method)
    assert list(result.artefacts) == ["pen", "fold", "pigment", "blur"]
    assert len(result.nuclei) > 50 and "much tissue left out" in result.flags
    assert_left_out(result)


@pytest.mark.parametrize(("mpp", "tile_px", "threads"), [(0.5, 208, 3), (0.43, 336, 2)])
def test_artefacts_do_not_depend_on_the_tiles(spoiled, mpp, tile_px, threads):
    whole, tiled = score(spoiled, mpp), score(spoiled, mpp, tile_px=tile_px, threads=threads)
    pd.testing.assert_frame_equal(tiled.nuclei, whole.nuclei, check_exact=True)
    assert tiled.artefacts == whole.artefacts and tiled.provenance == whole.provenance


@pytest.mark.parametrize("blocks", [4, 64])
def test_a_roi_has_its_part_of_the_artefacts_and_nuclei(spoiled, monkeypatch, blocks):
    monkeypatch.setattr(sample, "SAMPLE_BLOCKS", blocks)
    roi = shapely.Point(640, 330).buffer(211)
    whole, part = score(spoiled), score(spoiled, roi=roi, tile_px=256)
    expected = whole.nuclei[shapely.intersects_xy(roi, whole.nuclei["x"], whole.nuclei["y"])]
    columns = ["x", "y", "class", "positive"]
    assert len(expected) > 20
    assert part.nuclei[columns].values.tolist() == expected[columns].values.tolist()
    for kind, shape in whole.artefacts.items():
        assert (part.artefacts.get(kind, shapely.Polygon()) ^ (shape & roi)).area < 10
    assert_left_out(part)


@pytest.mark.parametrize(
    ("kind", "spoil", "share"),
    [
        *(("pen", spoilers.pen(ink, n, 100), 0.97) for ink in spoilers.INKS for n in (0.6, 1.2)),
        ("fold", spoilers.fold(4), 0.8),
        ("pigment", spoilers.pigment(), 0.7),
        ("blur", spoilers.blur(2.5, 200), 0.5),
    ],
)
def test_an_artefact_on_a_real_field_is_left_out(real, clean, kind, spoil, share):
    rgb, mask = spoil(*real)
    result = score(rgb)
    out = left_out(result)
    assert max(result.artefacts, key=lambda name: result.artefacts[name].area) == kind
    far = cv2.distanceTransform(np.uint8(~mask), cv2.DIST_L2, 3) > 100
    assert out[mask].mean() > share and out[far].mean() < 0.02
    x, y = clean.nuclei[["x", "y"]].to_numpy(int).T
    assert result.index_percent == pytest.approx(Count.of(clean.nuclei[~out[y, x]]).percent, abs=3)


def test_a_real_fold_is_left_out(shared):
    fold = score(shared / "data/mist/pr-8.jpg", 0.4661).artefacts["fold"]
    assert fold.contains(shapely.Point(600, 200)) and fold.area < 0.12 * 1024**2


@pytest.mark.parametrize("seed", [2, 8])
def test_cords_of_tumour_in_pale_stroma_are_no_folds(seed):
    with open_slide(draw_slide(1400, 1000, seed)[0], 0.5) as slide:
        assert survey.survey_slide(slide, TileLoop(threads=1)).blots == {}


def test_a_coarse_overview_finds_the_same_pen_and_fold(spoiled, monkeypatch):
    fine = score(spoiled).artefacts
    monkeypatch.setattr(survey, "PICTURE_PIXELS", 45**2)
    result = score(spoiled)
    assert result.picture.downsample == 20
    for kind in ("pen", "fold"):
        assert (result.artefacts[kind] & fine[kind]).area > 0.75 * (
            result.artefacts[kind] | fine[kind]
        ).area


def test_black_dab_is_not_pigment(shared):
    for name in ("test-2", "test-3", "test-15"):
        result = score(shared / f"data/bcdata/{name}.png", 0.23)
        assert result.artefacts == {} and (result.nuclei["dab_od"] > 1.2).sum() > 5


def test_pigment_does_not_move_the_threshold(field, result):
    found = score(spoilers.pigment(2)(field, GLASS)[0])
    assert len(found.artefacts["pigment"].geoms) > 20
    assert found.provenance["dab_threshold"] == pytest.approx(
        result.provenance["dab_threshold"], abs=0.015
    )


def test_ink_on_glass_is_neither_h_and_e_nor_lost_tissue(field, result):
    slide = np.pad(field, [(0, 0), (0, 1400), (0, 0)], constant_values=242)
    slide[:, 1200:] = spoilers.pen("red", width_um=350)(slide[:, 1200:], GLASS)[0]
    found = score(slide)
    assert found.artefacts["pen"].area > field[..., 0].size and found.image_flags == ()
    assert found.index_percent == pytest.approx(result.index_percent, abs=0.5)


@pytest.mark.parametrize("sigma_um", [2, 6])
def test_a_blurred_field_gives_no_confident_index(real, sigma_um):
    result = score(spoilers.blur(sigma_um)(*real)[0])
    assert "out of focus" in result.flags and result.index_percent is None


def test_a_wholly_blurred_image_leaves_dcis_nothing(field):
    rgb = cv2.GaussianBlur(field[100:356, 200:456], (0, 0), 5)
    assert score(rgb, method=ki67qp.Dcis(no_mask=True)).index_percent is None


def test_each_fault_of_staining_raises_its_flag(real, clean):
    cells = tumour_centres(clean)
    assert clean.image_flags == ()
    for flag, spoil in [
        ("weak counterstain", spoilers.faded(0.2)),
        ("high DAB background", spoilers.background(0.4)),
        ("non-nuclear staining", spoilers.non_nuclear(0.4, cells)),
        ("non-nuclear staining", spoilers.non_nuclear(0.6, cells, membranes=True)),
    ]:
        assert flag in score(spoil(*real)[0]).flags


@pytest.mark.parametrize(
    ("image", "mpp"), [("bcdata/test-7.png", 0.46), ("mist/ki67-6.jpg", 0.233)]
)
def test_a_wrong_magnification_is_contradicted(shared, image, mpp):
    assert "pixel size contradicted" in score(shared / "data" / image, mpp).flags


def test_h_and_e_is_told_from_ihc(shared):
    assert np.mean([not_counted(*image) for image in images(shared, H_AND_E)]) > 0.97
    assert not any(
        not_counted(*image) for image in itertools.islice(images(shared, IHC), 0, None, 3)
    )


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("dyes", FLUORESCENCE)
def test_fluorescence_is_refused(field, dyes, sparse):
    rgb = spoilers.fluorescent(*FLUORESCENCE[dyes])(field[150:600, 150:600], GLASS)[0]
    with pytest.raises(ki67qp.Ki67Error, match="no bright background"):
        score(np.pad(rgb, [(0, 900 * sparse), (0, 0), (0, 0)]))
