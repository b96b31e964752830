import json

import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from shapely.geometry import mapping

import ki67qp
from ki67qp.reading import read_annotations
from ki67qp.regions import read_roi

SQUARE = mapping(shapely.box(0, 0, 100, 100))


def feature(geometry, **properties):
    return {"type": "Feature", "geometry": geometry, "properties": properties}


@pytest.fixture
def save(tmp_path):
    def save(content, encoding="utf-8"):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / "roi.geojson").write_text(text, encoding)
        return tmp_path / "roi.geojson"

    return save


def test_a_roi_gives_the_part_of_the_whole_result_that_it_holds(field, result):
    roi = shapely.Point(350, 380).buffer(250) - shapely.box(300, 300, 400, 400)
    part, whole = ki67qp.score(field, mpp=0.5, roi=roi), result.nuclei.drop(columns="region")
    expected = whole[shapely.intersects_xy(part.roi, whole["x"], whole["y"])]
    assert 0 < part.positive < result.positive
    pd.testing.assert_frame_equal(
        part.nuclei.drop(columns="region"), expected.reset_index(drop=True)
    )
    assert (part.tumour ^ (result.tumour & roi)).area < 1e-3 * part.tumour.area


def test_a_roi_over_the_edge_is_clipped(field, result):
    clipped = ki67qp.score(field, mpp=0.5, roi=shapely.box(-50, -50, 5000, 5000))
    assert clipped.roi.bounds == (0, 0, 1000, 760) and clipped.nuclei.equals(result.nuclei)


@pytest.mark.parametrize("also", [[], [feature(SQUARE)]])
def test_a_region_outside_the_image_is_refused(field, save, also):
    path = save([feature(mapping(shapely.box(2000, 0, 2100, 100))), *also])
    with pytest.raises(ki67qp.Ki67Error, match=r"roi\.geojson lies outside the image"):
        ki67qp.score(field, mpp=0.5, roi=path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "content",
    [
        SQUARE,
        feature(SQUARE),
        [feature(SQUARE), feature(SQUARE), feature(None)],
        {"type": "FeatureCollection", "features": [feature(SQUARE) | {"properties": None}]},
        {"type": "GeometryCollection", "geometries": [SQUARE]},
        {"type": "Polygon", "coordinates": [[[0, 0, 1], [100, 0, 1], [100, 100, 1], [0, 100, 1]]]},
    ],
)
def test_each_wrapping_gives_the_same_region(save, content, encoding):
    assert read_roi(save(content, encoding)).area.equals(shapely.box(0, 0, 100, 100))


@pytest.mark.parametrize("name", [{"name": "Ignore*"}, {"names": ["IGNORE"]}, "ignore*"])
def test_ignored_areas_are_cut_out_and_detections_add_nothing(save, name):
    hole = feature(mapping(shapely.box(0, 0, 50, 50)), classification=name)
    cell = feature(mapping(shapely.box(200, 0, 210, 10)), objectType="cell")
    assert read_roi(save(feature(SQUARE, childObjects=[hole, cell]))).area.area == 7500


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not valid GeoJSON"),
        ('{"type": "Polygon", "coordinates": [[[0, 0], [1', "not valid GeoJSON"),
        ({"name": "settings"}, "not valid GeoJSON"),
        ([], "no area"),
        ({"type": "Point", "coordinates": [1, 1]}, "no area"),
        ('{"type": "Polygon", "coordinates": [[[0, 0], [NaN, 1], [5, 5]]]}', "usable number"),
        ("[" * 100 + "]" * 100, "nested"),
        ("[" * 100_000, "nested"),
    ],
    ids=range(8),
)
def test_bad_files_are_named(save, content, cause):
    with pytest.raises(ki67qp.Ki67Error, match=rf"roi\.geojson: .*{cause}"):
        read_roi(save(content))


KEYS = st.sampled_from(
    ["type", "features", "geometry", "coordinates", "properties", "classification"]
)
LEAVES = st.none() | st.floats() | st.integers() | st.sampled_from(["Polygon", "Feature", SQUARE])


@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner)))
def test_any_json_gives_a_valid_region_or_a_clear_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any.json"
    path.write_text(json.dumps(content))
    try:
        assert read_roi(path).area.is_valid
    except ki67qp.Ki67Error as error:
        assert "any.json" in str(error)


@pytest.mark.parametrize("version", ["0.4.4", "0.5.1", "0.6.0", "0.7.0"])
@pytest.mark.parametrize("name", ["array.geojson", "nested.geojson", "pretty.geojson"])
def test_qupaths_exports_give_one_region(shared, version, name):
    folder = shared / "qupath" / version / "geojson"
    assert len(read_annotations(folder / name)) == 17
    assert read_roi(folder / name).area.equals(read_roi(folder / "collection.geojson").area)
