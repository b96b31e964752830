import shutil
from contextlib import closing

import cv2
import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ki67qp.geometry import Box
from ki67qp.slides import find_slides, open_slide
from ki67qp.slides.vendor import OpenSlideReader

WHITE = (255, 255, 255)
NOISE = np.random.default_rng(0).integers(0, 256, (1104, 320, 3), np.uint8)


def pixels_of(image, mpp=None):
    with open_slide(image, mpp) as slide:
        rgb = slide.view(slide.mpp).read(Box.around(slide.box, 1, 16), WHITE)
        return rgb[slide.box.slices()]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tile": (128, 64), "compression": "zlib"},
        {"rowsperstrip": 7, "compression": "lzw"},
        {"rowsperstrip": 5000, "compression": "zlib"},
        {"bigtiff": True, "byteorder": ">"},
        {"ome": True, "tile": (64, 64)},
    ],
    ids=str,
)
def test_tiff_layouts_give_the_same_pixels(save_tiff, options):
    assert np.array_equal(pixels_of(save_tiff("a.tif", NOISE, **options)), NOISE)


@pytest.mark.parametrize("options", [{}, {"tile": (64, 64), "compression": "zlib"}], ids=str)
def test_planar_tiff(save_tiff, options):
    planes = np.moveaxis(NOISE, 2, 0)
    path = save_tiff("a.tif", planes, photometric="rgb", planarconfig="separate", **options)
    assert np.array_equal(pixels_of(path), NOISE)


@pytest.mark.parametrize("name", ["a.png", "A.BMP", "a.tif", "png named.jpg"])
def test_pictures_are_read_by_content(tmp_path, name):
    Image.fromarray(NOISE).save(tmp_path / name, "PNG" if "png" in name else None)
    assert np.array_equal(pixels_of(tmp_path / name, 0.5), NOISE)


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_jpeg_keeps_its_colours(tmp_path, field, name):
    Image.fromarray(field).save(tmp_path / name, quality=95, compression="jpeg")
    assert np.abs(pixels_of(tmp_path / name, 0.5) - field.astype(int)).mean() < 2


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_transparent_is_white(tmp_path, name):
    alpha = np.where(np.arange(320) < 100, 0, 255) * np.ones((1104, 1), int)
    Image.fromarray(np.dstack([NOISE, alpha]).astype(np.uint8)).save(tmp_path / name)
    rgb = pixels_of(tmp_path / name, 0.5)
    assert (rgb[:, :100] == 255).all() and np.array_equal(rgb[:, 100:], NOISE[:, 100:])


NANOMETRES = {
    f"PhysicalSize{axis}{key}": v for axis in "XY" for key, v in [("", 250), ("Unit", "nm")]
}


@pytest.mark.parametrize(
    "options",
    [
        {"mpp": 0.25},
        {"mpp": None, "resolution": (101600, 101600), "resolutionunit": "INCH"},
        {"mpp": 352.8, "ome": True, "metadata": {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}},
        {"mpp": None, "ome": True, "metadata": NANOMETRES},
        {"mpp": None, "imagej": True, "resolution": (4, 4), "metadata": {"unit": "micron"}},
        {"mpp": None, "description": "Aperio \n|MPP = 0.25", "metadata": None, "tile": (64, 64)},
    ],
    ids=["cm", "inch", "OME over tags", "OME in nm", "ImageJ", "SVS"],
)
def test_pixel_size_is_the_users_or_else_the_files(save_tiff, options):
    path = save_tiff("a.tif", NOISE[:64], **options)
    with open_slide(path) as slide:
        assert slide.mpp == pytest.approx(0.25)
    with open_slide(path, 0.4) as slide:
        assert slide.mpp == 0.4


@pytest.mark.parametrize(("mpp", "level"), [(0.3, 0), (0.5, 1), (0.95, 1), (2, 2), (30, 2)])
def test_the_coarsest_level_that_serves_is_read(tmp_path, mpp, level):
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=True) as tiff:
        for index, side in enumerate([1025, 512, 128]):
            plain = np.full((side, side, 3), 10 * index, np.uint8)
            tiff.write(
                plain, tile=(64, 64), subifds=None if index else 2, subfiletype=min(index, 1)
            )
    with open_slide(tmp_path / "a.tif", 0.252) as slide:
        view = slide.view(mpp)
        assert view.mpp == pytest.approx(mpp, rel=0.04)
        assert view.read(Box(0, 0, 16, 16), WHITE)[0, 0, 0] == 10 * level


