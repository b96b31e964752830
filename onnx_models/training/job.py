"""One training job, from the manifest to an ONNX file."""

import logging
from pathlib import Path

import cv2
import torch

from .export import export
from .fields import load_fields
from .fit import fit
from .network import Network


def train(manifest: Path, left_out: list[str], steps: int, start: Path | None, path: Path) -> None:
    """Train one network on one core, from scratch or from `start`; save it as ONNX and as `.pt`."""
    logging.basicConfig(level=logging.INFO, format=f"{path.stem} %(message)s", force=True)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    network = Network()
    if start:
        network.load_state_dict(torch.load(start))
    rate, seed = (3e-3, 1) if start else (4e-3, 0)
    fit(network, load_fields(manifest, left_out), steps, rate, seed)
    torch.save(network.state_dict(), path.with_suffix(".pt"))
    export(network, path)
