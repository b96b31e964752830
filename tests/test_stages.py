import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ki67qp.stages.nuclei import find_peaks
from ki67qp.stages.stains import DAB, HAEMATOXYLIN, dab_density
from ki67qp.stages.tissue import background_colour, tissue_mask


@pytest.mark.parametrize("glass", [(255, 255, 255), (243, 242, 241), (222, 218, 190)])
def test_pale_tissue_is_kept_beside_dark_tissue_and_glass_is_not(glass):
    light = np.random.default_rng(0).normal(1, 0.003, (100, 400, 3))
    light[:, :100] *= 0.4
    light[:, 100:200] *= (0.955, 0.96, 0.985)
    rgb = (light * glass).clip(0, 255).round().astype(np.uint8)
    mask = tissue_mask(rgb, 8, background_colour(rgb, 8))
    assert mask[:, :200].all() and not mask[:, 210:].any()


@pytest.mark.parametrize("unscanned", [0, 255])
def test_unscanned_areas_are_neither_glass_nor_tissue(unscanned):
    rgb = np.full((100, 400, 3), unscanned, np.uint8)
    rgb[:, :100], rgb[:, 100:200] = (150, 150, 190), (230, 231, 229)
    background = background_colour(rgb, 8)
    assert background.tolist() == [230, 231, 229]
    assert not tissue_mask(rgb, 8, background)[:, 110:].any()


@given(st.floats(0, 0.8), st.floats(0, 0.8))
def test_dab_is_recovered_whatever_the_counterstain_and_the_glass(blue, brown):
    glass = np.float32([235, 230, 200])
    rgb = (glass * 10 ** -(blue * HAEMATOXYLIN + brown * DAB)).round().astype(np.uint8)
    assert dab_density(rgb, glass) == pytest.approx(brown, abs=0.02)


@given(st.floats(5, 15), st.floats(5, 15))
def test_a_peak_is_found_between_pixels(x, y):
    rows, columns = np.indices((21, 21))
    heat = np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 6).astype(np.float32)
    (pixel,), (shift,) = find_peaks(heat, 0.3, 3)
    assert pixel + shift == pytest.approx([x, y], abs=0.05)
