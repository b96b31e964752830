"""The loss and the training loop."""

import logging
from itertools import islice

import torch
from torch import Tensor
from torch.nn import functional

from .crops import batches
from .fields import Field
from .network import MEAN, STD, Network

log = logging.getLogger(__name__)


def _binary(logits: Tensor, target: Tensor) -> Tensor:
    """Cross-entropy that is zero where the target is NaN."""
    loss = functional.binary_cross_entropy_with_logits(
        logits, target.nan_to_num(), reduction="none"
    )
    return loss * target.isfinite()


def losses(out: dict[str, Tensor], batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """Compare the network's logits with what is known of each crop."""
    classes = out["classes"].softmax(1)
    centre, weight, complete = out["centre"][:, 0], batch["weight"], batch["complete"]
    # Where a source leaves some classes unmarked, an empty spot says only that no nucleus of
    # a marked class is there.
    markable = (classes * complete[:, :, None, None]).sum(1, keepdim=True)
    markable = functional.interpolate(markable, scale_factor=2.0)[:, 0]
    unmarked = -torch.log1p(-0.9999 * centre.sigmoid() * markable)
    has_centres = complete.amax(1)[:, None, None]
    centres = torch.where(batch["marked"], _binary(centre, batch["centre"]), unmarked) * has_centres
    allowed = (classes * batch["classes"]).sum(1).clamp(min=1e-6)
    shape = functional.smooth_l1_loss(out["shape"], batch["shape"], reduction="none", beta=0.1)
    per_nucleus = weight / (weight.sum() + 1)
    return {
        "centre": 12 * centres.mean(),
        "classes": 0.7 * (-allowed.log() * per_nucleus).sum(),
        "positive": 0.7 * (_binary(out["positive"][:, 0], batch["positive"]) * per_nucleus).sum(),
        "shape": 0.5 * (shape.sum(1) * per_nucleus * has_centres).sum(),
        "tumour": 0.6 * _binary(out["tumour"][:, 0], batch["tumour"]).mean(),
    }


def fit(network: Network, fields: list[Field], steps: int, rate: float, seed: int) -> None:
    """Train `network` in place.

    Convolution kernels are updated by Muon, which in a few thousand steps gets further than Adam.
    """
    network.to(memory_format=torch.channels_last).train()
    kernels = [p for p in network.parameters() if p.ndim == 4][1:-1]
    # Muon takes matrices. These are views, so updating them updates the kernels.
    matrices = [k.detach().permute(0, 2, 3, 1).view(len(k), -1) for k in kernels]
    rest = [p for p in network.parameters() if not any(p is k for k in kernels)]
    optimisers = [
        torch.optim.Muon(matrices, rate, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, rate, weight_decay=0),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(o, lambda s: min((s + 1) / 50, 1, 1.5 * (1 - s / steps)))
        for o in optimisers
    ]
    recent: dict[str, float] = {}
    for step, arrays in enumerate(islice(batches(fields, seed), steps), 1):
        batch = {key: torch.from_numpy(value) for key, value in arrays.items()}
        with torch.autocast("cpu", torch.bfloat16):
            out = network((batch["rgb"].permute(0, 3, 1, 2) / 240 - MEAN) / STD)
        parts = losses(out, batch)
        network.zero_grad()
        torch.stack(list(parts.values())).sum().backward()
        for matrix, kernel in zip(matrices, kernels, strict=True):
            matrix.grad = kernel.grad.permute(0, 2, 3, 1).reshape(matrix.shape)
        for stepper in optimisers + schedules:
            stepper.step()
        recent = {name: recent.get(name, 0) + part.item() / 200 for name, part in parts.items()}
        if step % 200 == 0:
            log.info("step %d %s", step, " ".join(f"{k} {v:.3f}" for k, v in recent.items()))
            recent = {}
    network.eval()
