import json
import shutil

import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from shapely import affinity, box

import ki67qp
from benchmarks.annotations import write_annotations, write_marks
from ki67qp.validation.matching import match

from . import projects
from .test_cli import run

BOXES = st.lists(st.tuples(*[st.integers(0, 11)] * 2, *[st.integers(1, 8)] * 2), max_size=4)


@pytest.fixture(scope="module")
def marks(result):
    """The tumour nuclei, as a careful pathologist would mark them."""
    own = result.nuclei.loc[result.nuclei["class"].str.startswith("Tumor"), ["x", "y", "class"]]
    moved = own[["x", "y"]] + np.random.default_rng(0).normal(0, 1.5, (len(own), 2))
    return own.assign(**moved).astype({"class": str})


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


def test_a_result_is_compared_in_the_tissue_that_it_scored(field):
    on_glass = np.full_like(field, 242)
    on_glass[200:600, 200:500] = field[200:600, 200:500]
    result = ki67qp.score(on_glass, mpp=0.5)
    figures = ki67qp.evaluate(result, box(-500, -500, 1500, 1500))
    assert figures["tpr"] == pytest.approx(result.tumour.area / (400 * 300), 0.04)
    assert (figures["ppv"], figures["npv"], figures["tnr"]) == (1, 0, None)
    whole = ki67qp.evaluate(result, result.tumour, box(0, 0, 1000, 760), within="roi")
    assert whole.regions == ["the image"] and figures.regions == ["the tissue in the image"]
    assert whole.cases["tn_mm2"][0] == pytest.approx(0.19 - result.tumour_area_mm2)


@given(BOXES, BOXES, BOXES.filter(bool))
def test_region_figures_equal_counts_of_pixels(found, true, roi):
    masks, shapes = np.zeros((3, 20, 20), bool), []
    for mask, boxes in zip(masks, (found, true, roi), strict=True):
        for x, y, width, height in boxes:
            mask[y : y + height, x : x + width] = True
        shapes.append(shapely.union_all([box(x, y, x + w, y + h) for x, y, w, h in boxes]))
    a, b = masks[:2, masks[2]]
    if true and not shapes[1].intersects(shapes[2]):
        with pytest.raises(ki67qp.Ki67Error, match="outside the region"):
            ki67qp.evaluate(*shapes, trust_alignment=True)
        return
    figures = ki67qp.evaluate(*shapes, trust_alignment=True)
    among = {"ppv": b[a], "npv": ~b[~a], "tpr": a[b], "tnr": ~a[~b], "fpr": a[~b], "fnr": ~a[b]}
    among |= {"iou": (a & b)[a | b], "dice": np.r_[b[a], a[b]]}
    assert figures == pytest.approx({n: c.mean() if len(c) else None for n, c in among.items()})


@given(st.integers(0, 10**6), st.integers(0, 40), st.integers(0, 40), st.floats(1, 25))
def test_matching_makes_the_most_pairs(seed, found, true, radius):
    a, b = (np.random.default_rng([seed, n]).uniform(0, 100, (n, 2)) for n in (found, true + 1))
    near = cdist(a, b) <= radius
    matched, extra, missed = map(len, match(a, b, radius))
    assert matched == near[linear_sum_assignment(near, maximize=True)].sum()
    assert (matched + extra, matched + missed) == (len(a), len(b))


def test_nuclei_and_index_against_marks(result, marks, tmp_path):
    brown = marks.index[marks["class"] == "Tumor: Positive"]
    fewer = marks.drop(brown[:10]).replace({"Tumor: Positive": "1", "Tumor: Negative": "2"})
    path = write_marks(tmp_path / "marks.csv", fewer)
    with pytest.raises(ki67qp.Ki67Error, match=r"'2' points.*--class"):
        ki67qp.evaluate(result, path)
    figures = ki67qp.evaluate(result, path, classes={"1": "positive", "2": "NEGATIVE"})
    assert figures["precision_positive"] == pytest.approx(1 - 10 / len(brown))
    assert (figures["recall_positive"], figures["f1_negative"]) == (1, 1) and "dice" not in figures
    manual = 100 * (len(brown) - 10) / len(fewer)
    assert figures["bias"] == pytest.approx(result.index_percent - manual) and not figures["icc"]
    tight = ki67qp.evaluate(result, write_marks(path, marks), radius_um=0.5)
    assert 0.1 < tight["f1"] < 0.4


