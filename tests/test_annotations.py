import gzip
import io
import json
import re
import zipfile
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image, ImageFilter

import ki67qp
from ki67qp import read_annotations
from ki67qp.annotations import Frame, files, mask
from ki67qp.annotations.formats import read_file
from ki67qp.annotations.ownership import REGION, Issuer
from ki67qp.errors import RegionError

from . import annotation_files as make
from .annotation_files import SQUARE, aperio, asap, feature, geojson, layer, region

VERSIONS = ["0.4.4", "0.5.1", "0.6.0", "0.7.0"]
FRAME = Frame("a.svs", (1000, 760), 0.5, None)
BOX = shapely.Polygon(SQUARE)


def areas(annotations):
    return [(one.class_name, one.geometry.area) for one in annotations]


def picture(pixels, kind="PNG", palette=None, **options):
    image, file = Image.fromarray(pixels), io.BytesIO()
    if palette:
        image.putpalette(palette)
    image.save(file, kind, **options)
    return file.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def check_as_expected(read, folder):
    expected = json.loads((folder / "expected.json").read_bytes())
    drawn = {e["id"]: e for e in expected if e["type"] in ("PathAnnotationObject", "TMACoreObject")}
    assert len(read) == len(drawn) - 1 == 17
    assert [line.split(": ")[-1] for line in read.left_out] == [
        "the core is marked as missing",
        "software made them",
    ]
    assert f"({len(expected) - len(drawn)})" in read.left_out[1]
    for one in read:
        known = drawn[one.id]
        assert (one.class_name, one.name) == (known.get("classification"), known.get("name"))
        assert one.geometry.area == pytest.approx(known["area"], rel=5e-3)
        assert one.geometry.centroid.coords[0] == pytest.approx(known["centroid"], abs=0.1)


@pytest.mark.parametrize("version", VERSIONS)
def test_each_export_of_qupaths_reads_as_expected(shared, version):
    folder = shared / "qupath" / version
    read = {path.name: read_annotations(path) for path in (folder / "geojson").iterdir()}
    assert (len(read.pop("empty.geojson")), len(read.pop("single.geojson")), len(read)) == (0, 1, 8)
    for annotations in read.values():
        check_as_expected(annotations, folder)


def test_every_real_file_reads_whole(shared):
    paths = list((shared / "formats").glob("*/*"))
    assert len(paths) >= 12
    for path in paths:
        read = read_annotations(path)
        assert read and not read.left_out and all(one.geometry.is_valid for one in read), path


def test_aperio_areas_are_the_files(shared):
    """ImageScope's area is a signed sum, which is off where an outline makes a loop."""
    equal = []
    for path in (shared / "formats/aperio").iterdir():
        regions = list(ElementTree.parse(path).iter("Region"))
        raw = read_file(path, None, scaled=False, with_zero=False)
        for stated, drawn, repaired in zip(regions, raw, read_annotations(path), strict=True):
            area = pytest.approx(float(stated.get("Area")), rel=1e-8)
            enclosed = shapely.polygonize(shapely.node(drawn.geometry.exterior).geoms)
            assert drawn.geometry.area == area
            assert repaired.geometry.area == pytest.approx(enclosed.area, rel=1e-9)
            equal.append(repaired.geometry.area == area)
    assert (len(equal), sum(equal)) == (10, 7)


def test_the_data_sets_points_and_masks_read(shared):
    for path in (shared / "data").glob("*/*.csv"):
        found, table = read_annotations(path).points(), pd.read_csv(path)
        assert sorted(found[["x", "y"]].values.tolist()) == sorted(table.values[:, :2].tolist())
        assert found["class"].nunique() == table["class"].nunique()
    for path in (shared / "data").glob("*/*.mask.png"):
        with Image.open(path) as image:
            assert areas(read_annotations(path)) == [("Tumor", np.count_nonzero(image))]


