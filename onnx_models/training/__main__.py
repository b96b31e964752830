"""Train the default model, and the fold models that measure it.

    python -m onnx_models.training ../shared/data/manifest.csv --out DIR

A base network learns from every set but `bcdata`. Copies of it then learn from all sets: one with
the whole of `bcdata`, which is shipped, and one for each fold with that fold left out.
"""

import argparse
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd

from .job import train

FOLDS = 5
BASE_STEPS, TUNING_STEPS = 10_000, 5_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=2, help="networks to train at once")
    args = parser.parse_args()
    args.out.mkdir(parents=True)

    images = pd.read_csv(args.manifest).query("set == 'bcdata'")["image"].tolist()
    held_out = {f"fold-{fold}.onnx": images[fold::FOLDS] for fold in range(FOLDS)}
    (args.out / "held_out.json").write_text(json.dumps(held_out, indent=2) + "\n")
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        pool.submit(train, args.manifest, images, BASE_STEPS, None, args.out / "base.onnx").result()
        jobs = [
            pool.submit(
                train, args.manifest, left_out, TUNING_STEPS, args.out / "base.pt", args.out / name
            )
            for name, left_out in ({"default.onnx": []} | held_out).items()
        ]
        for job in jobs:
            job.result()


if __name__ == "__main__":
    main()