def test_marks_in_a_box_are_compared_in_that_box(result, marks, tmp_path):
    corner = box(*(marks[["x", "y"]].iloc[0] - 100), *(marks[["x", "y"]].iloc[0] + 100))
    held = marks[shapely.contains_xy(corner, marks["x"], marks["y"])]
    points = [(name, shapely.multipoints(own[["x", "y"]])) for name, own in held.groupby("class")]
    with pytest.raises(ki67qp.Ki67Error, match="cover only a part"):
        ki67qp.evaluate(result, write_annotations(tmp_path / "a.json", points))
    boxed = write_annotations(tmp_path / "b.json", [*points, ("Counted", corner)])
    assert ki67qp.evaluate(result, boxed)["f1_negative"] > 0.93


def test_only_positive_marks_give_no_index(result, marks, tmp_path):
    path = write_marks(tmp_path / "a.csv", marks[marks["class"] == "Tumor: Positive"])
    figures = ki67qp.evaluate(result, path)
    assert figures["f1_positive"] == 1 and "mae" not in figures


@pytest.mark.parametrize(
    ("scale", "offset", "message"),
    [
        (1, (-40, 30), r"--offset-px 4\d -[23]\d|--offset-px 3\d -[23]\d"),
        (0.5, (0, 0), "--scale 2 "),
        (0.25, (0, 0), "--scale 4 "),
        (1, (2000, 0), "outside the image"),
    ],
)
def test_misplaced_annotations_get_no_score(result, marks, tmp_path, scale, offset, message):
    moved = marks.assign(**marks[["x", "y"]] * scale + list(offset))
    region = affinity.affine_transform(result.tumour, [scale, 0, 0, scale, *offset])
    for truth in (write_marks(tmp_path / "a.csv", moved), region):
        with pytest.raises(ki67qp.Ki67Error, match=message):
            ki67qp.evaluate(result, truth)
        back = ki67qp.evaluate(result, truth, scale=1 / scale, offset_px=np.negative(offset))
        assert back.get("dice", back.get("f1")) == pytest.approx(1)


def test_marks_of_another_image_get_no_score_unless_trusted(result, marks, tmp_path):
    path = write_marks(tmp_path / "a.csv", marks.assign(x=1000 - marks["x"]))
    with pytest.raises(ki67qp.Ki67Error, match="no more than by chance"):
        ki67qp.evaluate(result, path)
    assert ki67qp.evaluate(result, path, trust_alignment=True)["f1"] < 0.5


def test_only_what_covers_the_tumour_says_that_there_is_none(result, tmp_path):
    for partial in ("Ignore*", "Stroma"):
        path = write_annotations(tmp_path / "a.json", [(partial, box(300, 300, 400, 400))])
        with pytest.raises(ki67qp.Ki67Error, match="no drawn region"):
            ki67qp.evaluate(result, path)
    figures = ki67qp.evaluate(result, write_annotations(path, [("Stroma", box(0, 0, 1000, 760))]))
    assert (figures["ppv"], figures["npv"], figures["tpr"]) == (0, 1, None)


def test_a_rough_outline_is_scored(result):
    assert 0.3 < ki67qp.evaluate(result, result.tumour.convex_hull)["dice"] < 0.9


@pytest.fixture(scope="module")
def study(field, tmp_path_factory):
    """Seven scored images, one that failed, and a folder of annotations for six."""
    folder = tmp_path_factory.mktemp("study")
    for name in ("slides", "drawn"):
        (folder / name).mkdir()
    names = ["=1+1", "<b>x", "Случай 3", "004", "e", "f", "g"]
    for number, name in enumerate(names):
        part = field[:600, 40 * number : 700 + 40 * number]
        Image.fromarray(part).save(folder / "slides" / f"{name}.png")
        found = ki67qp.score(part, mpp=0.5).tumour.buffer(3 * number)
        write_annotations(folder / "drawn" / f"{name.upper()}.geojson", [("Tumor", found)])
    (folder / "drawn/G.geojson").rename(folder / "drawn/stray.geojson")
    (folder / "slides/broken.png").write_text("?")
    ki67qp.score_many(folder / "slides", folder / "out", mpp=0.5)
    return folder, names