def test_aperio_shapes(write):
    hole = region([(20, 20), (30, 20), (30, 30), (20, 30)], NegativeROA=1)
    stray = region([(500, 500), (600, 600)], Type=1, NegativeROA=1)
    others = region([(0, 0), (200, 100)], Type=2), region([(5, 6)], Type=5), region(Type=9)
    path = write(
        aperio(
            layer(region(), hole, stray, Name="TUMOUR"),
            layer(*others, region([(0, 0), (3, 4)], Type=4), region([(1, 1), (2, 2)]), Id=2),
            layer(region(), Id=3, Type=3),
        )
    )
    read = read_annotations(path)
    ellipse = pytest.approx(np.pi * 5000, rel=2e-4)
    assert areas(read) == [("Tumor", 9900), (None, ellipse), (None, 0), (None, 0)]
    assert read.points().values.tolist() == [[5, 6, ""]] and read[3].geometry.length == 5
    causes = ["meets no region", "is not known", "an analysis", "no area"]
    assert all(cause in line for cause, line in zip(causes, read.left_out, strict=True))


def test_half_an_outline_is_noted(write):
    arc = [(100 * np.cos(a), 100 * np.sin(a)) for a in np.linspace(0, np.pi, 40)]
    assert "far apart" in read_annotations(write(aperio(layer(region(arc))))).notes[0]


@pytest.mark.parametrize("key", ["1", "LAYER 1", "#FF0000", "nest", "Unclassified"])
def test_classes_are_mapped(write, key):
    other = layer(region(Text="1"), Id=2, LineColor=0xFF0000, Name="Fat")
    path = write(aperio(layer(region(Text="Nest")), other))
    read = read_annotations(path, classes={key: "tumour", "vessel": "Stroma"})
    assert [one.class_name for one in read] == ["Tumor", "Fat"]
    assert read.unused_keys == ("vessel",) and "'vessel' matches nothing" in read.remarks[0]


def test_a_key_has_one_sense_and_one_class(write):
    path = write(aperio(layer(region(), Name="2"), layer(region(), Id=2)))
    assert [a.class_name for a in read_annotations(path, classes={"2": "A"})] == ["A", None]
    with pytest.raises(RegionError, match="two classes"):
        read_annotations(path, classes={"tumor": "A", "Tumour": "B"})


def test_asap_goes_by_order_and_follows_splines(write):
    assert areas(read_annotations(write(asap(order=[0, 2, 1, 3])))) == [("Tumor", 10_000)]
    assert areas(read_annotations(write(asap(group="None")))) == [(None, 10_000)]
    knots = [(100 * np.cos(a), 100 * np.sin(a)) for a in np.arange(12) * np.pi / 6]
    [curve] = read_annotations(write(asap("Spline", [*knots, knots[0]])))
    assert curve.geometry.area == pytest.approx(np.pi * 1e4, rel=5e-3)  # the 12-gon is 4.5 % short
    assert shapely.distance(shapely.points(knots), curve.geometry.exterior).max() < 1e-9
    assert len(read_annotations(write(asap("PointSet"))).points()) == 4


def test_cell_counter_gives_pixel_centres(write):
    path = write(make.cell_counter(("Type 1", [(0, 0)]), ("negative", [(4, 5)]), ("", [])))
    read = read_annotations(path, classes={"1": "Positive"}, offset_px=(100, 0), scale=2)
    assert read.points().values.tolist() == [[101, 1, "Positive"], [109, 11, "Negative"]]


def test_planes_are_never_scored_together(shared, write):
    stack = read_annotations(shared / "formats/cell-counter/CellCounter_51715_glom6.xml")
    above = feature(BOX)
    above["geometry"]["plane"] = {"z": 1, "t": 0}
    others = geojson(feature(BOX), above), "x,y,t\n1,1,0\n1,1,1"
    for read in (stack, *(read_annotations(write(text, "a.txt")) for text in others)):
        assert "z-plane" in read.notes[0]
        with pytest.raises(RegionError, match="z-planes"):
            read.drawn()
        with pytest.raises(RegionError, match="z-planes"):
            read.check_fits(FRAME)


