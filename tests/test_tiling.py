import threading
import tracemalloc

import cv2
import numpy as np
import pandas as pd
import pytest
import shapely

import ki67qp
from ki67qp.geometry import Box
from ki67qp.methods import sample, survey
from ki67qp.methods.loop import TileLoop

LAYOUTS = [(96, 1), (200, 4), (256, 2), (528, 3)]


def assert_same(tiled, whole):
    assert whole.positive > 10
    pd.testing.assert_frame_equal(tiled.nuclei, whole.nuclei, check_exact=True)
    assert tiled.tumour.equals(whole.tumour)


@pytest.mark.parametrize(("tile_px", "threads"), LAYOUTS)
@pytest.mark.parametrize("mpp", [0.37, 0.5, 0.62])
def test_tiled_equals_whole(field, mpp, tile_px, threads):
    whole = ki67qp.score(field, mpp=mpp, tile_px=4096, threads=1)
    assert_same(ki67qp.score(field, mpp=mpp, tile_px=tile_px, threads=threads), whole)


@pytest.mark.parametrize(("tile_px", "threads"), LAYOUTS)
def test_tiled_equals_whole_on_a_real_slide(shared, tile_px, threads):
    slide = shared / "data/os2/hamamatsu.ome.tif"
    whole = ki67qp.score(slide, tile_px=4096, threads=1)
    assert_same(ki67qp.score(slide, tile_px=tile_px, threads=threads), whole)


def test_tiled_equals_whole_in_a_roi_with_glass_around(field):
    slide = np.pad(field, [(500, 300), (900, 0), (0, 0)], constant_values=242)
    options = {"mpp": 0.5, "roi": shapely.Point(1250, 900).buffer(330)}
    whole = ki67qp.score(slide, tile_px=4096, **options)
    assert_same(ki67qp.score(slide, tile_px=128, **options), whole)


def test_glass_is_not_scored(field):
    totals = {}
    slide = np.pad(field, [(0, 3336), (0, 3096), (0, 0)], constant_values=242)
    ki67qp.score(slide, mpp=0.5, progress=lambda step, done, total: totals.update({step: total}))
    assert totals["Scoring"] <= 2


def test_the_next_tile_is_read_while_one_is_worked_on():
    tiles, second_read = list(Box(0, 0, 3, 1).tiles(1)), threading.Event()

    def read(tile):
        if tile == tiles[1]:
            second_read.set()

    overlapped = TileLoop(threads=1).run("", tiles, read, lambda *_: second_read.wait(10))
    assert list(overlapped) == [True] * 3


def test_a_failure_stops_the_loop():
    read = []
    with pytest.raises(ZeroDivisionError):
        tiles = list(Box(0, 0, 1000, 1).tiles(1))
        list(TileLoop(threads=2).run("", tiles, read.append, lambda *_: 1 / 0))
    assert len(read) <= 8


@pytest.mark.parametrize("layout", [{"tile": (256, 256)}, {"rowsperstrip": 64}], ids=str)
def test_memory_does_not_follow_the_pixels(save_tiff, field, monkeypatch, layout):
    monkeypatch.setattr(survey, "PICTURE_PIXELS", 500**2)
    monkeypatch.setattr(survey, "READ_PX", 512)
    monkeypatch.setattr(sample, "SAMPLE_BLOCKS", 16)
    fine, peaks = cv2.resize(field, None, fx=2, fy=2), []
    for copies in (2, 10):
        rgb = np.tile(fine, (copies, 1, 1))
        path = save_tiff(f"{copies}.tif", rgb, mpp=0.25, compression="jpeg", **layout)
        tracemalloc.start()
        ki67qp.score(path, tile_px=256, threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 0.15 * 8 * fine.nbytes
