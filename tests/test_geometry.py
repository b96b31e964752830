import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from ki67qp.clipping import joined, snapped, without_specks
from ki67qp.geometry import Box, areas_in, locate, polygons_above

corners, sides, seeds = st.integers(-40, 40), st.integers(1, 50), st.integers(0, 10**6)
boxes = st.builds(lambda x, y, w, h: Box(x, y, x + w, y + h), corners, corners, sides, sides)


@given(boxes, sides)
def test_tiles_hold_each_pixel_once(box, side):
    seen = np.zeros((box.height, box.width), int)
    for tile in box.tiles(side):
        assert 0 < tile.width <= side and 0 < tile.height <= side
        seen[tile.slices(box)] += 1
    assert (seen == 1).all()


@given(boxes, boxes)
def test_overlap_has_the_area_of_the_intersection(a, b):
    overlap = a.overlap(b)
    assert overlap.width * overlap.height == (shapely.box(*a) & shapely.box(*b)).area


@given(boxes, st.floats(0.1, 5), st.integers(1, 32))
def test_box_around_is_aligned_and_tight(box, scale, step):
    around, exact = np.array(Box.around(box, scale, step)), np.multiply(box, scale)
    slack = (around - exact) * [-1, -1, 1, 1]
    assert not (around % step).any()
    assert ((slack > -1e-9) & (slack < step + 1e-9)).all()


@given(seeds, sides, sides, st.booleans())
def test_polygons_are_valid_and_hold_exactly_the_high_pixels(seed, width, height, binary):
    values = np.random.default_rng(seed).random((height, width))
    values = np.pad(values.round() if binary else 0.2 + 0.5 * values.round() + 0.1 * values, 1)
    box = Box(3, -2, width + 5, height)
    regions = snapped(areas_in(polygons_above(values, 0.5, box)), shapely.box(*box))
    y, x = np.mgrid[box.y0 : box.y1, box.x0 : box.x1].reshape(2, -1) + 0.5
    assert regions.is_valid
    assert np.array_equal(locate(regions.geoms, x, y) >= 0, values.ravel() > 0.5)


@given(seeds, st.sampled_from([300, 300, 100_000]))
def test_locate_agrees_with_shapely(seed, count):
    rng = np.random.default_rng(seed)
    discs = shapely.buffer(shapely.points(rng.uniform(0, 50, (12, 2))), 6)
    polygons = areas_in(shapely.union_all(discs[:8]) - shapely.union_all(discs[8:]))
    x, y = rng.uniform(0, 50, (2, count))
    found = locate(polygons, x, y)
    for index, polygon in enumerate(polygons):
        assert np.array_equal(found == index, shapely.intersects_xy(polygon, x, y))


@given(seeds, st.integers(5, 40))
def test_joining_and_clipping_equal_shapelys(seed, side):
    rng, whole = np.random.default_rng(seed), Box(0, 0, 70, 60)
    values = cv2.blur(rng.random((62, 72)), (2, 2)) + rng.uniform(-0.2, 0.2)
    cores = list(whole.tiles(side))

    def outlined(box):
        found = polygons_above(values[box.grown(1).slices(whole.grown(1))], 0.5, box.grown(1))
        return areas_in(shapely.transform(found, lambda points: (points * 7).round(2)))

    pieces = [piece for core in cores for piece in outlined(core)]
    union = joined(pieces, shapely.box(*np.transpose(cores) * 7), 7)
    discs = shapely.buffer(shapely.points(rng.uniform(0, 450, (5, 2))), [200, 90, 40, 9, 3])
    within = shapely.union_all(discs[:2]) - shapely.union_all(discs[2:])
    found, expected = snapped(union, within), shapely.union_all(pieces) & within
    assert found.is_valid and (found ^ expected).area < 0.005 * within.length


def test_specks_go_and_large_holes_stay():
    holed = shapely.box(0, 0, 20, 20) - shapely.box(1, 1, 2, 2) - shapely.box(5, 5, 15, 15)
    (kept,) = without_specks([holed, shapely.box(30, 30, 32, 32)], 10)
    assert (kept.area, len(kept.interiors)) == (300, 1)


def test_a_bow_tie_keeps_both_halves():
    halves = areas_in(shapely.Polygon([(0, 0), (10, 10), (10, 0), (0, 10)]))
    assert sum(half.area for half in halves) == pytest.approx(50)


def test_an_island_in_a_hole_is_located():
    island, lake = shapely.box(4, 4, 6, 6), shapely.box(0, 0, 10, 10) - shapely.box(2, 2, 8, 8)
    x = np.array([1, 2, 3, 5, 11.0])
    assert locate([island, lake], x, np.full(5, 5.0)).tolist() == [1, 1, -1, 0, -1]
