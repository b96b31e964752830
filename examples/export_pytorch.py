"""Train a dense tumour map in PyTorch, export it, and score with it.

pip install torch onnxscript
python examples/export_pytorch.py
"""

import numpy as np
import shapely
import torch
from torch import nn

import ki67qp
from ki67qp.demo import draw_slide

# Your images and masks go here. This synthetic slide is labelled by the default method.
rgb, _ = draw_slide(1024, 768, seed=3)
labelled = ki67qp.score(rgb, mpp=0.5)
y, x = np.mgrid[4:768:8, 4:1024:8]
mask = torch.tensor(shapely.contains_xy(labelled.tumour, x, y)).long()[None]
image = (torch.tensor(rgb).permute(2, 0, 1)[None] / 255 - 0.75) / 0.25

torch.manual_seed(0)
network = nn.Sequential(
    *(nn.Conv2d(3, 16, 4, 4), nn.ReLU(), nn.Conv2d(16, 16, 2, 2), nn.ReLU()),
    *(nn.Conv2d(16, 16, 7, padding=3), nn.ReLU(), nn.Conv2d(16, 2, 1)),
)
optimiser = torch.optim.Adam(network.parameters(), 0.005)
for _ in range(100):
    optimiser.zero_grad()
    nn.functional.cross_entropy(network(image), mask).backward()
    optimiser.step()

free = torch.export.Dim.AUTO
torch.onnx.export(network.eval(), (image,), "exported.onnx", dynamic_shapes=[{2: free, 3: free}])
# The same as `ki67qp model exported.onnx --out pytorch.onnx --kind map --mpp 0.5 ...`.
ki67qp.stamp_model(
    "exported.onnx",
    "pytorch.onnx",
    kind="map",
    mpp=0.5,
    divisor=255,
    mean=[0.75] * 3,
    std=[0.25] * 3,
    values="logits",
    classes=["Other", "Tumor"],
)
result = ki67qp.score(rgb, mpp=0.5, tumour_model="pytorch.onnx")
print(result)
