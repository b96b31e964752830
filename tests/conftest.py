from pathlib import Path

import pytest
import tifffile
from hypothesis import settings

import ki67qp
from ki67qp.demo import MPP, draw_slide

from . import projects

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data/manifest.csv").exists():
        pytest.skip("the reference files in ../shared are not here")
    return folder


@pytest.fixture(scope="session")
def field():
    """A synthetic field at 0.5 µm per pixel, with tumour, stroma, lymphocytes and glass."""
    rgb, _ = draw_slide(1000, 760, seed=3)
    rgb.flags.writeable = False
    return rgb


@pytest.fixture(scope="session")
def result(field):
    return ki67qp.score(field, mpp=MPP)


@pytest.fixture
def save_tiff(tmp_path):
    """Write a TIFF with its pixel size in the resolution tags."""

    def save(name, pixels, mpp=MPP, **options):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        tags = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "CENTIMETER"} if mpp else {}
        tifffile.imwrite(path, pixels, **(tags | options))
        return path

    return save


@pytest.fixture(scope="session")
def qupath():
    projects.start_qupath()


@pytest.fixture
def qupath_reading_tiles(qupath, save_tiff, field):
    try:
        projects.server_of(save_tiff("tiled/a.tif", field, tile=(256, 256)))
    except projects.J("java.io.IOException"):
        pytest.skip("this QuPath has no reader for tiled TIFF")


@pytest.fixture
def slide(save_tiff, field):
    return save_tiff("a slide é.tif", field)


@pytest.fixture
def project(qupath, slide, tmp_path):
    return projects.new_project(tmp_path / "étude 1.0", slide)


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a file."""

    def write(content, name="marks.xml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write
