"""The shipped student: a small U-Net whose widths suit onnxruntime's 16-channel kernels."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

HALO_PX = 112  # how far the output of an aligned tile depends on pixels outside it
ALIGN_PX = 16
MEAN, STD = 0.75, 0.25  # of the input, as a share of the light through glass


def _conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, stride, (size - stride) // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = _conv(width, width)[:2]
        nn.init.constant_(self.conv[1].weight, 0.5)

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
        self.at2 = _conv(3, 16, 4, 2)
        self.at4 = nn.Sequential(_conv(16, 32, 2, 2), _Residual(32))
        self.at8 = nn.Sequential(_conv(32, 48, 2, 2), _Residual(48))
        self.at16 = nn.Sequential(_conv(48, 80, 2, 2), *(_Residual(80) for _ in range(5)))
        self.up8, self.up4 = _Up(80, 48), _Up(48, 32)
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

    def optimisers(self, rate: float) -> list[torch.optim.Optimizer]:
        return muon_and_adam(self, [p for p in self.parameters() if p.ndim == 4][1:-1], rate)


def muon_and_adam(
    network: nn.Module, kernels: list[Tensor], rate: float
) -> list[torch.optim.Optimizer]:
    """Muon updates `kernels`, as in a few thousand steps it gets further than Adam."""
    network.to(memory_format=torch.channels_last)
    # Muon takes matrices. These are views, so updating them updates the kernels.
    matrices = [k.detach().permute(0, 2, 3, 1).view(len(k), -1) for k in kernels]

    def pass_gradients(*_: object) -> None:
        for matrix, kernel in zip(matrices, kernels, strict=True):
            matrix.grad = kernel.grad.permute(0, 2, 3, 1).reshape(matrix.shape)

    muon = torch.optim.Muon(matrices, rate, weight_decay=0.05, adjust_lr_fn="match_rms_adamw")
    muon.register_step_pre_hook(pass_gradients)
    rest = [p for p in network.parameters() if not any(p is k for k in kernels)]
    return [muon, torch.optim.AdamW(rest, rate, weight_decay=0, fused=True)]
