"""The jobs that train the papers' networks. Each writes one file of weights."""

import zlib
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import pandas as pd
import torch
from torch import nn

from ..crops import batches
from ..fit import fit
from ..job import labelled_fields
from ..losses import Tensors
from . import targets
from .densenet import DenseNet
from .ptm_net import InfiNet, PtmNet
from .vgg import Vgg

FOLDS = 3


def chunks_without(rows: pd.DataFrame, fold: int) -> pd.DataFrame:
    """Two of three chunks. A patient's images stay in one chunk."""
    patients = rows.get("patient", rows["image"]).fillna(rows["image"])
    return rows[pd.factorize(patients)[0] % FOLDS != fold]


def _train(
    network: nn.Module,
    losses: Callable[[Tensors, Tensors], Tensors],
    rate: float,
    shapes: Sequence[tuple[int, int]],
    rows: pd.DataFrame,
    labels: list[Path],
    steps: int,
    path: Path,
) -> None:
    """The steps take turns among `shapes`, each a number of crops and their side."""
    fields = labelled_fields(rows, labels)
    seed = zlib.crc32(path.name.encode())
    sources = (batches(fields, *shape, seed + n) for n, shape in enumerate(shapes))
    fit(network, chain.from_iterable(zip(*sources, strict=True)), steps, rate, losses)
    torch.save(network.state_dict(), path)


def dcis(window_px: int, start: Path | None, *task: object) -> None:
    """Single windows alternate with larger crops, so that both ways of running it are learnt."""
    network, side = DenseNet(window_px).pretrained(), window_px // 2
    if start:
        network.load_state_dict(torch.load(start))
    shapes = [(12 * 48**2 // side**2, side), (3, 112), (1, 192), (5, max(80, side))]
    _train(network, partial(targets.dcis, window_px=window_px), 1.2e-4, shapes, *task)


def ptm_net(*task: object) -> None:
    _train(PtmNet(), targets.ptm_net, 3e-3, [(8, 144)], *task)


def infi_net(*task: object) -> None:
    _train(InfiNet(), targets.infi_net, 3e-3, [(8, 160)], *task)


def vgg(*task: object) -> None:
    _train(Vgg().pretrained(), targets.tumour, 1e-4, [(25, 64)], *task)