def test_ndpa_is_placed_by_its_slide(write, save_tiff, field):
    circle, ruler = (
        make.nm(500, 300) + "<radius>50000</radius>",
        make.nm(0, 0, 1) + make.nm(3, 4, 2),
    )
    drawn = ("circle", circle), ("pin", make.nm(7, 9)), ("linearmeasure", ruler), ("star", "")
    path = write(make.ndpa(make.freehand(), make.freehand(closed=0), *drawn), "a.tif.ndpa")
    with pytest.raises(RegionError, match="only with its slide"):
        read_annotations(path)
    with pytest.raises(RegionError, match="place on the glass"):
        read_annotations(path, image=save_tiff("plain.tif", field))
    slide = save_tiff("a.tif", field, extratags=make.NDPI_TAGS)
    for read in read_annotations(path), read_annotations(path, image=slide):
        square, stroke, disc, pin, line = (one.geometry for one in read)
        assert square.equals(BOX) and (stroke.length, line.length) == (300, 5)
        assert disc.bounds == pytest.approx((400, 200, 600, 400)) and pin.coords[0] == (7, 9)
        assert "'star'" in read.left_out[0] and "not closed" in read.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "x,y,class\n1.5,2,positive\n3,4,\n",
        "\ufeffCounted by A\r\n\r\nClass;Y;X\r\nPOSITIVE;2;1,5\r\n;;\r\n;4;3\r\n",
        "x\ty\tclass\tname\tcolor\t\n1.5\t2.0\tPositive\tdots\t-377282\n3.0\t4.0\t\t\t\n",
        'Centroid X px,Centroid Y px,Classification\n"1,5",2, Positive \n3,4\n',
    ],
)
def test_tables_of_points(write, text):
    found = read_annotations(write(text, "a.txt")).points()
    assert found.values.tolist() == [[1.5, 2, "Positive"], [3, 4, ""]]


def test_a_point_without_coordinates_is_reported(write):
    read = read_annotations(write("x,y\n1,2\n\n,5\n", "a.csv"))
    assert len(read.points()) == 1 and read.left_out == ("line 4: it has no x or no y",)
    assert read_annotations(write("x,y\n", "a.csv")).points().empty


def test_own_objects_are_not_drawn(write, slide, tmp_path):
    [outcome] = ki67qp.score_many(slide, tmp_path / "out", outlines=True)
    own = read_annotations(outcome.folder / "annotations.geojson", image=slide)
    assert own and not own.drawn() and f"({len(own)})" in own.drawn().left_out[0]
    assert not read_annotations(outcome.folder / "nuclei.geojson")
    nuclei = read_annotations(outcome.folder / "nuclei.csv", image=slide).points()
    counts = pd.read_csv(outcome.folder / "nuclei.csv")["class"].value_counts()
    assert nuclei["class"].value_counts().to_dict() == counts.to_dict()

    mixed = geojson(
        feature(BOX, "Tumor") | {"id": Issuer()(REGION, 0, 0)},
        feature(BOX, "Tumor", measurements=[{"name": "ki67qp: region", "value": 1}]),
        feature(BOX, "Tumor", name="mine", measurements={"ki67qp: positive": 5}),
    )
    ki67qp.convert(write(mixed, "a.json"), tmp_path / "b.geojson")
    for name in "a.json", "b.geojson":
        assert [one.name for one in read_annotations(tmp_path / name).drawn()] == ["mine"]


def test_crossing_outlines_keep_their_area(write):
    bow, twice = [(0, 0), (100, 100), (100, 0), (0, 100)], SQUARE * 2
    read = read_annotations(write(aperio(layer(region(bow), region(twice)))))
    assert areas(read) == [(None, 5000), (None, 10_000)] and len(read.notes) == 2


def test_a_feature_that_is_there_twice_counts_once(write):
    dot = feature(shapely.Point(1, 1)) | {"id": "a"}
    read = read_annotations(write(geojson(feature(BOX, childObjects=[dot]), dot), "a.json"))
    assert len(read.points()) == 1 and "twice" in read.left_out[0]


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12), fill=st.nothing()))
def test_a_mask_is_the_union_of_its_pixels(tmp_path_factory, pixels):
    (path := tmp_path_factory.getbasetemp() / "mask.png").write_bytes(picture(pixels))
    y, x = np.nonzero(pixels)
    read = read_annotations(path)
    assert len(read) == pixels.any() and not read.notes
    assert all(a.geometry.equals(shapely.union_all(shapely.box(x, y, x + 1, y + 1))) for a in read)


@pytest.fixture
def block():
    pixels = np.zeros((190, 250), np.uint8)
    pixels[11:61, 21:121] = 1
    return pixels


