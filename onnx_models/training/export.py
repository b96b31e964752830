"""Write a trained network as ONNX, with the metadata that ki67qp checks at load."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path

import onnx
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from ki67qp.models import OUTPUTS, ModelSpec
from ki67qp.models.editing import stamped

from .network import ALIGN_PX, HALO_PX, MEAN, STD, Network
from .regions import MPP

# On training fields, F1 is level from 0.25 to 0.3.
CENTRE_THRESHOLD = 0.27
# The tensors that `ki67qp adapt` fits a lab's tumour call on, by the names that torch gives them.
FEATURES = tuple(
    f"/network/{name}/Relu_output_0" for name in ("up4/mix/mix.2", "up8/mix/mix.2", "at16/at16.5")
)


class _Deployed(nn.Module):
    """Turns logits into probabilities, and the radius from pixels into µm."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.to_um = torch.tensor([math.log(MPP), 0, 0]).view(1, 3, 1, 1)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        out = self.network(image)
        out |= {name: out[name].sigmoid() for name in ("centre", "positive", "tumour")}
        # onnxruntime's own softmax over channels is several times slower than this.
        odds = out["classes"].clamp(-40, 40).exp()
        out["classes"] = odds / (odds[:, :1] + odds[:, 1:2] + odds[:, 2:])
        out["shape"] = out["shape"] + self.to_um
        return tuple(out[name] for name in OUTPUTS)


def export(network: Network, dab_share: float | None, path: Path) -> None:
    """Save `network` at `path`."""
    spec = ModelSpec(
        mpp=MPP,
        mean=(MEAN,) * 3,
        std=(STD,) * 3,
        classes=("Tumor", "Immune cells", "Stroma"),
        halo_px=HALO_PX,
        align_px=ALIGN_PX,
        centre_threshold=CENTRE_THRESHOLD,
        dab_share=dab_share,
        features=FEATURES,
    )
    write_onnx(_Deployed(network), 64, list(OUTPUTS), {2: "height", 3: "width"}, spec, path)


def write_onnx(
    network: nn.Module,
    side_px: int,
    outputs: Sequence[str],
    free_axes: dict[int, str],
    spec: BaseModel,
    path: Path,
) -> None:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            network.eval(),
            (torch.zeros(1, 3, side_px, side_px),),
            path,
            input_names=["image"],
            output_names=list(outputs),
            dynamic_axes={
                name: {axis: f"{name}_{label}" for axis, label in free_axes.items()}
                for name in ("image", *outputs)
            },
            opset_version=17,
            dynamo=False,
        )
    path.write_bytes(stamped(onnx.load(path), spec))
