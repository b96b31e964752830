"""What each paper's networks should say of the windows of a crop at 0.5 µm."""

import torch
from torch import Tensor
from torch.nn import functional

from ..losses import Tensors, binary
from .ptm_net import BORDER_PX

# The labels of a crop have cells of this many pixels.
CELL_PX = 4


def _centres(batch: Tensors) -> Tensor:
    return functional.max_pool2d(batch["centre"][:, None], 2) > 0.8


def _middles(cells: Tensor) -> Tensor:
    """The mean over the middle half of each 64 px patch, at stride 16."""
    return functional.avg_pool2d(cells[..., 4:-4, 4:-4], 8, 4)


def _two_classes(logits: Tensor, target: Tensor) -> Tensor:
    return binary(logits[:, 1:] - logits[:, :1], target)


def dcis(out: Tensors, batch: Tensors, window_px: int) -> Tensors:
    """A window is positive if it holds a tumour nucleus. Single cells in stroma do not count."""
    grouped = (2 * batch["tumour"][:, None]).clamp(max=1)
    markers = _centres(batch) * batch["belief"][:, :1] * grouped
    holds = functional.max_pool2d(markers, window_px // 2 // CELL_PX, 16 // CELL_PX)
    whole = out["windows"][..., : holds.shape[2], : holds.shape[3]]  # not those over the edge
    return {"windows": binary(whole, holds.float()).mean()}


def tumour(out: Tensors, batch: Tensors) -> Tensors:
    """A patch is tumour as far as its middle lies in a tumour region."""
    return {
        "windows": _two_classes(out["windows"], _middles(batch["tumour"][:, None]).float()).mean()
    }


def ptm_net(out: Tensors, batch: Tensors) -> Tensors:
    """Beside the tumour, the activation maps should show the nuclei and their DAB."""
    inner = (..., *[slice(BORDER_PX // 2, -BORDER_PX // 2)] * 2)
    inside = batch["inside"][:, None]
    positive = functional.interpolate(batch["positive"][:, None], scale_factor=2.0)
    cells = torch.cat([inside, torch.where(inside > 0, inside * positive, 0)], 1)[inner]
    every_nucleus_known = batch["complete"].amin(1)[:, None, None, None]
    return tumour(out, batch) | {
        "cells": (binary(out["cells"], cells) * every_nucleus_known).mean()
    }


def infi_net(out: Tensors, batch: Tensors) -> Tensors:
    """Infiltrate is where lymphocytes are many, and are most of the nuclei."""
    # Each nucleus adds about 4 to `weight`.
    tumour, immune, stroma = functional.avg_pool2d(
        batch["weight"][:, None] * batch["belief"], 16, 4, divisor_override=1
    ).split(1, 1)
    share = immune / (tumour + immune + 0.5 * stroma + 8)
    target = torch.sigmoid(12 * (share - 0.5)).float()
    # Only about one window in fifteen is infiltrate, so those weigh more.
    return {"windows": (_two_classes(out["windows"], target) * (1 + 3 * target)).mean()}
