"""The four layers of PTM-NET, which INFI-NET has too. Without padding, windows share exactly."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..network import muon_and_adam

# What the two convolutions take off each side.
BORDER_PX = 6


def _layer(inputs: int, outputs: int, size: int) -> nn.Sequential:
    """The normalisation only helps training; the export folds it into the weights."""
    conv = nn.Conv2d(inputs, outputs, size, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class FourLayers(nn.Module):
    """Maps (B, 3, H, W) to the two logits of each window, and those of `cells` at stride 2.

    The first fully connected layer is a product of two matrices of rank `rank`. It is the one part
    that windows cannot share, and at full rank it would be most of the work and of the file.
    """

    def __init__(self, window_px: int, stride_px: int, widths: tuple[int, ...], rank: int) -> None:
        super().__init__()
        first, second, full, last = widths
        self.activation = nn.Sequential(
            _layer(3, first, 5), nn.MaxPool2d(2), _layer(first, second, 5)
        )
        side = (window_px - 2 * BORDER_PX) // 4
        self.connected = nn.Sequential(
            nn.MaxPool2d(2),
            nn.Conv2d(second, rank, side, stride_px // 4, bias=False),
            _layer(rank, full, 1),
            _layer(full, last, 1),
            nn.Dropout(0.5),
        )
        self.head = nn.Conv2d(last, 2, 1)
        # Any nucleus, and a nucleus with DAB.
        self.cells = nn.Conv2d(second, 2, 1)

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        activation = self.activation(x)
        return {
            "windows": self.head(self.connected(activation)).float(),
            "cells": self.cells(activation).float(),
        }

    def optimisers(self, rate: float) -> list[torch.optim.Optimizer]:
        return muon_and_adam(self, [p for p in self.parameters() if p.ndim == 4][1:-2], rate)


class PtmNet(FourLayers):
    """64 px patches at 0.5 µm."""

    def __init__(self, stride_px: int = 16) -> None:
        super().__init__(64, stride_px, (32, 64, 1024, 512), rank=64)


class InfiNet(FourLayers):
    """32 px patches at 1 µm, from an input at 0.5 µm."""

    def __init__(self) -> None:
        super().__init__(32, 8, (16, 32, 128, 64), rank=64)

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        return {"windows": super().forward(functional.avg_pool2d(x, 2))["windows"]}
