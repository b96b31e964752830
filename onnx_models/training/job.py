"""The jobs of a training run. Each runs in a process of its own, and writes one file."""

import logging
import multiprocessing
import pickle
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch.utils.data import DataLoader, IterableDataset

from ki67qp.models import load_model
from ki67qp.stages.nuclei import measure_nuclei

from .crops import batches
from .distil import taught
from .export import export
from .fields import Field, load_field
from .fit import fit
from .network import ALIGN_PX, Network
from .sources import source_of
from .teacher import SIDE_PX, Teacher
from .threshold import fit_dab_share

BATCH, CROP_PX = 10, 192
# Tuning to few labs costs accuracy on the rest. Averaging the weights wins some of it back.
KEPT_OF_START = 0.25


def on_one_core() -> None:
    logging.basicConfig(format="%(asctime)s %(processName)s %(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)


@dataclass(frozen=True)
class Run:
    """A training run's folder, its processes, and the factor for its steps."""

    out: Path
    jobs: int
    length: float

    @property
    def labels(self) -> list[Path]:
        return [self.out / f"labels-{part}.pickle" for part in range(self.jobs)]

    def steps(self, usual: int) -> int:
        return max(1, round(usual * self.length))

    def stage(self, *tasks: tuple[Any, ...]) -> None:
        """Run each job with its arguments, unless the last of them, its file, exists."""
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(self.jobs, context, on_one_core) as pool:
            for future in [pool.submit(*task) for task in tasks if not task[-1].exists()]:
                future.result()


def train_teacher(rows: pd.DataFrame, steps: int, path: Path) -> None:
    """Fine-tune the teacher on those of `rows` that have some classes labelled."""
    torch.manual_seed(0)
    teacher, fields = Teacher(), (load_field(row) for _, row in rows.iterrows())
    labelled = [field for field in fields if not field.classes.all()]
    fit(teacher, batches(labelled, 4, SIDE_PX, seed=0), steps, rate=1.3e-4)
    torch.save(teacher.state_dict(), path)


def train_sketch(rows: pd.DataFrame, steps: int, path: Path) -> None:
    """Train a student on the labels alone."""
    torch.manual_seed(0)
    network, fields = Network(), [load_field(row) for _, row in rows.iterrows()]
    fit(network, batches(fields, BATCH, CROP_PX, seed=0), steps, rate=4e-3)
    _save(network, None, path)


def label(rows: pd.DataFrame, sketch: Path, teacher_weights: Path, path: Path) -> None:
    """Let the sketch find the nuclei that are not marked, and the teacher class them all."""
    teacher, model = Teacher().eval(), load_model(sketch)
    teacher.load_state_dict(torch.load(teacher_weights))
    spec = model.spec.model_copy(update={"centre_threshold": 0.2})  # to keep faint nuclei

    def find(rgb: NDArray, background: NDArray) -> NDArray:
        padded = np.pad(rgb, [*((0, -side % ALIGN_PX) for side in rgb.shape[:2]), (0, 0)], "edge")
        found = measure_nuclei(padded, background, model(padded, background), spec)
        return found["pixel"] + found["shift"] - 0.5

    fields = []
    for _, row in rows.iterrows():
        field = load_field(row, find)
        if field.source == "bcdata":
            fields.append(field)
            unknown = {"classes": field.classes * 0 + 1, "region": field.region * np.nan}
            field = replace(field, source="bcdata-taught", **unknown)
        # Where every nucleus has a class, the teacher only softens the labels.
        fields.append(taught(teacher, field, 1 if source_of(field.source).h_and_e else 2))
    path.write_bytes(pickle.dumps(fields))


@dataclass(frozen=True)
class _Crops(IterableDataset):
    fields: list[Field]
    seed: int

    def __iter__(self) -> Iterator[dict[str, NDArray]]:
        return batches(self.fields, BATCH, CROP_PX, self.seed)


def distil(rows: pd.DataFrame, labels: list[Path], start: Path, steps: int, path: Path) -> None:
    """Train a student further on the teacher's labels, while a second core draws the crops."""
    network = _student(start)
    crops = DataLoader(
        _Crops(labelled_fields(rows, labels), seed=1), batch_size=None, num_workers=1
    )
    fit(network, crops, steps, rate=3e-3)
    _save(network, None, path)


def tune(rows: pd.DataFrame, labels: list[Path], start: Path, steps: int, path: Path) -> None:
    """Train a student further on `rows`, and fit its DAB threshold to them."""
    network = _student(start)
    fit(network, batches(labelled_fields(rows, labels), BATCH, CROP_PX, seed=2), steps, rate=1.5e-3)
    before = _student(start).state_dict()
    for name, weights in network.state_dict().items():
        if weights.is_floating_point():
            weights.lerp_(before[name], KEPT_OF_START)
    trial = path.with_suffix(".trial")
    export(network, None, trial)
    _save(network, fit_dab_share(rows, trial), path)
    trial.unlink()


def labelled_fields(rows: pd.DataFrame, labels: list[Path]) -> list[Field]:
    """Those of `rows` among the fields that `label` wrote."""
    names = set(rows["image"])
    return [f for path in labels for f in pickle.loads(path.read_bytes()) if f.name in names]


def _student(model: Path) -> Network:
    network = Network()
    network.load_state_dict(torch.load(model.with_suffix(".pt")))
    return network


def _save(network: Network, dab_share: float | None, path: Path) -> None:
    torch.save(network.state_dict(), path.with_suffix(".pt"))
    export(network, dab_share, path)
