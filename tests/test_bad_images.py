import numpy as np
import pytest
import tifffile
from PIL import Image

import ki67qp

JPEG_TILES = {"tile": (256, 256), "compression": "jpeg"}


def refusal(image, **options):
    with pytest.raises(ki67qp.Ki67Error) as caught:
        ki67qp.score(image, **options)
    message = str(caught.value)
    assert getattr(image, "name", "array") in message and "\n" not in message
    return message


def test_missing_empty_and_foreign_files(tmp_path):
    assert "No such file" in refusal(tmp_path / "a.svs")
    (tmp_path / "a.svs").touch()
    assert "is empty" in refusal(tmp_path / "a.svs")
    (tmp_path / "a.svs").write_text("<html>Sign in</html>")
    assert "not an image" in refusal(tmp_path / "a.svs")


@pytest.mark.parametrize("kept", [0.0001, 0.3, 0.98])
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "tiled.tif"])
def test_truncated_files(tmp_path, save_tiff, field, name, kept):
    if name == "tiled.tif":
        save_tiff(name, field, **JPEG_TILES)
    else:
        Image.fromarray(field).save(tmp_path / name)
    data = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(data[: int(len(data) * kept)])
    assert "damaged" in refusal(tmp_path / name, mpp=0.5)


@pytest.mark.parametrize("kept", [0.1, 0.68, 0.9, 0.999])
def test_truncated_real_slide(shared, tmp_path, kept):
    data = (shared / "slides/cmu-1-small-region.svs").read_bytes()
    (tmp_path / "a.svs").write_bytes(data[: int(len(data) * kept)])
    assert "truncated" in refusal(tmp_path / "a.svs")


@pytest.mark.parametrize("part", [(0, 1), (0.5, 1), (0.4, 0.6)], ids=["all", "end", "middle"])
@pytest.mark.parametrize(
    "options",
    [JPEG_TILES, {"tile": (256, 256), "compression": "zlib"}, {"compression": "jpeg"}],
    ids=["JPEG tiles", "deflate tiles", "JPEG strips"],
)
def test_an_unreadable_tile_fails_the_slide(save_tiff, field, options, part):
    path = save_tiff("a.tif", field, **options)
    with tifffile.TiffFile(path) as tiff:
        offset, size = tiff.pages[0].dataoffsets[5], tiff.pages[0].databytecounts[5]
    start, end = (offset + int(size * share) for share in part)
    data = path.read_bytes()
    path.write_bytes(data[:start] + bytes(end - start) + data[end:])
    assert "damaged" in refusal(path)


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.png", "L"), ("a.png", "P"), ("a.jpg", "CMYK"), ("a.tif", "L"), ("a.tif", "CMYK")],
)
def test_other_colour_modes(tmp_path, field, name, mode):
    Image.fromarray(field).convert(mode).save(tmp_path / name)
    assert "not an 8-bit RGB" in refusal(tmp_path / name, mpp=0.5)


def test_deep_multichannel_and_stacked_tiffs(save_tiff, field):
    assert "uint16" in refusal(save_tiff("a.tif", field.astype(np.uint16)))
    channels = save_tiff("b.tif", np.moveaxis(field, 2, 0), photometric="minisblack", ome=True)
    assert "not an 8-bit RGB" in refusal(channels)
    assert "one plane" in refusal(save_tiff("c.tif", np.stack([field, field])))


def test_a_second_image_is_not_passed_over(save_tiff, field):
    save_tiff("a.tif", field)
    assert "several images" in refusal(save_tiff("a.tif", field[:700], append=True))


def test_arrays_that_are_not_rgb(field):
    for array in [field / 255, field[..., 0], np.moveaxis(field, 2, 0), field[:0]]:
        assert "not an 8-bit RGB" in refusal(array, mpp=0.5)


def test_grey_and_dark_images(field):
    assert "grey" in refusal(field[..., [1, 1, 1]], mpp=0.5)
    assert "no bright background" in refusal((255 - field) // 4, mpp=0.5)


def test_missing_pixel_size(tmp_path, save_tiff, field):
    Image.fromarray(field).save(tmp_path / "a.png")
    for image in [field, tmp_path / "a.png", save_tiff("a.tif", field, mpp=None)]:
        message = refusal(image)
        assert "no pixel size" in message and "--mpp" in message


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_72_dpi_is_not_a_pixel_size(tmp_path, field, name):
    Image.fromarray(field).save(tmp_path / name, dpi=(72, 72))
    assert "72 dpi" in refusal(tmp_path / name)


def test_one_pixel_per_micron_is_a_placeholder(save_tiff, field):
    assert "exactly 1 µm" in refusal(save_tiff("a.tif", field, mpp=1))


@pytest.mark.parametrize("mpp", [0, -0.5, 0.001, 2, 40, float("nan"), float("inf")])
def test_implausible_pixel_size(field, mpp):
    assert "is outside" in refusal(field, mpp=mpp)


def test_oblong_pixels(save_tiff, field):
    assert "not square" in refusal(save_tiff("a.tif", field, resolution=(2e4, 4e4)))


def test_size_limits(tmp_path):
    assert "120 mm" in refusal(np.zeros((1, 250_000, 3), np.uint8), mpp=0.5)
    Image.new("1", (14_000, 14_000)).save(tmp_path / "a.png")
    assert "tiled TIFF" in refusal(tmp_path / "a.png", mpp=0.5)