def test_folders_give_one_report(study, tmp_path):
    folder, names = study
    index = pd.read_csv(folder / "out/scores.csv").set_index("folder")["index_percent"]
    index.index = index.index.str.removeprefix("'")
    manual = [f"{n};{index[n] + i:.4f} %;{'G1' if i < 3 else 'g2'}" for i, n in enumerate(names)]
    text = "\n".join(["Study 7;;", "Case;Ki-67;Grade", *manual, "h;<5;G1", "i;7;G1"])
    (table := tmp_path / "scores.csv").write_text(text.replace(".", ","), "utf-8-sig")
    out = tmp_path / "report"
    done = run(
        "evaluate", folder / "out", folder / "drawn", "--table", table, "--out", out, "--json"
    )
    figures, record = json.loads(done.stdout), json.loads((out / "validation.json").read_text())
    assert done.returncode == 0 and figures.items() <= record.items()
    assert (figures["cases"], figures["bias"]) == (6, pytest.approx(-2.5, abs=1e-3))
    assert figures["ppv"] == pytest.approx(1, abs=1e-3) and 0.8 < figures["dice"] < 0.95
    for name in ("stray.geojson", "g.png", "broken.png", "i: it has no result", "'<5'"):
        assert (
            name in done.stderr
            and name.replace("'<5'", "&lt;5") in (out / "validation.html").read_text()
        )
    assert "<b>x" not in (out / "validation.html").read_text()
    cases = pd.read_csv(out / "validation-cases.csv")
    assert "'=1+1.png" in set(cases["case"]) and len(list(out.glob("agreement-*.png"))) == 6
    groups = pd.read_csv(out / "validation-groups.csv").query("by == 'Grade' and figure == 'dice'")
    assert list(groups["mean"]) == pytest.approx(list(cases.groupby("Grade")["dice"].mean()))
    assert list(groups["p"]) == pytest.approx([0.1, 0.1])  # 2 of the 20 ways to pick 3 of 6

    parts = ki67qp.read_annotations(out / "agreement-e.geojson")
    areas = {one.class_name: one.geometry.area / 4e6 for one in parts}
    row = cases.set_index("case").loc["e.png"]
    assert areas["False negative"] == pytest.approx(row["fn_mm2"], rel=0.01) and not parts.drawn()
    assert ki67qp.evaluate(folder / "out", table)["cases"] == 7


def test_slides_are_scored_on_the_way(study):
    folder, _ = study
    stored = ki67qp.evaluate(folder / "out/e", folder / "drawn")
    assert ki67qp.evaluate(folder / "slides/e.png", folder / "drawn/E.geojson", mpp=0.5) == stored


def test_its_own_regions_are_never_the_truth(study):
    own = study[0] / "out/e/annotations.geojson"
    with pytest.raises(ki67qp.Ki67Error, match="no drawn region"):
        ki67qp.evaluate(own, own)


def test_a_refused_case_is_listed_and_the_rest_compared(study, tmp_path):
    write_annotations(tmp_path / "e.geojson", [("Tumor", box(5000, 0, 6000, 10))])
    write_annotations(tmp_path / "f.geojson", [("Tumor", box(0, 0, 700, 600))])
    done = run("evaluate", study[0] / "out", tmp_path)
    assert done.returncode == 1 and "outside the image" in done.stderr and "ppv: 1" in done.stdout


def test_results_without_a_stored_tissue_say_what_they_are_compared_in(study, tmp_path):
    old = shutil.copytree(study[0] / "out/e", tmp_path / "e")
    new = ki67qp.evaluate(old, study[0] / "drawn")
    (old / "uncorrected.npz").unlink()
    figures = ki67qp.evaluate(old, study[0] / "drawn")
    assert figures.regions == ["the image"] and figures["dice"] == pytest.approx(new["dice"], 0.01)
    assert figures.save(tmp_path / "report").exists() and "<img" in figures._repr_html_()


@pytest.mark.qupath
def test_a_project_is_its_own_truth(project, result):
    truth = result.tumour.buffer(8) & box(0, 0, 1000, 760)
    ki67qp.score_many(project)
    with pytest.raises(ki67qp.Ki67Error, match="no drawn region"):
        ki67qp.evaluate(project, project)
    projects.edit(project, lambda hierarchy: projects.draw(hierarchy, truth, "Tumor"))
    before = projects.hashes(project.parent)
    assert ki67qp.evaluate(project, project) == pytest.approx(ki67qp.evaluate(result, truth), 1e-3)
    assert projects.hashes(project.parent) == before
    for _ in range(2):
        ki67qp.evaluate(project, project, write_back=True, within="roi")
    found = projects.objects(project).values()
    [missed] = (one for one in found if one["classification"] == "False negative")
    assert missed["area"] == pytest.approx((truth - result.tumour).area, 0.01)
