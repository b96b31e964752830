"""What each set of a manifest teaches, and how much of the training it gets."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

# What a label leaves possible, as (tumour, immune, stroma).
Classes = tuple[int, int, int]
TUMOUR, IMMUNE, STROMA = (1, 0, 0), (0, 1, 0), (0, 0, 1)
NOT_TUMOUR, NOT_STROMA, ANY = (0, 1, 1), (1, 1, 0), (1, 1, 1)
NONE = (0, 0, 0)

LABELS = {
    "positive": TUMOUR,
    "negative": TUMOUR,
    "tumour": TUMOUR,
    "tumor": TUMOUR,
    "lymphocyte": IMMUNE,
    "stroma": STROMA,
    "nucleus": ANY,
}


@dataclass(frozen=True)
class Source:
    """How to read one set of a manifest."""

    share: float  # of the training crops, relative to the other sets
    complete: Classes = NONE  # the classes of which every nucleus is marked
    labels: dict[str, Classes] = field(default_factory=dict)  # where they differ from `LABELS`
    h_and_e: bool = False


SOURCES = {
    "brca-m2c": Source(0.44, ANY, h_and_e=True),
    "tnbc": Source(0.02, h_and_e=True),
    # Nearly every round nucleus is marked as tumour here. So the labels are shown only in the
    # set's own colours, and a copy that the teacher has classed is shown in any.
    "bcdata": Source(0.5, TUMOUR),
    "bcdata-taught": Source(0.1, TUMOUR),
    # Sheets of small round cells are marked as tumour in some of these fields and as
    # lymphocytes in others, so the teacher decides which they are.
    "shidc": Source(0.08, NOT_STROMA, {"positive": NOT_STROMA, "negative": NOT_STROMA}),
    # Benign covers both normal glands and stroma.
    "tmarker-prostate": Source(0.04, ANY, {"benign": ANY}),
    "tmarker-renal": Source(0.02, ANY),
    "tmarker-cores": Source(0.05),
    "mist": Source(0.13),
    "mist-receptor": Source(0.13),
}
OWN = Source(0.3, TUMOUR)
# These join only in the last stage, so that the models without them share the rest.
KI67_SETS = ("bcdata", "shidc")
# These only measure. So does any image whose `split` is `test`.
TEST_SETS = ("bcss", "os2")
TEST = Source(0, h_and_e=True)


def read_table(path: Path, numbers: list[str], texts: list[str]) -> pd.DataFrame:
    """Read a CSV file that must have these columns."""
    try:
        table = pd.read_csv(path, sep=None, engine="python", encoding="utf-8-sig")
        table = table.dropna(how="all").rename(columns=lambda name: name.strip().lower())
        if missing := [name for name in numbers + texts if name not in table]:
            raise ValueError(f"its first line lacks the columns {missing}")
        table[numbers] = table[numbers].astype(float)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from error
    if table[numbers].isna().any(axis=None):
        raise ValueError(f"{path}: a row has no {' or '.join(numbers)}")
    return table


def read_manifests(paths: Iterable[Path]) -> pd.DataFrame:
    """Join manifests, and add the columns `folder` and `trains`."""
    tables = []
    for path in paths:
        table = read_table(path, numbers=["mpp"], texts=["set", "image", "labels"])
        if not table["mpp"].between(0.05, 2).all():
            raise ValueError(f"{path}: each mpp must be from 0.05 to 2")
        split = table.get("split", pd.Series("", table.index)).fillna("").astype(str)
        tables.append(table.assign(folder=path.parent, split=split.str.strip().str.lower()))
    table = pd.concat(tables, ignore_index=True)
    table.loc[table["image"].str.match("mist/[ep]r-"), "set"] = "mist-receptor"
    return table.assign(trains=~table["set"].isin(TEST_SETS) & (table["split"] != "test"))


def source_of(name: str) -> Source:
    """A set that is not known by name is a user's own."""
    return TEST if name in TEST_SETS else SOURCES.get(name, OWN)
