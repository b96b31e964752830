"""The order of the jobs that make the papers' models."""

from collections.abc import Sequence

import pandas as pd

from ..job import Run
from . import job
from .export import export

DCIS_STEPS, RESIZING_STEPS, FOUR_LAYER_STEPS, VGG_STEPS = 7000, 1200, 6000, 1000
# The files that each choice of `--methods` gives.
MODELS = {name: (name,) for name in ("dcis", "dcis-48", "dcis-192", "vgg16")}
MODELS["ptm-net"] = ("ptm-net", "ptm-net-cells", "infi-net")


def train_papers(run: Run, rows: pd.DataFrame, methods: Sequence[str]) -> None:
    """Train and export the models of those of `methods` that come from a paper."""

    def task(name: str, steps: int, rows: pd.DataFrame = rows) -> tuple[object, ...]:
        return rows, run.labels, run.steps(steps), run.out / f"{name}.pt"

    chunks = [job.chunks_without(rows, fold) for fold in range(job.FOLDS)]
    first = []
    if "ptm-net" in methods:
        first.append((job.ptm_net, *task("ptm-net", FOUR_LAYER_STEPS)))
        first.append((job.infi_net, *task("infi-net", FOUR_LAYER_STEPS)))
    if any(name.startswith("dcis") for name in methods):
        first += [
            (job.dcis, 96, None, *task(f"dcis-96-{fold}", DCIS_STEPS, chunk))
            for fold, chunk in enumerate(chunks)
        ]
    if "vgg16" in methods:
        first.append((job.vgg, *task("vgg16", VGG_STEPS)))
    run.stage(*first)
    # The other windows start from the models of 96 px.
    run.stage(
        *(
            (
                job.dcis,
                side,
                run.out / f"dcis-96-{fold}.pt",
                *task(f"dcis-{side}-{fold}", RESIZING_STEPS, chunk),
            )
            for fold, chunk in enumerate(chunks)
            for side in (48, 192)
            if f"dcis-{side}" in methods
        )
    )
    names = [name for method in methods for name in MODELS.get(method, ())]
    run.stage(*((export, name, run.out / f"{name}.onnx") for name in names))
