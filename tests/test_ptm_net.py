"""Each stage of the method `ptm-net`, against a plain version of the paper's description."""

import json

import cv2
import numpy as np
import onnx
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax

import ki67qp
from benchmarks.annotations import write_annotations
from benchmarks.measures import dice, filled
from benchmarks.quality import left_out
from ki67qp import PtmNet
from ki67qp.models import load_stage_model, shipped
from ki67qp.stages.clusters import cluster_centres

from .stand_ins import darkness_model


@pytest.fixture(scope="module")
def rgb(shared):
    return cv2.imread(str(shared / "data/mist/ki67-7.jpg"), cv2.IMREAD_COLOR_RGB)


@pytest.fixture(scope="module")
def scored(rgb):
    return ki67qp.score(rgb, mpp=0.5, method="ptm-net")


def layers_of(name):
    """The weights of each convolution of a shipped model, in order."""
    graph = onnx.load(shipped(name)).graph
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    return [[weights[n] for n in node.input[1:]] for node in graph.node if node.op_type == "Conv"]


def activation_maps(image, first, second):
    def convolve(x, kernel, bias):
        patches = np.lib.stride_tricks.sliding_window_view(x, (5, 5), (1, 2))
        return np.maximum(np.tensordot(kernel, patches, ([1, 2, 3], [0, 3, 4])).T + bias, 0).T

    return convolve(pooled(convolve(image, *first)), *second)


