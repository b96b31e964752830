"""VGG16 (Simonyan and Zisserman, 2015), which the PTM-NET paper compares itself with."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from .densenet import CONTRAST

BACKBONE = "timm/vgg16.tv_in1k"
BLOCKS = ((64, 64), (128, 128), (256,) * 3, (512,) * 3, (512,) * 3)
# All but the last block keep their pretrained weights.
FROZEN = 24


class Vgg(nn.Module):
    """Maps (B, 3, 64, 64) to the two logits of each patch."""

    def __init__(self) -> None:
        super().__init__()
        self.features, width = nn.Sequential(), 3
        for block in BLOCKS:
            for outputs in block:
                self.features += nn.Sequential(nn.Conv2d(width, outputs, 3, 1, 1), nn.ReLU(True))
                width = outputs
            self.features.append(nn.MaxPool2d(2))
        self.head = nn.Sequential(
            *(nn.Conv2d(width, 1024, 2), nn.ReLU(), nn.Conv2d(1024, 512, 1), nn.ReLU()),
            *(nn.Dropout(0.5), nn.Conv2d(512, 2, 1)),
        )

    def pretrained(self) -> "Vgg":
        weights = load_file(hf_hub_download(BACKBONE, "model.safetensors"))
        self.features.load_state_dict(
            {name: weights[f"features.{name}"] for name in self.features.state_dict()}
        )
        return self

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        return {"windows": self.head(self.features(x * CONTRAST)).float()}

    def optimisers(self, rate: float) -> list[torch.optim.Optimizer]:
        self.to(memory_format=torch.channels_last).features[:FROZEN].requires_grad_(False)
        trained = [p for p in self.parameters() if p.requires_grad]
        return [torch.optim.AdamW(trained, rate, fused=True)]