def test_kinds_of_mask(write, block):
    def read(*content, classes=None, **options):
        return areas(read_annotations(write(picture(*content, **options)), classes=classes))

    white, labels = block * 255, block * 2 + np.flipud(block)
    soft = np.asarray(Image.fromarray(white).filter(ImageFilter.GaussianBlur(0.8)))
    painted = np.dstack([block * 0] * 3 + [white])
    for same in block, white, np.dstack([white] * 3), painted, block.astype(np.uint16):
        assert read(same) == read(same, "TIFF") == [("Tumor", 5000)]
    for found in read(white, "JPEG", quality=50), read(soft):
        assert found == [("Tumor", pytest.approx(5000, abs=5))]
    assert read(labels, classes={"2": "Tumor"}) == [("1", 5000), ("Tumor", 5000)]
    assert read(block, classes={"0": "Stroma"}) == [("Stroma", 42_500), ("Tumor", 5000)]
    assert read(block, palette=[255, 255, 255, 200, 0, 0]) == [("1", 5000)]
    assert read(np.dstack([white, block * 0, block * 0])) == [("#ff0000", 5000)]
    with pytest.raises(RegionError, match="JPEG"):
        read(labels * 120, "JPEG")
    with pytest.raises(RegionError, match="stack"):
        read(white, "TIFF", save_all=True, append_images=[Image.fromarray(block)])


def test_a_reduced_mask_is_scaled_to_its_image(write, block):
    path = write(picture(block), "a.png")
    assert read_annotations(path, image=FRAME)[0].geometry.bounds == (84, 44, 484, 244)
    assert read_annotations(path, image=FRAME, offset_px=(5, 0))[0].geometry.bounds[0] == 26
    for size in (1000, 1000), (125, 95):
        with pytest.raises(RegionError, match="it is for 250 x 190 px"):
            read_annotations(path, image=FRAME._replace(size_px=size))


def test_pictures_and_specks_are_not_masks(write, field, monkeypatch):
    with pytest.raises(RegionError, match="not a mask"):
        read_annotations(write(picture(field)))
    monkeypatch.setattr(mask, "MOST_OUTLINES", 20)
    with pytest.raises(RegionError, match="over 20 outlines"):
        read_annotations(write(picture(np.tile(np.uint8([[1, 0], [0, 0]]), (5, 5)))))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(RegionError, match="pixels"):
        read_annotations(write(picture(field)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (aperio(layer(region()), mpp=0.25), "pixels of 0.25 µm, but a.svs has 0.5"),
        (geojson(feature(BOX), feature(shapely.box(1200, 0, 1300, 9))), "at 1200, 0 lies outside"),
        (geojson(feature(shapely.box(900, 0, 1300, 9))), "75 % of the drawn area"),
        ("x,y\n5,5\n5,800\n", "1 of 2 points lie outside"),
    ],
)
def test_annotations_of_another_image_are_refused(write, text, cause):
    with pytest.raises(RegionError, match=cause):
        read_annotations(write(text, "a.txt"), image=FRAME)


