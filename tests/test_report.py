"""The pages, in a real browser where Chromium or Chrome is installed."""

import base64
import io
import re
import shutil

import matplotlib.figure
import numpy as np
import pytest
import tifffile
from PIL import Image
from playwright.sync_api import sync_playwright

import ki67qp
from ki67qp.demo import draw_slide

NAME = "=a \"b\" 'c' <script>alert(1)<%script> Случай #1 {{7}} $x$"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """An SVS slide whose label and macro are pure green, a small field, and a broken file."""
    folder, rgb = tmp_path_factory.mktemp("slides"), draw_slide(1900, 1400)[0]
    green = np.full((300, 400, 3), (0, 255, 0), np.uint8)
    with tifffile.TiffWriter(folder / f"{NAME}.svs") as tiff:
        head = {
            "metadata": None,
            "description": "Aperio Image Library v12\nx|MPP = 0.5|Title = Doe",
        }
        tiff.write(rgb, tile=(256, 256), **head)
        tiff.write(rgb[::8, ::8], **head)
        for kind, name in [(1, "label"), (9, "macro")]:
            described = f"Aperio Image Library v12\n{name} 400x300"
            tiff.write(green, subfiletype=kind, metadata=None, description=described)
    Image.fromarray(rgb[400:800, 700:1100]).save(folder / "few.png")
    (folder / "z.png").touch()
    ki67qp.score_many(folder, folder / "out", mpp=0.5, hotspot_nuclei=200)
    return folder / "out"


@pytest.fixture(scope="module")
def page():
    program = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    if program is None:
        pytest.skip("neither chromium nor google-chrome is installed")
    with sync_playwright() as playwright:
        page, events = (
            playwright.chromium.launch(executable_path=program).new_page(offline=True),
            [],
        )
        for kind in ("pageerror", "dialog", "console", "requestfailed"):
            page.on(kind, lambda event: events.append(event))
        yield page
    assert not events


def test_the_index_lists_doubtful_slides_first_and_links_to_reports(page, out):
    page.goto((out / "index.html").as_uri())
    assert page.locator("td:first-child").all_inner_texts() == ["z.png", "few.png", f"{NAME}.svs"]
    page.get_by_role("link", name="Случай").click()
    assert page.locator("h1").inner_text() == f"{NAME}.svs"


def test_layers_switch_and_close_ups_have_the_slides_pixels(page, out):
    page.goto((out / NAME / "report.html").as_uri())
    assert page.get_by_text("Research use only").is_visible()
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    overview = page.locator(".overview")
    for layer in ("tumour", "heat", "hotspots", "fields", "nuclei"):
        before = overview.screenshot()
        page.locator(f"#{layer}").click()
        assert overview.screenshot() != before
    result = ki67qp.score(out.parent / f"{NAME}.svs", hotspot_nuclei=200)
    figures = page.locator(".close-ups label")
    assert figures.count() == len(result.named_circles) > 4
    figures.first.click()
    assert (
        figures.first.bounding_box()["width"]
        > (result.hotspots[0].polygon & result.scored_area).area ** 0.5
    )


def test_a_report_prints_on_two_pages_at_most(page, out):
    page.goto((out / NAME / "report.html").as_uri())
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) in (1, 2)


def test_the_label_and_macro_enter_no_output(out):
    folder = out / NAME
    inline = re.findall(r'base64,([^"]+)', (folder / "report.html").read_text())
    with np.load(folder / "uncorrected.npz") as stored:
        pictures = [*map(base64.b64decode, inline), stored["picture"].tobytes()]
    for content in [*pictures, (folder / "overlay.png").read_bytes()]:
        rgb = np.asarray(Image.open(io.BytesIO(content)).convert("RGBA"), int)[..., :3]
        assert np.abs(rgb - (0, 255, 0)).sum(axis=2).min() > 100
    assert len(inline) > 10 and "Doe" not in (folder / "result.json").read_text()


def test_a_result_plots_in_the_slides_pixels(result):
    figure = matplotlib.figure.Figure()
    axes = result.rescore(hotspot_nuclei=100, hotspots=1).plot(figure.subplots())
    figure.savefig(io.BytesIO())
    assert (axes.get_xlim(), axes.get_ylim()) == ((0, 1000), (760, 0))
    assert axes.texts[0].get_text().startswith("H1") and "Hotspot" in result._repr_html_()
