"""The shipped weights keep their measured accuracy. The bounds leave room for other processors."""

import numpy as np
import pytest
from skimage.io import imread

import ki67qp
from benchmarks.index import index_accuracy
from benchmarks.measures import auc, dice
from benchmarks.stability import index_changes, scanners, stained
from benchmarks.tumour import tumour_accuracy


def test_auc_and_dice_by_worked_examples():
    truth = np.array([False, False, True, True])
    assert auc(np.array([0.1, 0.4, 0.35, 0.8]), truth) == 0.75
    assert dice(np.array([False, True, True, True]), truth) == 0.8


def test_the_index_of_unseen_fields(shared):
    figures = index_accuracy(shared)
    # The published baselines show that the measure itself is right.
    for name, error, f1 in [("bcdata", 20.8, 0.66), ("shidc", 4.8, 0.57)]:
        assert figures.loc[(name, "QuPath 0.6.0"), "MAE"] == pytest.approx(error, abs=0.05)
        assert figures.loc[(name, "QuPath 0.6.0"), "F1"] == pytest.approx(f1, abs=0.005)
    bcdata = figures.loc["bcdata"]
    assert not bcdata["no index"].any()
    assert bcdata.loc["cross-validated", "MAE"] <= 4.2
    assert bcdata.loc["cross-validated", "F1"] >= 0.82
    assert bcdata.loc["set left out", "MAE"] <= 6


def test_tumour_of_unseen_patients(shared):
    figures = tumour_accuracy(shared, "brca-m2c", stainings=1)
    assert figures["Dice"] >= 0.85 and figures["AUC"] >= 0.94
    assert figures["brown other counted"] < 0.3 and figures["blue tumour counted"] > 0.85


def test_two_scanners_agree(shared):
    assert np.ptp(scanners(shared).loc["ki67qp"]) <= 1


def test_the_index_holds_when_the_image_changes(shared):
    changes = index_changes(shared, "os2/hamamatsu")
    assert changes.size > 8 and changes.abs().max(axis=None) <= 1.5


@pytest.mark.parametrize("background", [0, 0.15])
def test_a_slide_without_dab_in_its_nuclei_has_no_positives(shared, background):
    rgb, glass = imread(shared / "data/os2/hamamatsu.ome.tif"), np.float32([227, 226, 236])
    result = ki67qp.score(stained(1, 0, background)(rgb, glass)[0], mpp=0.2271)
    assert result.negative > 700 and result.index_percent < 0.5


def test_dense_lymphocytes_get_no_index(shared):
    result = ki67qp.score(shared / "data/shidc/p1_0299_10.jpg", mpp=0.14)
    assert result.nuclei["positive"].sum() > 10 and result.index_percent is None