def pooled(x):
    return x.reshape(len(x), -1, 2, x.shape[2] // 2, 2).max(axis=(2, 4))


def normalised(rgb, glass):
    return ((rgb / glass - 0.75) / 0.25).transpose(2, 0, 1)


@pytest.mark.parametrize(
    ("name", "side", "widths"),
    [("ptm-net", 64, [32, 64, 1024, 512, 2]), ("infi-net", 32, [16, 32, 128, 64, 2])],
)
def test_each_window_gets_what_the_four_layers_give_it_alone(field, name, side, widths):
    first, second, [thin], (wide, bias), *rest = layers_of(name)
    connected = [(wide[..., 0, 0] @ thin.reshape(len(thin), -1), bias)]
    connected += [(kernel[..., 0, 0], bias) for kernel, bias in rest]
    assert [len(bias) for _, bias in [first, second, *connected]] == widths
    model, part = load_stage_model(shipped(name)), field[300 : 324 + side, 400 : 424 + side]
    found = model.all_windows(model.prepared(part, np.float32([240] * 3)))
    for row, column in np.ndindex(4, 4):
        patch = part[8 * row : 8 * row + side, 8 * column : 8 * column + side]
        x = pooled(activation_maps(normalised(patch, 240), first, second)).ravel()
        for weights, bias in connected:
            x = weights @ np.maximum(x, 0) + bias
        np.testing.assert_allclose(found[row, column], softmax(x), atol=1e-4)


def test_exact_windows_change_nothing(rgb):
    fast, exact = (
        ki67qp.score(rgb[:256, :256], mpp=0.5, method=PtmNet(exact_windows=e))
        for e in (False, True)
    )
    np.testing.assert_allclose(fast.tumour_map.values, exact.tumour_map.values, atol=1e-5)
    assert fast.tumour_map.values.max() > 0.55


def test_the_map_is_the_mean_over_the_patches_of_tissue(field, tmp_path):
    everything = darkness_model(tmp_path / "all.onnx", side=64, darks=(2,), stride_px=8)
    result = ki67qp.score(field, mpp=0.5, method="ptm-net", tumour_model=everything)
    total, patches = np.zeros((2, *field.shape[:2]))
    for y in range(0, field.shape[0] - 63, 8):
        for x in range(0, field.shape[1] - 63, 8):
            total[y : y + 64, x : x + 64] += field[y : y + 64, x : x + 64].mean() < 235
            patches[y : y + 64, x : x + 64] += 1
    y, x = np.indices(total.shape) + 0.5
    assert 0.3 < np.mean(total / patches) < 0.95
    np.testing.assert_allclose(result.tumour_map.at(x, y), total / patches, atol=1e-5)


def test_tumour_is_the_three_bands_less_the_infiltrate(shared, rgb, tmp_path):
    lymphocytes = cv2.imread(str(shared / "data/shidc/p1_0299_1.jpg"), cv2.IMREAD_COLOR_RGB)
    both = rgb.copy()
    both[:344, :344] = cv2.resize(lymphocytes, (344, 344), interpolation=cv2.INTER_AREA)
    dark = darkness_model(tmp_path / "dark.onnx", side=64, darks=(0.8,), stride_px=8)
    scored = ki67qp.score(both, mpp=0.5, method="ptm-net", tumour_model=dark)
    probability, infiltrate = scored.stages[:2]
    assert [band.level for band in probability.bands] == [0, 0.55, 0.65, 0.75]
    y, x = np.indices((1024, 1024)) + 0.5
    banded, excluded = probability.heatmap.at(x, y) > 0.55, infiltrate.heatmap.at(x, y) > 0.5
    found = filled(scored.tumour, banded.shape)
    assert dice(found, banded & ~excluded & ~left_out(scored)) > 0.97
    assert (banded & excluded).mean() > 0.02 and found[
        ndimage.binary_erosion(excluded, iterations=8)
    ].sum() == 0


def test_cells_come_from_ptm_nets_activation_maps(rgb):
    *convolutions, (kernel, bias) = layers_of("ptm-net-cells")
    for own, ptm_nets in zip(convolutions, layers_of("ptm-net"), strict=False):
        np.testing.assert_array_equal(own[0], ptm_nets[0])
    part = rgb[-384:, -384:]
    result = ki67qp.score(part, mpp=0.5, method="ptm-net")
    image = np.pad(
        normalised(part, result.provenance["background_rgb"]), [(0,), (6,), (6,)], constant_values=1
    )
    maps = expit(activation_maps(image, *convolutions).T @ kernel[..., 0, 0].T + bias).T
    mask = filled(result.tumour, part.shape[:2])

    def tidy(cells):
        labels, _ = ndimage.label(cells)
        return ndimage.grey_closing(cells & (np.bincount(labels.ravel())[labels] >= 36), 3)

    nuclei, dab = (mask & (cv2.resize(plane, (384, 384)) > 0.3) for plane in maps)
    expected = np.array([tidy(nuclei | tidy(dab)).sum(), tidy(dab).sum()]) * 0.5**2
    assert expected[1] > 100
    np.testing.assert_allclose(result.nuclei[["area_um2", "dab_area_um2"]].sum(), expected, 0.01)


def literal_centres(points, radius):
    """Chiu's algorithm, with every distance."""
    square = cdist(points, points, "sqeuclidean") / radius**2
    potential = np.exp(-4 * square).sum(axis=1)
    first, centres = potential.max(), []
    while (share := potential[best := potential.argmax()] / first) >= 0.15:
        if share > 0.5 or np.sqrt(square[best, centres].min()) + share >= 1:
            centres.append(best)
            potential -= potential[best] * np.exp(-4 * square[best] / 1.5**2)
        potential[best] = 0
    return centres


@given(st.integers(0, 10**6), st.integers(30, 300))
def test_subtractive_clustering(seed, count):
    points = np.random.default_rng(seed).normal(0, np.sqrt(count), (count, 2))
    found, expected = points[cluster_centres(points, 10)], points[literal_centres(points, 10)]
    # The two of an isolated pair have the same potential, so either may be chosen.
    assert len(found) == len(expected) and np.array_equal(found[0], expected[0])
    assert np.mean(cdist(found, expected).min(axis=1) == 0) > 0.7


def test_circles_over_a_fifth_are_marked_and_graded(scored):
    nuclei, expected = scored.nuclei, []
    positive = nuclei.loc[nuclei["positive"], ["x", "y"]].to_numpy()
    for x, y in positive[cluster_centres(positive, 50)]:
        within = nuclei[np.hypot(nuclei["x"] - x, nuclei["y"] - y) <= 50]
        ratio = 100 * within["dab_area_um2"].sum() / within["area_um2"].sum()
        if ratio > 20 and len(within) >= 5:
            expected.append((x, y, "High" if ratio > 50 else "Medium" if ratio > 35 else "Low"))
    found = scored.circles[["x", "y", "grade"]].itertuples(index=False, name=None)
    assert len({grade for *_, grade in expected}) > 1 and sorted(found) == sorted(expected)


@pytest.mark.parametrize("image", ["er-1.jpg", "pr-1.jpg"])
def test_it_runs_on_er_and_pr(shared, image):
    result = ki67qp.score(shared / "data/mist" / image, mpp=0.4661, method="ptm-net")
    assert result.index_percent > 70 and result.positive > 200


def test_corrections_retrain_it(rgb, scored, save_tiff, tmp_path):
    """A pathologist rejects the tumour of the upper half, in squares."""
    upper = shapely.box(0, 0, 1024, 512)
    squares = [shapely.box(x, y, x + 128, y + 128) for x in range(0, 1024, 256) for y in (0, 256)]
    wrong = [("Stroma", square & scored.tumour) for square in squares]
    marks = write_annotations(tmp_path / "wrong.geojson", wrong)
    slide, out = save_tiff("a.tif", rgb), tmp_path / "new.onnx"
    done = ki67qp.adapt([(slide, marks)], out, method="ptm-net")
    assert done.tumour.before_percent > 80 and done.path == out and "DAB" not in str(done)
    after = ki67qp.score(slide, method="ptm-net", tumour_model=out).tumour
    assert 0 < (after & upper).area < 0.8 * (scored.tumour & upper).area


def test_its_files(rgb, scored, save_tiff, tmp_path):
    [outcome] = ki67qp.score_many(save_tiff("a.tif", rgb), tmp_path / "out", method="ptm-net")
    features = json.loads((outcome.folder / "annotations.geojson").read_bytes())["features"]
    names = pd.Series([feature["properties"]["classification"]["name"] for feature in features])
    assert (names == "Tumor").sum() == len(scored.tumour.geoms)
    assert names.str.startswith("Proliferation: ").sum() == len(scored.circles)
    circle = shapely.geometry.shape(features[names.str.startswith("Prolif").idxmax()]["geometry"])
    assert circle.area == pytest.approx(np.pi * 50**2, rel=0.01)