def test_what_fits_is_accepted(write, result, save_tiff, field):
    path = write(aperio(layer(region(), region([(-900, -900), (5000, 5000)], Type=1))))
    for image in FRAME, result, save_tiff("a.tif", field, mpp=None):
        assert len(read_annotations(path, image=image)) == 2
    assert len(read_annotations(path, image=FRAME._replace(mpp=0.25), scale=2)) == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('<!DOCTYPE a [<!ENTITY b "cc">]><Annotations>&b;</Annotations>', "entities"),
        ("<a>" * 100_000, "nested over 64"),
        ("[" * 100_000, "nested over 64"),
        (gzip.compress(b" " * 2**23), "unpacks to over 4 MB"),
        (zipped({"a.json": " " * 2**23}), "unpacks to over 4 MB"),
        (zipped({"xl/workbook.xml": " " * 2**23}), "unpacks to over 4 MB"),
        (zipped({"a.json": "[]"}, zipfile.ZIP_BZIP2), "not deflate"),
        (zipped({"a.zip": zipped({"a.json": "[]"})}), "packed twice"),
        (zipped({"a.json": "[]", "b.json": "[]"}), "holds 2 files"),
        (gzip.compress(b"[]")[:-5], "packed file"),
        ("<svg/>", "not a known format"),
        (aperio(layer(region([("nan", 1)] * 4))), "usable number"),
        ("", "known format"),
        ("Centroid X µm,Centroid Y µm\n1,2\n", "in pixels"),
        ("x,y\n1,2\n3,abc\n", "line 3: 'abc'"),
        ("x,y\n1,5,2,5\n", "line 2 has more cells"),
        ('x,y\n"1,234",5\n', "decimals or thousands"),
        ("x;y\n12.345;5\n", "decimals or thousands"),
        ("image,x,y\na,1,1\nb,1,1\n", "2 images"),
        ('x,y,class\n1,1,"a\n2,2,b\n3,3,c\n', "runs on"),
        (b"x,y,class\n1,1,\xe9\n", "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_bad_files_are_refused_with_the_cause(write, content, cause):
    with pytest.raises(RegionError, match=rf"a\.txt: .*{cause}"):
        read_annotations(write(content, "a.txt"))


def test_the_size_limit_and_bad_options(write, monkeypatch):
    path = write(aperio(layer(region())))
    for options in {"scale": 0}, {"scale": np.nan}, {"offset_px": (np.inf, 0)}:
        with pytest.raises(RegionError, match="cannot be used"):
            read_annotations(path, **options)
    monkeypatch.setattr(files, "MOST_BYTES", 100)
    with pytest.raises(RegionError, match="the file is over"):
        read_annotations(path)


TEXTS = {
    "geojson": geojson(
        feature(BOX, "A", color=[1, 2, 3], measurements={"a": 1}), feature(shapely.Point(1, 2))
    ),
    "aperio": aperio(layer(region(), region(SQUARE[::2], Type=2, NegativeROA=1), region(Type=3))),
    "asap": asap("Spline"),
    "counter": make.cell_counter(("a", SQUARE)),
    "ndpa": make.ndpa(make.freehand(), ("circle", make.nm(1, 1) + "<radius>9</radius>")),
    "csv": "x,y,class,z\n1,2,a,0\n3.5,4,b,0\n",
}
PACKED = {
    "png": picture(np.eye(9, dtype=np.uint8)),
    "tiff": picture(np.eye(9, dtype=np.uint8), "TIFF"),
    "zip": zipped({"a.json": TEXTS["geojson"]}),
    "gzip": gzip.compress(TEXTS["asap"].encode(), mtime=0),
}
ODD = [
    "",
    "0",
    "1",
    "2",
    "5",
    "-1",
    "nan",
    "inf",
    "1e308",
    "9" * 30,
    "1,5",
    "null",
    "[]",
    "{}",
    "é",
]


def damaged(data, content):
    """Text with some of its words or numbers replaced, or bytes with some changed."""
    if isinstance(content, bytes):
        parts, new = [bytes([byte]) for byte in content], st.binary(min_size=1, max_size=1)
        places = range(len(parts))
    else:
        parts, new = re.split(rb"([\w.]+)", content.encode()), st.sampled_from(ODD).map(str.encode)
        numbers = [n for n, part in enumerate(parts) if part[:1].isdigit()]
        places = data.draw(st.sampled_from([numbers, range(len(parts))]))
    for place, part in data.draw(st.dictionaries(st.sampled_from(places), new, max_size=4)).items():
        parts[place] = part
    return b"".join(parts)


@pytest.fixture(scope="module")
def fuzzed(tmp_path_factory):
    slide = tmp_path_factory.mktemp("fuzz") / "a"
    tags = {"resolution": (2e4, 2e4), "resolutionunit": "CENTIMETER", "extratags": make.NDPI_TAGS}
    tifffile.imwrite(slide, np.zeros((8, 8, 3), np.uint8), **tags)
    return slide.with_suffix(".dat")


@pytest.mark.parametrize("kind", TEXTS | PACKED)
@given(data=st.data())
def test_damage_gives_valid_shapes_or_a_clear_error(fuzzed, kind, data):
    fuzzed.write_bytes(damaged(data, (TEXTS | PACKED)[kind]))
    (out := fuzzed.with_suffix(".geojson")).unlink(missing_ok=True)
    try:
        written = ki67qp.convert(fuzzed, out)
        assert all(one.geometry.is_valid for one in written)
        assert len(read_annotations(out)) == len(written)
        written.drawn().check_fits(FRAME)
    except ki67qp.Ki67Error as error:
        assert "a.dat" in str(error)
