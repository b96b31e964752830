"""The default network: a small U-Net whose widths suit onnxruntime's 16-channel kernels."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

HALO_PX = 80  # how far the output of an aligned tile depends on pixels outside it
ALIGN_PX = 16
MEAN, STD = 0.75, 0.25  # of the input, as a share of the light through glass


def _conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, stride, (size - stride) // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = _conv(width, width)[:2]

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(x + self.conv(x))


class _Up(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.narrow = _conv(inputs, outputs, 1)
        self.mix = _conv(outputs, outputs)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.mix(fine + interpolate(self.narrow(coarse), scale_factor=2.0))


class Network(nn.Module):
    """Maps (B, 3, H, W) to logits: centres at stride 2, and the other outputs at stride 4."""

    def __init__(self) -> None:
        super().__init__()
        self.at2 = nn.Sequential(_conv(3, 16, 4, 2), _conv(16, 16))
        self.at4 = nn.Sequential(_conv(16, 32, 2, 2), _Residual(32))
        self.at8 = nn.Sequential(_conv(32, 64, 2, 2), _Residual(64))
        self.at16 = nn.Sequential(_conv(64, 80, 2, 2), *(_Residual(80) for _ in range(3)))
        self.up8, self.up4 = _Up(80, 64), _Up(64, 32)
        # Four channels at stride 4 unfold to one at stride 2.
        self.head = nn.Conv2d(32, 12, 1)
        self.head.bias.data = torch.tensor([-3.0] * 4 + [0, 0, 0, -1, 1.9, 0, 0, 0])

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        at4 = self.at4(self.at2(x))
        at8 = self.at8(at4)
        out = self.head(self.up4(self.up8(self.at16(at8), at8), at4)).float()
        centre, classes, positive, shape, tumour = out.split([4, 3, 1, 3, 1], dim=1)
        return {
            "centre": torch.pixel_shuffle(centre, 2),
            "classes": classes,
            "positive": positive,
            "shape": shape,
            "tumour": tumour,
        }
