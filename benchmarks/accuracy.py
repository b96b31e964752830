"""Every accuracy figure, beside QuPath's where it has one.

python -m benchmarks.accuracy [--shared ../shared] [--folds DIR] [--model FILE]
"""

import argparse
from pathlib import Path

import pandas as pd

from .adaptation import on_bcss, on_shidc
from .index import FOLDS, eight_bits, index_accuracy
from .stability import index_changes, scanners
from .tumour import tumour_accuracy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--folds", type=Path, default=FOLDS)
    parser.add_argument("--model", type=Path)
    args = parser.parse_args()
    shared, model = args.shared, args.model

    def show(title: str, table: pd.DataFrame) -> None:
        print(title, table.round(3).to_string(), "", sep="\n", flush=True)

    show("Index and nuclei", index_accuracy(shared, args.folds))
    show("MAE in floats and in 8 bits", eight_bits(shared, args.folds))
    tumour = {name: tumour_accuracy(shared, name, model) for name in ("brca-m2c", "bcss")}
    show("Tumour in re-stained H&E", pd.DataFrame(tumour))
    show("Two scanners", scanners(shared, model))
    show("Change in the index", index_changes(shared, "os2/|mist/ki67", model))
    show("Adapted to bcss", on_bcss(shared, model))
    show("Adapted to shidc", pd.DataFrame([on_shidc(shared, args.folds)]))


if __name__ == "__main__":
    main()
