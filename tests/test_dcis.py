"""Each stage of the method `dcis`, against a plain version of the paper's description."""

import cv2
import numpy as np
import pandas as pd
import pytest
import shapely
from scipy import ndimage
from shapely import MultiPolygon
from skimage import draw, exposure, filters, morphology

import ki67qp
from benchmarks.annotations import write_annotations
from benchmarks.measures import dice, filled
from ki67qp import Dcis
from ki67qp.adaptation.bias import region_from_markers
from ki67qp.maps import Heatmap
from ki67qp.methods import dcis, tumour
from ki67qp.stages.stains import dab_density
from ki67qp.stages.windows import defuzzified

from .stand_ins import darkness_model

DARKS = (0.72, 0.76, 0.8)


@pytest.fixture(scope="module")
def fine(field):
    """At the paper's 0.25 µm, in a size that its windows fit."""
    return cv2.resize(field[200:600, 200:720], None, fx=2, fy=2)


@pytest.fixture
def voters(tmp_path):
    return darkness_model(tmp_path / "three.onnx", side=96, darks=DARKS, mpp=0.25, stride_px=16)


def without_small(mask, least):
    labels, _ = ndimage.label(mask)
    return mask & (np.bincount(labels.ravel())[labels] >= least)


def literal_votes(rgb, darks):
    votes, windows = np.zeros((2, *rgb.shape[:2]))
    for y in range(0, rgb.shape[0] - 95, 16):
        for x in range(0, rgb.shape[1] - 95, 16):
            calls = [rgb[y : y + 96, x : x + 96].mean() / 255 < dark for dark in darks]
            votes[y : y + 96, x : x + 96] += sum(calls) > len(calls) / 2
            windows[y : y + 96, x : x + 96] += 1
    return votes, windows


