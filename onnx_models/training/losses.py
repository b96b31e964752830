"""Compare a network's logits with what is known of each crop."""

import torch
from torch import Tensor
from torch.nn import functional

Tensors = dict[str, Tensor]


def binary(logits: Tensor, target: Tensor) -> Tensor:
    """Cross-entropy that is zero where the target is NaN."""
    loss = functional.binary_cross_entropy_with_logits(
        logits, target.nan_to_num(), reduction="none"
    )
    return loss * target.isfinite()


def losses(out: Tensors, batch: Tensors) -> Tensors:
    """One loss for each output that the network has."""
    per_nucleus = batch["weight"] / (batch["weight"].sum() + 1)
    log_classes = out["classes"].log_softmax(1)
    classes = log_classes.exp()
    labelled = -(classes * batch["classes"]).sum(1).clamp(min=1e-6).log()
    taught = -(log_classes * batch["belief"]).sum(1)
    wrong = torch.where(batch["belief"].any(1), taught, labelled)
    parts = {
        "classes": 0.7 * (wrong * per_nucleus).sum(),
        "tumour": 0.9 * binary(out["tumour"][:, 0], batch["tumour"]).mean(),
    }
    if "centre" not in out:
        return parts

    centre, complete = out["centre"][:, 0], batch["complete"]
    # Where a source leaves some classes unmarked, an empty spot says only that no nucleus of
    # a marked class is there.
    markable = (classes * complete[:, :, None, None]).sum(1, keepdim=True)
    markable = functional.interpolate(markable, scale_factor=2.0)[:, 0]
    unmarked = -torch.log1p(-0.9999 * centre.sigmoid() * markable)
    has_centres = complete.amax(1)[:, None, None]
    centres = torch.where(batch["marked"], binary(centre, batch["centre"]), unmarked) * has_centres
    shape = functional.smooth_l1_loss(out["shape"], batch["shape"], reduction="none", beta=0.1)
    return parts | {
        "centre": 14 * centres.mean(),
        "positive": 0.4 * (binary(out["positive"][:, 0], batch["positive"]) * per_nucleus).sum(),
        "shape": 0.4 * (shape.sum(1) * per_nucleus * has_centres).sum(),
    }