@given(st.floats(0.1, 1.1), st.integers(-3, 6), st.integers(-3, 6), st.integers(1, 4))
def test_pixels_do_not_depend_on_the_box_they_are_read_in(mpp, x, y, blocks):
    whole, box = Box(-64, -64, 192, 192), Box(16 * x, 16 * y, 16 * (x + blocks), 16 * (y + blocks))
    with open_slide(NOISE, mpp) as slide:
        view = slide.view(0.5)
        expected, found = view.read(whole, WHITE)[box.slices(whole)], view.read(box, WHITE)
    # Enlarging looks one pixel past the box, at the far edge of a tile's halo.
    assert np.array_equal(found[1:-1, 1:-1], expected[1:-1, 1:-1])


def test_beyond_the_image_is_the_fill(save_tiff):
    with open_slide(save_tiff("a.tif", NOISE, tile=(64, 64))) as slide:
        rgb = slide.view(0.5).read(Box(-16, -16, 16, 16), (1, 2, 3))
    assert (rgb[:16] == (1, 2, 3)).all() and np.array_equal(rgb[16:, 16:], NOISE[:16, :16])


@pytest.mark.parametrize("version", ["0.4.4", "0.5.1", "0.6.0", "0.7.0"])
def test_scn_is_cropped_to_its_bounds_as_in_qupath(shared, version):
    """The fixture's SCN holds the same picture as its PNG, at (300, 200) on a larger canvas."""
    images = shared / "qupath" / version / "images"
    scn, png = pixels_of(images / "bounds.scn"), pixels_of(images / "ki67.png", 0.5)
    assert scn.shape == (600, 800, 3)
    assert np.abs(scn - png.astype(int)).mean() < 0.5


@pytest.mark.parametrize(
    ("name", "mpp"),
    [
        ("cmu-1-small-region.svs", None),
        ("tcga-cr-7395-01a-01-ts1.svs", 0.5),
        ("sm_image.dcm", None),
    ],
)
def test_real_slides_match_openslide(shared, name, mpp):
    rgb = pixels_of(shared / "slides" / name, mpp)
    with openslide.OpenSlide(shared / "slides" / name) as slide:
        expected = np.asarray(slide.read_region((0, 0), 0, slide.dimensions))[..., :3]
    assert np.abs(rgb[::7] - expected[::7].astype(int)).mean() < 1


def test_openslide_pixels_do_not_depend_on_the_box(shared):
    """This level's downsample is not a whole number, so OpenSlide interpolates."""
    with closing(OpenSlideReader(shared / "slides/tcga-cr-7395-01a-01-ts1.svs")) as reader:
        whole, box = Box(600, 600, 1400, 1400), Box(1003, 911, 1301, 1203)
        assert np.array_equal(reader.read(1, box), reader.read(1, whole)[box.slices(whole)])


def test_a_folder_gives_its_images(tmp_path):
    for name in ["b.SVS", "a.png", "._a.png", "notes.txt", "c.czi"]:
        (tmp_path / name).touch()
    assert [path.name for path in find_slides(tmp_path)] == ["a.png", "b.SVS", "c.czi"]


def test_the_files_of_one_dicom_slide_count_once(shared, tmp_path):
    for name in ["a.dcm", "b.dcm"]:
        shutil.copy(shared / "slides/sm_image.dcm", tmp_path / name)
    assert find_slides(tmp_path) == [tmp_path / "a.dcm"]


@pytest.mark.parametrize("layout", [{"tile": (128, 128)}, {"rowsperstrip": 48}], ids=str)
@pytest.mark.parametrize("colours", ["rgb", "ycbcr"])
def test_jpeg_at_a_reduced_size_is_the_reduced_image(save_tiff, field, layout, colours):
    coded = {"compressionargs": {"level": 95, "outcolorspace": colours}}
    path = save_tiff("a.tif", field[:757, :997], compression="jpeg", **layout, **coded)
    whole = tifffile.imread(path)[:752, :992]
    with open_slide(path) as slide:
        assert np.array_equal(slide.view(0.5).read(Box(0, 0, 992, 752), 0), whole)
        for factor in (2, 4, 8):
            view, box = slide.view(0.5 * factor), Box.around((0, 0, 992, 752), 1 / factor, 16)
            read = view.read(box, [0] * 3)[: 752 // factor, : 992 // factor]
            expected = cv2.resize(whole, read.shape[1::-1], interpolation=cv2.INTER_AREA)
            assert view.span_px == 16 and cv2.absdiff(read, expected).mean() < 2