def literal_mask(fuzzy, window):
    def erode(mask, radius):
        return ndimage.distance_transform_edt(mask) > radius

    closed = erode(~erode(fuzzy < 0.5, window // 6), window // 6)
    return without_small(erode(closed, window // 12), window**2)


def literal_channels(rgb):
    """DAB and haematoxylin, as `rgb2hed` of scikit-image 0.15 gave them, from 0 to 1."""
    stains = [[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]]
    hed = -np.log(rgb / 255 + 2) @ np.linalg.inv(stains)
    return [exposure.rescale_intensity(hed[..., n], out_range=(0, 1)) for n in (2, 0)]


def literal_index(rgb, mask, bias=(None, None), glass=None):
    def cut(channel, among, stored):
        otsu = filters.threshold_otsu(channel[among])
        return otsu if stored is None else (otsu + stored) / 2

    def tidy(cells):
        return morphology.closing(without_small(cells, 144), np.ones((5, 5)))

    dab, blue = literal_channels(rgb)
    brown, rest = mask & (dab >= (first := cut(dab, mask, bias[0]))), mask
    if glass is not None:
        brown &= dab_density(rgb, np.float32(glass)) > 0.2
        rest = mask & ~brown
    positive = tidy(brown)
    cells = tidy(mask & (blue >= (second := cut(blue, rest, bias[1]))) | positive)
    return 100 * positive.sum() / cells.sum(), [first, second]


@pytest.mark.parametrize(("single", "darks"), [(False, DARKS), (True, DARKS[:1])])
def test_the_fuzzy_map_is_the_share_of_the_votes(fine, voters, single, darks):
    result = ki67qp.score(fine, mpp=0.25, method=Dcis(single=single), tumour_model=voters)
    votes, windows = literal_votes(fine, darks)
    assert windows.max() == 36 and 0.05 < np.mean(votes / windows >= 0.5) < 0.95
    y, x = np.indices(votes.shape) + 0.5
    np.testing.assert_allclose(result.tumour_map.at(x, y), votes / windows, atol=1e-6)
    assert dice(filled(result.tumour, votes.shape), literal_mask(votes / windows, 96)) > 0.98


@pytest.mark.parametrize("window", [48, 96, 192])
@pytest.mark.parametrize("seed", range(3))
def test_defuzzification(window, seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(60, 70)), window / 40)
    cells = np.float32(0.5 + noise)
    found = MultiPolygon(defuzzified(Heatmap(cells, (0, 0), 16), window))
    expected = literal_mask(np.kron(cells, np.ones((16, 16))), window)
    assert expected.any() and dice(filled(found, expected.shape), expected) > 0.96


@pytest.mark.parametrize("bias", [None, (0.3, 0.5)])
@pytest.mark.parametrize("as_published", [True, False])
def test_thresholds_and_the_index_by_area(fine, voters, bias, as_published):
    method = Dcis(bias=bias, as_published=as_published)
    result = ki67qp.score(fine, mpp=0.25, method=method, tumour_model=voters)
    glass = None if as_published else result.provenance["background_rgb"]
    mask = filled(result.tumour, fine.shape[:2])
    index, thresholds = literal_index(fine, mask, bias or (None, None), glass)
    assert result.provenance["otsu_thresholds"] == pytest.approx(thresholds, abs=0.005)
    assert result.index_percent == pytest.approx(index, abs=0.5)
    assert (result.nuclei["region"] > 0).all()


def test_the_baseline_and_the_fallback_count_all_tissue_and_say_so(shared, tmp_path):
    rgb = cv2.imread(str(shared / "data/bcdata/test-1.png"), cv2.IMREAD_COLOR_RGB)
    baseline = ki67qp.score(rgb, mpp=0.25, method=Dcis(no_mask=True, as_published=True))
    index, _ = literal_index(rgb, np.ones(rgb.shape[:2], bool))
    assert baseline.index_percent == pytest.approx(index, abs=0.5)
    blind = darkness_model(tmp_path / "blind.onnx", darks=(0,))
    fallback = ki67qp.score(rgb, mpp=0.25, method=Dcis(as_published=True), tumour_model=blind)
    assert fallback.index_percent == baseline.index_percent
    assert dcis.NO_MASK in baseline.flags and dcis.FALLBACK in fallback.flags


def test_a_slide_without_brown_is_not_given_a_high_index(fine):
    blue = np.where(dab_density(fine, np.float32([240] * 3))[..., None] > 0.1, 235, fine)
    guarded, plain = (
        ki67qp.score(blue, mpp=0.25, method=Dcis(no_mask=True, as_published=published))
        for published in (False, True)
    )
    assert guarded.index_percent == 0 and plain.index_percent > 20


def test_blocks_join_without_loss(fine, voters, monkeypatch):
    whole = ki67qp.score(fine, mpp=0.25, method="dcis", tumour_model=voters)
    monkeypatch.setattr(dcis, "SIDE_PX", 208)
    monkeypatch.setattr(tumour, "WINDOWS_PX", 112)
    parts = ki67qp.score(fine, mpp=0.25, method="dcis", tumour_model=voters)
    assert parts.tumour.equals(whole.tumour) and len(whole.nuclei) > 100
    assert parts.index_percent == pytest.approx(whole.index_percent, abs=1e-6)
    pd.testing.assert_frame_equal(parts.nuclei[["x", "y"]], whole.nuclei[["x", "y"]])


def test_the_region_from_markers():
    points = np.random.default_rng(0).uniform(100, 600, (70, 2)).round()
    mask = np.zeros((700, 700), bool)
    for x, y in points:
        mask[draw.disk((y - 0.5, x - 0.5), 24)] = True
    mask = ndimage.minimum_filter(ndimage.maximum_filter(mask, 49), 49)
    mask = ndimage.distance_transform_edt(ndimage.distance_transform_edt(~mask) <= 24) > 24
    assert dice(filled(region_from_markers(points, 24), mask.shape), mask) > 0.98


def test_calibration_is_the_mean_of_otsus_thresholds(fine, save_tiff, tmp_path):
    pairs, expected = [], []
    for name, rgb in [("a", fine), ("b", fine[::-1] // 2 + 120)]:
        drawn = shapely.box(100, 100, 900, 700)
        marks = write_annotations(tmp_path / f"{name}.geojson", [("Tumor", drawn)])
        pairs.append((save_tiff(f"{name}.tif", rgb, mpp=0.25), marks))
        expected.append(literal_index(rgb, filled(drawn, rgb.shape[:2]))[1])
    bias = ki67qp.calibrate(pairs, as_published=True)
    assert bias == pytest.approx(np.mean(expected, axis=0), abs=0.005)
    write_annotations(marks, [("Stroma", drawn)])
    with pytest.raises(ki67qp.Ki67Error, match=r"b\.geojson: no marked tumour"):
        ki67qp.calibrate(pairs)


def test_shared_windows_agree_with_one_inference_each(shared):
    rgb = cv2.imread(str(shared / "data/mist/ki67-7.jpg"), cv2.IMREAD_COLOR_RGB)[640:820, 560:740]
    fast, exact = (
        ki67qp.score(rgb, mpp=0.4661, method=Dcis(exact_windows=e)).tumour_map
        for e in (False, True)
    )
    assert not np.array_equal(fast.values, exact.values)
    assert 0.3 < np.mean(exact.values >= 0.5) < 0.7  # the edge of a tumour nest
    assert np.mean((fast.values >= 0.5) == (exact.values >= 0.5)) > 0.8
