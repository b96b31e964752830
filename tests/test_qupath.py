"""Checks against QuPath's own code. Set PAQUO_QUPATH_DIR to choose the installation."""

from collections import Counter

import numpy as np
import pytest
import shapely

import ki67qp

from . import projects as qp

pytestmark = pytest.mark.qupath


@pytest.mark.parametrize("case", ["whole", "roi", "real", "no tumour"])
def test_geojson_imports(qupath, request, save_tiff, field, tmp_path, case):
    image = save_tiff("a.tif", field[:30, :30] if case == "no tumour" else field)
    if case == "real":
        image = request.getfixturevalue("shared") / "data/os2/hamamatsu.ome.tif"
    star = shapely.Polygon(np.random.default_rng(0).uniform(0, 760, (40, 2)))
    roi = star if case == "roi" else None
    result = ki67qp.score(image, roi=roi)
    (outcome,) = ki67qp.score_many(image, tmp_path / "out", roi=roi, outlines=True)
    regions, nuclei = (
        list(qp.J("io.PathIO").readObjects(qp.file(outcome.folder / name)))
        for name in ["annotations.geojson", "nuclei.geojson"]
    )

    marks = Counter(str(one.getPathClass()) for one in regions if one.isDetection())
    assert marks["Hotspot"] + marks["IKWG field"] == len(result.named_circles)
    regions = [one for one in regions if one.isAnnotation()]
    assert all(str(region.getPathClass()) == "Tumor" for region in regions)
    areas = [region.getROI().getArea() for region in regions]
    assert areas == pytest.approx([p.area for p in result.tumour.geoms], rel=1e-3, abs=0.1)
    assert sum(r.getMeasurementList().get("ki67qp: positive") for r in regions) == result.positive
    assert all(nucleus.isDetection() for nucleus in nuclei)
    assert Counter(str(n.getPathClass()) for n in nuclei) == Counter(result.nuclei["class"])
    assert [n.getROI().getCentroidX() for n in nuclei] == pytest.approx(
        list(result.nuclei["x"]), abs=0.05
    )


def test_ptm_nets_circles_and_nuclei_import(qupath, shared, tmp_path):
    slide = shared / "data/os2/olympus.ome.tif"
    (outcome,) = ki67qp.score_many(slide, tmp_path, method="ptm-net", outlines=True)
    regions, nuclei = (
        Counter(
            str(o.getPathClass())
            for o in qp.J("io.PathIO").readObjects(qp.file(outcome.folder / name))
        )
        for name in ["annotations.geojson", "nuclei.geojson"]
    )
    assert regions["Tumor"] and regions["Proliferation: High"] and nuclei["Tumor: Negative"] > 500
