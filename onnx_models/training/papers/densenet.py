"""DenseNet121 (Huang et al., 2017) as a classifier of every window of an image at once."""

from collections import OrderedDict

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

BACKBONE = "timm/densenet121.tv_in1k"
LAYERS, GROWTH = (6, 12, 24, 16), 32
# Pale counterstains get the contrast that photographs have.
CONTRAST = 1.4
# Up to the second transition the pretrained weights are kept.
FROZEN = 8


def _named(**parts: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(parts))


class _Layer(nn.Module):
    def __init__(self, inputs: int, dilation: int) -> None:
        super().__init__()
        self.norm1, self.conv1 = nn.BatchNorm2d(inputs), nn.Conv2d(inputs, 128, 1, bias=False)
        self.norm2 = nn.BatchNorm2d(128)
        self.conv2 = nn.Conv2d(128, GROWTH, 3, 1, dilation, dilation, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        narrow = self.norm2(self.conv1(self.norm1(x).relu_())).relu_()
        return torch.cat([x, self.conv2(narrow)], 1)


class DenseNet(nn.Module):
    """Maps (B, 3, H, W) at 0.5 µm, which it enlarges to 0.25 µm, to the logits of its windows.

    An input of one window gives what the usual DenseNet121 gives. For a `stride_px` of 16, half the
    network's own, the last pooling keeps every position and the block after it is dilated.
    """

    def __init__(self, window_px: int, stride_px: int = 32) -> None:
        super().__init__()
        dilation, width = 32 // stride_px, 64
        parts = {
            "conv0": nn.Conv2d(3, width, 7, 2, 3, bias=False),
            "norm0": nn.BatchNorm2d(width),
            "relu0": nn.ReLU(inplace=True),
            "pool0": nn.MaxPool2d(3, 2, 1),
        }
        for block, count in enumerate(LAYERS, 1):
            layers = (
                _Layer(width + n * GROWTH, dilation if block == 4 else 1) for n in range(count)
            )
            parts[f"denseblock{block}"] = _named(
                **{f"denselayer{n}": layer for n, layer in enumerate(layers, 1)}
            )
            width += count * GROWTH
            if block < 4:
                # Pooling first gives the same as pooling last, for a quarter of the work.
                parts[f"transition{block}"] = _named(
                    norm=nn.BatchNorm2d(width),
                    relu=nn.ReLU(inplace=True),
                    pool=nn.AvgPool2d(2, 2 // dilation if block == 3 else 2),
                    conv=nn.Conv2d(width, width // 2, 1, bias=False),
                )
                width //= 2
        self.features = _named(**parts, norm5=nn.BatchNorm2d(width), relu5=nn.ReLU(inplace=True))
        self.head = nn.Conv2d(width, 1, 1)
        # The global pooling of each window.
        mean = torch.zeros(1, 1, *[(window_px - 32) // stride_px + 1] * 2)
        mean[..., ::dilation, ::dilation] = 1
        self.register_buffer("mean", mean / mean.sum(), persistent=False)

    def pretrained(self) -> "DenseNet":
        weights = load_file(hf_hub_download(BACKBONE, "model.safetensors"))
        self.features.load_state_dict(
            {name.removeprefix("features."): w for name, w in weights.items() if "features" in name}
        )
        return self

    def early(self, x: Tensor) -> Tensor:
        x = functional.interpolate(x * CONTRAST, scale_factor=2.0, mode="bilinear")
        return self.features[:FROZEN](x)

    def late(self, x: Tensor) -> Tensor:
        return functional.conv2d(self.head(self.features[FROZEN:](x)), self.mean).float()

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        return {"windows": self.late(self.early(x))}

    def train(self, mode: bool = True) -> "DenseNet":
        """Single windows and large crops must share their statistics, so those stay fixed."""
        return super().train(False)

    def optimisers(self, rate: float) -> list[torch.optim.Optimizer]:
        self.to(memory_format=torch.channels_last).features[:FROZEN].requires_grad_(False)
        groups = [
            {"params": self.features[FROZEN:].parameters(), "lr": rate},
            {"params": self.head.parameters(), "lr": 1e-3},
        ]
        return [torch.optim.AdamW(groups, weight_decay=0.01, fused=True)]
