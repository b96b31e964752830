"""The training loop."""

import logging
from collections.abc import Callable, Iterable
from itertools import islice

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .losses import Tensors, losses
from .network import MEAN, STD
from .restain import GLASS

log = logging.getLogger(__name__)


def predict(network: nn.Module, rgb: Tensor) -> dict[str, Tensor]:
    """Run a network on (B, H, W, 3) pixels with glass at `GLASS`."""
    with torch.autocast("cpu", torch.bfloat16):
        return network((rgb.permute(0, 3, 1, 2) / GLASS - MEAN) / STD)


def fit(
    network: nn.Module,
    batches: Iterable[dict[str, NDArray]],
    steps: int,
    rate: float,
    losses: Callable[[Tensors, Tensors], Tensors] = losses,
) -> None:
    """Train `network` in place, with the optimisers that it names."""
    optimisers = network.train().optimisers(rate)
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(o, lambda s: min((s + 1) / 50, 1, 1.4 * (1 - s / steps)))
        for o in optimisers
    ]
    recent: dict[str, float] = {}
    for step, arrays in enumerate(islice(batches, steps), 1):
        batch = {key: torch.as_tensor(value) for key, value in arrays.items()}
        parts = losses(predict(network, batch["rgb"]), batch)
        network.zero_grad()
        torch.stack(list(parts.values())).sum().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 3, foreach=True)
        for stepper in optimisers + schedules:
            stepper.step()
        recent = {name: recent.get(name, 0) + part.item() / 200 for name, part in parts.items()}
        if step % 200 == 0:
            log.info("step %d %s", step, " ".join(f"{k} {v:.3f}" for k, v in recent.items()))
            recent = {}
    network.eval()
