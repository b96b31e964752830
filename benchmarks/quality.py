"""The quality checks on clean, spoiled, H&E and fluorescence-like images.

python -m benchmarks.quality [--shared ../shared] [--threads N]
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

import ki67qp
from ki67qp.clipping import snapped
from ki67qp.counts import NEGATIVE, POSITIVE, Count
from ki67qp.errors import SlideError
from ki67qp.geometry import Box, filled
from ki67qp.methods.loop import TileLoop
from ki67qp.methods.quality import LIMITS
from ki67qp.methods.survey import survey_slide
from ki67qp.results import Result
from ki67qp.slides import open_slide

from . import spoilers
from .spoilers import MPP, Spoiler
from .tumour import STAININGS, restained

IHC, H_AND_E = "bcdata|shidc|mist|os2|tmarker", "brca-m2c|bcss|tnbc"
FIELDS = "mist/ki67-[3489]|os2/olympus|tmarker-cores/core-6"
KINDS = ("pen", "fold", "pigment", "blur")
# Two dyes' colours, the level of the background, and the exposure.
FLUORESCENCE = {
    "blue and green": (((0, 0, 255), (0, 255, 0)), 0, 1),
    "blue and red": (((40, 60, 255), (255, 30, 30)), 12, 1.5),
    "white and green": (((200, 200, 255), (60, 255, 60)), 20, 1),
    "white and yellow, overexposed": (((200, 200, 255), (255, 255, 60)), 0, 2),
}
FLAGS = dict.fromkeys(flag for *_, flag in LIMITS.values())


def images(shared: Path, pattern: str) -> Iterator[tuple[Path, float]]:
    manifest = pd.read_csv(shared / "data/manifest.csv")
    for row in manifest[manifest["image"].str.match(pattern)].itertuples():
        yield shared / "data" / row.image, row.mpp


def at_half_micron(path: Path, mpp: float) -> tuple[np.ndarray, np.ndarray]:
    """A field's pixels at about `MPP`, and the colour of its glass."""
    with open_slide(path, mpp) as slide:
        survey = survey_slide(slide, TileLoop(threads=1))
    return survey.overview.rgb, survey.background


def not_counted(image: Path | np.ndarray, mpp: float) -> bool:
    """Whether the survey refuses an image, or takes it for H&E."""
    with open_slide(image, mpp) as slide:
        try:
            return bool(survey_slide(slide, TileLoop(threads=1)).flags)
        except SlideError:
            return True


def tumour_centres(result: Result) -> np.ndarray:
    return result.nuclei.loc[result.nuclei["class"].isin([POSITIVE, NEGATIVE]), ["x", "y"]].values


def left_out(result: Result) -> np.ndarray:
    """The mask of all artefacts."""
    shapes = shapely.union_all([shapely.Polygon(), *result.artefacts.values()])
    return filled(shapes, Box(0, 0, *result.provenance["size_px"]), 1)


def on_clean(shared: Path, threads: int | None, mpp_times: float = 1) -> pd.DataFrame:
    """For each IHC image: its flags, and the areas of its tissue and artefacts in mm²."""
    rows = {}
    for path, mpp in images(shared, IHC):
        result = ki67qp.score(path, mpp=mpp * mpp_times, threads=threads)
        shapes = {"tissue": snapped(result.tissue.above(0.5), result.scored_area)} | dict.fromkeys(
            KINDS, shapely.Polygon()
        )
        rows[f"{path.parent.name}/{path.stem}"] = (
            {flag: flag in result.image_flags for flag in (*FLAGS, "looks like H&E")}
            | {"any flag": bool(result.image_flags)}
            | {k: s.area * (mpp / 1000) ** 2 for k, s in (shapes | result.artefacts).items()}
        )
    return pd.DataFrame.from_dict(rows, orient="index")


def spoils(centres: np.ndarray) -> dict[str, tuple[Spoiler, str | None]]:
    """Each way to spoil a field, and the flag that it should raise."""
    cells, s = partial(spoilers.non_nuclear, centres=centres), spoilers
    return {
        **{f"{ink} pen, {n}": (s.pen(ink, n), None) for ink in s.INKS for n in (0.25, 0.5, 1)},
        **{
            f"fold of {layers} layers, {width} µm": (s.fold(layers, width), None)
            for layers, width in [(2, 60), (3, 30), (3, 80), (5, 60)]
        },
        **{f"carbon, {n}": (s.pigment(n), None) for n in (0.6, 1, 2)},
        "formalin pigment, 1.3": (s.pigment(1.3, s.FORMALIN), None),
        **{f"blurred band, {n} µm": (s.blur(n, 200), None) for n in (1, 2, 4)},
        **{f"all blurred, {n} µm": (s.blur(n), "out of focus") for n in (1, 1.5, 2, 4, 8)},
        **{f"counterstain, {n}": (s.faded(n), "weak counterstain") for n in (0.5, 0.3, 0.15)},
        **{f"background, {n}": (s.background(n), "high DAB background") for n in (0.1, 0.2, 0.4)},
        **{f"cytoplasm, {n}": (cells(n), "non-nuclear staining") for n in (0.15, 0.3, 0.6)},
        **{
            f"membranes, {n}": (cells(n, membranes=True), "non-nuclear staining")
            for n in (0.3, 0.6)
        },
    }


