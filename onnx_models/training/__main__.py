"""Train the models, and with --folds those that measure the default one.

    python -m onnx_models.training MANIFEST... --out DIR [--methods NAME...] [--folds]

A stage whose file is in DIR is not run again, so a run that was stopped goes on where it was.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ki67qp import Ki67Error

from . import job
from .fields import load_field
from .papers.stages import MODELS, train_papers
from .quantise import eight_bit_path, quantise
from .sources import KI67_SETS, read_manifests

FOLDS = 5
TEACHER_STEPS, SKETCH_STEPS, DISTIL_STEPS, TUNING_STEPS = 2400, 12_000, 26_000, 4000


def held_out_images(rows: pd.DataFrame) -> dict[str, list[str]]:
    """What each measuring model must not see."""
    images = {name: rows.loc[rows["set"] == name, "image"].tolist() for name in KI67_SETS}
    folds = {f"fold-{fold}.onnx": images["bcdata"][fold::FOLDS] for fold in range(FOLDS)}
    return folds | {f"without-{name}.onnx": images[name] for name in KI67_SETS}


def train(
    rows: pd.DataFrame,
    out: Path,
    folds: bool,
    jobs: int,
    length: float = 1,
    methods: Sequence[str] = ("default",),
) -> None:
    """Run every stage that `methods` need on `rows`, for `length` times the usual steps."""
    out.mkdir(parents=True, exist_ok=True)
    record = rows[["image", "labels", "mpp"]].assign(length=length, jobs=jobs).to_csv(index=False)
    if (out / "inputs.csv").exists() and (out / "inputs.csv").read_text("utf-8") != record:
        raise ValueError(f"{out}: it holds a run with other images or options; choose another")
    (out / "inputs.csv").write_text(record, "utf-8")
    early = rows[~rows["set"].isin(KI67_SETS)]
    run = job.Run(out, jobs, length)
    teacher, sketch = out / "teacher.pt", out / "sketch.onnx"
    run.stage(
        (job.train_teacher, early, run.steps(TEACHER_STEPS), teacher),
        (job.train_sketch, early, run.steps(SKETCH_STEPS), sketch),
    )
    run.stage(*((job.label, rows[n::jobs], sketch, teacher, p) for n, p in enumerate(run.labels)))
    if "default" in methods:
        _train_default(run, rows, early, held_out_images(rows) if folds else {})
    train_papers(run, early, methods)


def _train_default(
    run: job.Run, rows: pd.DataFrame, early: pd.DataFrame, held_out: dict[str, list[str]]
) -> None:
    sketch, base = run.out / "sketch.onnx", run.out / "base.onnx"
    run.stage((job.distil, early, run.labels, sketch, run.steps(DISTIL_STEPS), base))
    start = run.labels, base, run.steps(TUNING_STEPS)
    run.stage(
        *(
            (job.tune, rows[~rows["image"].isin(unseen)], *start, run.out / name)
            for name, unseen in ({"default.onnx": []} | held_out).items()
        )
    )
    models = [run.out / name for name in ("default.onnx", *held_out)]
    run.stage(*((quantise, rows, model, eight_bit_path(model)) for model in models))
    if held_out:
        (run.out / "held_out.json").write_text(json.dumps(held_out, indent=2) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifests", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--methods", nargs="+", choices=["default", *MODELS], default=["default"])
    parser.add_argument("--folds", action="store_true", help="also train the benchmark's models")
    parser.add_argument("--jobs", type=int, default=2, help="networks to train at once")
    parser.add_argument("--length", type=float, default=1, help="a factor for every stage's steps")
    args = parser.parse_args()
    try:
        rows = read_manifests(args.manifests).query("trains")
        for _, row in rows.iterrows():  # a fault should not wait for the last stage
            load_field(row)
        train(rows, args.out, args.folds, args.jobs, args.length, args.methods)
    except (OSError, ValueError, Ki67Error) as error:
        raise SystemExit(f"Error: {error}") from None


if __name__ == "__main__":
    main()
