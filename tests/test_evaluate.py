import json

import pytest
from shapely import box

import ki67qp
from benchmarks.annotations import write_annotations

from .test_cli import run


def test_the_command_gives_shares_of_exact_area(tmp_path):
    files = {
        "found": [("Tumor", box(0, 0, 40, 10)), ("Stroma", box(50, 0, 60, 10))],
        "true": [("TUMOUR", box(10, 0, 70, 10)), ("Necrosis", box(60, 0, 70, 10))],
        "roi": [("Region*", box(0, 0, 100, 10))],
    }
    found, true, roi = (write_annotations(tmp_path / f"{n}.geojson", c) for n, c in files.items())
    figures = json.loads(run("evaluate", found, true, "--roi", roi, "--json").stdout)
    expected = {"dice": 6 / 9, "iou": 0.5, "ppv": 0.75, "npv": 4 / 6, "tpr": 0.6, "tnr": 0.8}
    assert figures == pytest.approx(expected | {"fpr": 0.2, "fnr": 0.4})
    ignoring = write_annotations(
        tmp_path / "i.geojson", [*files["true"], ("Ignore*", box(0, 0, 10, 10))]
    )
    assert ki67qp.evaluate(found, ignoring)["ppv"] == 1
    assert "npv: undefined" in run("evaluate", found, true).stdout
    assert "no drawn region" in run("evaluate", found, roi).stderr


def test_a_result_is_compared_in_the_tissue_that_it_scored(result):
    figures = ki67qp.evaluate(result, box(-500, -500, 1500, 1500))
    assert figures["tpr"] == pytest.approx(result.tumour.area / result.scored_tissue.area)
    assert (figures["ppv"], figures["npv"], figures["tnr"]) == (1, 0, None)
