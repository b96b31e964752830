"""Write the papers' networks as ONNX models for one stage."""

import logging
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional

from ki67qp.demo import draw_slide
from ki67qp.models import StageSpec, load_stage_model

from ..export import write_onnx
from ..network import MEAN, STD
from ..restain import GLASS
from .densenet import DenseNet
from .ptm_net import BORDER_PX, FourLayers, InfiNet, PtmNet
from .vgg import Vgg

COMMON = {"divisor": "glass", "mean": (MEAN,) * 3, "std": (STD,) * 3, "values": "logits"}
# Dice is highest where calibrated probabilities are cut at half of it, so
# near 0.4. This much more logit moves that point to the paper's cut of 0.55.
TUMOUR_ODDS = 0.6
# Smaller tensors are not worth storing in eight bits.
LEAST_PACKED = 20_000
# Rounding them moves a probability by less than this.
MOST_GAP = 0.1

log = logging.getLogger(__name__)


class Ensemble(nn.Module):
    """DenseNets at 0.25 µm, which run their common, frozen layers once."""

    def __init__(self, window_px: int, weights: list[Path]) -> None:
        super().__init__()
        self.members = nn.ModuleList(loaded(DenseNet(window_px, 16), path) for path in weights)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        # They were trained on 20x images, so they are shown no finer detail.
        common = self.members[0].early(functional.avg_pool2d(image, 2))
        return tuple(member.late(common) for member in self.members)


class Windows(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        if isinstance(self.network, FourLayers):
            return FourLayers.forward(self.network, image)["windows"]
        return self.network(image)["windows"].flatten(1)


class Cells(nn.Module):
    """PTM-NET's convolutions and what is read from them, padded to cover the image."""

    def __init__(self, network: FourLayers) -> None:
        super().__init__()
        network.activation[0][0].padding = (BORDER_PX, BORDER_PX)
        self.layers = nn.Sequential(network.activation, network.cells, nn.Sigmoid())

    def forward(self, image: Tensor) -> Tensor:
        return self.layers(image)


def loaded(network: nn.Module, weights: Path) -> nn.Module:
    network.load_state_dict(torch.load(weights))
    return network.eval()


def deployed(name: str, folder: Path) -> tuple[nn.Module, dict[str, Any]]:
    """The network of a model's file, from the weights in `folder`, and what it states."""
    shared = COMMON | {"kind": "windows", "shared": True, "outputs": ("logits",)}
    if name.startswith("dcis"):
        side = int(name.partition("-")[2] or 96)
        weights = sorted(folder.glob(f"dcis-{side}-?.pt"))
        votes = {"classes": ("Tumor",), "outputs": tuple(path.stem for path in weights)}
        sizes = {"mpp": 0.25, "window_px": side, "stride_px": 16}
        return Ensemble(side, weights), shared | votes | sizes
    patches = shared | {"mpp": 0.5, "window_px": 64, "stride_px": 8, "classes": ("Other", "Tumor")}
    if name == "vgg16":
        alone = {"shared": False, "stride_px": 32}
        vgg = loaded(Vgg(), folder / "vgg16.pt")
        vgg.head[-1].bias.data[1] += TUMOUR_ODDS
        return Windows(vgg), patches | alone
    if name == "infi-net":
        coarse = {"mpp": 1, "window_px": 32, "classes": ("Other", "Immune cells")}
        return Windows(loaded(InfiNet(), folder / "infi-net.pt")), patches | coarse
    network = loaded(PtmNet(8), folder / "ptm-net.pt")
    if name == "ptm-net":
        network.head.bias.data[1] += TUMOUR_ODDS
        last = "/connected/connected.3/connected.3.2/Relu_output_0"
        return Windows(network), patches | {"features": (last,)}
    cells = {"kind": "map", "mpp": 0.5, "values": "probabilities", "outputs": ("cells",)}
    return Cells(network), COMMON | cells | {"classes": ("Nucleus", "DAB")}


def export(name: str, path: Path) -> None:
    network, stated = deployed(name, path.parent)
    spec = StageSpec(**stated)
    axes = {0: "batch"} if name == "vgg16" else {0: "batch", 2: "height", 3: "width"}
    write_onnx(network, spec.window_px or 64, spec.outputs, axes, spec, path)
    if name.startswith("dcis"):
        onnx.save(_packed(onnx.load(path)), path)
    if (gap := largest_gap(network, path)) > MOST_GAP:
        path.unlink()
        raise ValueError(f"{path}: its probabilities differ from the trained model's by {gap:.3f}")
    log.info("%s is within %.2g of the trained model", path.name, gap)


@torch.no_grad()
def largest_gap(network: nn.Module, path: Path) -> float:
    """How far a probability of the file, run by ki67qp, is from the network's, on a drawn slide."""
    model = load_stage_model(path)
    side, zoom = model.fixed_px or 512, 0.5 / model.spec.mpp
    rgb = cv2.resize(draw_slide(1024, 1024, seed=0)[0], None, fx=zoom, fy=zoom)
    planes = model.prepared(rgb, np.full(3, GLASS, np.float32))
    starts = np.linspace(0, len(rgb) - side, 16 if model.fixed_px else 2).astype(int)
    image = np.stack([planes[:, at : at + side, at : at + side] for at in starts])
    trained = network(torch.as_tensor(image))
    gaps = []
    for ours, theirs in zip(
        model.raw(image, model.outputs),
        trained if isinstance(trained, tuple) else [trained],
        strict=True,
    ):
        both = torch.stack([torch.as_tensor(ours).flatten(), theirs.movedim(1, -1).flatten()])
        gaps.append(
            (both.sigmoid() if model.spec.values == "logits" else both).diff(dim=0).abs().max()
        )
    return float(max(gaps))


def _packed(model: onnx.ModelProto) -> onnx.ModelProto:
    """Store large kernels in eight bits. onnxruntime unpacks them once, when it loads them."""
    graph, unpack = model.graph, []
    for tensor in list(graph.initializer):
        name, kernel = tensor.name, numpy_helper.to_array(tensor)
        if kernel.size >= LEAST_PACKED:
            step = np.abs(kernel).max(axis=(1, 2, 3), keepdims=True).clip(1e-12) / 127
            tensor.CopyFrom(
                numpy_helper.from_array(np.int8(np.rint(kernel / step)), f"{name}/int8")
            )
            graph.initializer.append(numpy_helper.from_array(step, f"{name}/step"))
            unpack += [
                helper.make_node(
                    "Cast", [tensor.name], [f"{name}/float"], to=onnx.TensorProto.FLOAT
                ),
                helper.make_node("Mul", [f"{name}/float", f"{name}/step"], [name]),
            ]
    for node in reversed(unpack):
        graph.node.insert(0, node)
    return model
