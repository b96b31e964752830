"""Cross-validated accuracy on `bcdata`, beside QuPath's, and the agreement of the `os2` scans.

    python -m benchmarks.accuracy [--shared ../shared] [--folds benchmarks/folds]

Each field is scored through `ki67qp.score` by the fold model whose training left it out.
"""

import argparse
import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import cdist

import ki67qp
from ki67qp.results import NEGATIVE, POSITIVE, Count

FOLDS = Path(__file__).parent / "folds"
MATCH_UM = 6
LEAST_LABELS = 50


def read_points(path: Path) -> pd.DataFrame:
    """Read labels or QuPath's detections, with ki67qp's class names."""
    points = pd.read_csv(path)
    names = points["class"].str.lower().map({"positive": POSITIVE, "negative": NEGATIVE})
    return points.assign(**{"class": names})


def count_matches(found: np.ndarray, true: np.ndarray, radius: float) -> int:
    """The most one-to-one pairs of points that are within `radius`."""
    return int((maximum_bipartite_matching(csr_array(cdist(found, true) <= radius)) >= 0).sum())


def accuracy(fields: Iterable[tuple[pd.DataFrame, pd.DataFrame, float]]) -> dict[str, float]:
    """Measure (found, true, mpp) fields. A field that gets no index counts as 100 points off."""
    errors, tallies = [], {POSITIVE: np.zeros(2), NEGATIVE: np.zeros(2)}
    for found, true, mpp in fields:
        if sum(Count.of(true)) >= LEAST_LABELS:
            index = Count.of(found).index_percent
            errors.append(100 if index is None else index - Count.of(true).index_percent)
        for name, tally in tallies.items():
            a, b = (
                table.loc[table["class"] == name, ["x", "y"]].to_numpy() for table in (found, true)
            )
            tally += 2 * count_matches(a, b, MATCH_UM / mpp), len(a) + len(b)
    positive, negative = (matched / total for matched, total in tallies.values())
    return {
        "MAE": np.abs(errors).mean(),
        "bias": np.mean(errors),
        "worst": np.abs(errors).max(),
        "F1": (positive + negative) / 2,
        "F1 positive": positive,
        "F1 negative": negative,
    }


def cross_validate(shared: Path, folds: Path = FOLDS) -> pd.DataFrame:
    """A row of figures for each way of finding the nuclei."""
    data = shared / "data"
    fields = pd.read_csv(data / "manifest.csv").query("set == 'bcdata'")
    held_out = json.loads((folds / "held_out.json").read_text())
    model_for = {image: folds / model for model, images in held_out.items() for image in images}

    def scored(image: str, mpp: float, model: Path) -> pd.DataFrame:
        return ki67qp.score(data / image, mpp=mpp, model=model).nuclei

    methods = {
        "ki67qp, cross-validated": lambda f: scored(f.image, f.mpp, model_for[f.image]),
        "ki67qp, trained without bcdata": lambda f: scored(f.image, f.mpp, folds / "base.onnx"),
        "QuPath 0.6.0": lambda f: read_points(shared / "baselines/qupath-0.6.0" / f.labels),
    }
    rows = {
        name: accuracy((find(f), read_points(data / f.labels), f.mpp) for f in fields.itertuples())
        for name, find in methods.items()
    }
    return pd.DataFrame(rows).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--folds", type=Path, default=FOLDS)
    args = parser.parse_args()
    print(cross_validate(args.shared, args.folds).round(3).to_string(), end="\n\n")
    for scan in sorted((args.shared / "data/os2").glob("*.tif")):
        print(ki67qp.score(scan))


if __name__ == "__main__":
    main()