def on_spoiled(shared: Path, threads: int | None) -> pd.DataFrame:
    """The change in the index is against the clean field's nuclei in the area that is counted."""
    rows = []
    for path, mpp in images(shared, FIELDS):
        rgb, glass = at_half_micron(path, mpp)
        clean = ki67qp.score(rgb, mpp=MPP, threads=threads)
        x, y = clean.nuclei[["x", "y"]].to_numpy(int).T
        for name, (spoil, flag) in spoils(tumour_centres(clean)).items():
            pixels, spoiled = spoil(rgb, glass)
            result = ki67qp.score(pixels, mpp=MPP, threads=threads)
            out = left_out(result)
            indices = result.index_percent, Count.of(clean.nuclei[~out[y, x]]).index_percent
            rows.append(
                {
                    "spoil": name,
                    "left out": out[spoiled].mean(),
                    "its flag": flag in result.flags,
                    "any flag": bool(result.image_flags),
                    "no index": result.index_percent is None,
                    "change": np.nan if None in indices else abs(indices[0] - indices[1]),
                }
            )
    how = {"left out": ["mean", "min"], "its flag": "sum", "any flag": "sum", "no index": "sum"}
    return pd.DataFrame(rows).groupby("spoil", sort=False).agg(how | {"change": "max"})


def other_stains(shared: Path) -> pd.DataFrame:
    """How many images of each kind are not counted."""
    fields = [at_half_micron(*image) for image in images(shared, IHC)]
    again = (rgb for s in ("brca-m2c", "bcss") for _, rgb, _ in restained(shared, s, STAININGS))
    kinds = {
        **{name: images(shared, name) for name in H_AND_E.split("|")},
        "slides": ((path, MPP) for path in shared.glob("slides/*.svs")),
        "H&E re-stained as IHC": ((rgb, MPP) for rgb in again),
    }
    found = {name: [not_counted(*image) for image in kind] for name, kind in kinds.items()}
    for name, dyes in FLUORESCENCE.items():
        shining = (spoilers.fluorescent(*dyes)(*field)[0] for field in fields)
        found[f"fluorescence, {name}"] = [not_counted(rgb, MPP) for rgb in shining]
    # A stroke would cover the whole of a small field, so each is mirrored to 300 µm a side.
    fields = [
        (np.pad(f, [(0, 600), (0, 600), (0, 0)], "reflect")[:600, :600], g) for f, g in fields
    ]
    for ink in spoilers.INKS:
        marked = (spoilers.pen(ink)(*field)[0] for field in fields)
        found[f"IHC with {ink} pen"] = [not_counted(rgb, MPP) for rgb in marked]
    return pd.DataFrame(
        {name: {"not counted": sum(f), "of": len(f)} for name, f in found.items()}
    ).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()

    def show(title: str, table: pd.DataFrame | pd.Series) -> None:
        print(title, table.round(3).to_string(), "", sep="\n", flush=True)

    show("Spoiled fields", on_spoiled(args.shared, args.threads))
    show("Other stains", other_stains(args.shared))
    clean = on_clean(args.shared, args.threads)
    flags = clean.select_dtypes(bool)
    show(f"Flags on {len(clean)} clean images", flags.sum())
    show("The flagged ones", flags[flags["any flag"]].idxmax(axis=1))
    show("Left out of their tissue, %", 100 * clean[list(KINDS)].sum() / clean["tissue"].sum())
    shares = 100 * clean[list(KINDS)].sum(axis=1) / clean["tissue"]
    show("Most left out, %", shares.nlargest(3))
    wrong = {times: on_clean(args.shared, args.threads, times)[flags.columns] for times in (0.5, 2)}
    show("With the pixel size times", pd.DataFrame({n: rows.sum() for n, rows in wrong.items()}))


if __name__ == "__main__":
    main()
