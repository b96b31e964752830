"""Make the 8-bit form of a default network, which is over three times as fast on a CPU.

python -m onnx_models.training.quantise MANIFEST... --models MODEL.onnx...
"""

import argparse
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
from numpy.typing import NDArray
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from ki67qp.geometry import Box
from ki67qp.models import ModelSpec, load_model
from ki67qp.models.editing import stamped
from ki67qp.models.full import GLASS_LEVEL
from ki67qp.models.session import normalised
from ki67qp.slides import open_slide
from ki67qp.stages.tissue import background_colour

from .rewrites import GROUP_PX, copy_to_enlarge, head_as_product, regroup, take_bytes
from .rounding import round_weights
from .sources import KI67_SETS, read_manifests, source_of

SIDE_PX, MOST_IMAGES = 384, 60
# Stronger and weaker staining, so that the ranges hold for other labs.
POWERS = (0.7, 1, 1.5)
BODY = ("/network/at", "/network/up")


def eight_bit_path(model: Path) -> Path:
    return model.with_stem(f"{model.stem}-int8")


def quantise(rows: pd.DataFrame, model: Path, out: Path) -> None:
    """The activations' ranges come from the IHC among `rows`, but for the measured sets.

    Weights have 7 bits. Without VNNI, x86 adds pairs of products in 16 bits, which 8 would
    overflow; so every processor gives the same sums. The last layer stays in floats.
    """
    proto, spec = onnx.load(model), load_model(model).spec
    regroup(proto.graph)
    body = [node.name for node in proto.graph.node if node.name.startswith(BODY)]
    round_weights(proto, body, (given["image"] for given in _Images(rows, spec)))
    scale, zero = 1 / (GLASS_LEVEL * spec.std[0]), round(GLASS_LEVEL * spec.mean[0])
    given = {"scale": np.array(scale, np.float32), "zero_point": np.array(zero, np.uint8)}
    logging.disable(logging.WARNING)  # its advice to optimise first would rename the features
    with tempfile.TemporaryDirectory() as folder:
        quantize_static(
            proto,
            path := Path(folder, "8.onnx"),
            _Images(rows, spec),
            op_types_to_quantize=["Conv", "Add", "Relu", "Resize"],
            nodes_to_exclude=[n.name for n in proto.graph.node if n.name not in body],
            per_channel=True,
            reduce_range=True,
            activation_type=QuantType.QUInt8,
            extra_options={"TensorQuantOverrides": {"image": [given]}},
        )
        proto = onnx.load(path)
    logging.disable(logging.NOTSET)
    take_bytes(proto.graph)
    copy_to_enlarge(proto.graph)
    head_as_product(proto.graph)
    features = tuple(f"{name}_DequantizeLinear_Output" for name in spec.features)
    out.write_bytes(stamped(proto, spec.model_copy(update={"features": features})))


class _Images(CalibrationDataReader):
    def __init__(self, rows: pd.DataFrame, spec: ModelSpec) -> None:
        wanted = [name not in KI67_SETS and not source_of(name).h_and_e for name in rows["set"]]
        rows = rows[wanted] if any(wanted) else rows
        self._inputs = self._read(rows[:: 1 + len(rows) // MOST_IMAGES], spec)

    def _read(self, rows: pd.DataFrame, spec: ModelSpec) -> Iterator[dict[str, NDArray]]:
        for row in rows.itertuples():
            with open_slide(row.folder / row.image, row.mpp) as slide:
                view = slide.view(spec.mpp)
                x, y = (
                    max(0, int(s / view.downsample - SIDE_PX)) // 32 * 16 for s in slide.box[2:]
                )
                rgb = view.read(Box(x, y, x + SIDE_PX, y + SIDE_PX), [255] * 3)
            glass = background_colour(rgb, spec.mpp)
            for power in POWERS:
                stained = (glass * (rgb / glass).clip(0, 1) ** power).astype(np.uint8)
                planes = normalised(stained, glass, spec.mean, spec.std)
                groups = planes.reshape(3, SIDE_PX, -1, GROUP_PX).transpose(3, 0, 1, 2)
                yield {"image": groups.reshape(1, 3 * GROUP_PX, SIDE_PX, -1)}

    def get_next(self) -> dict[str, NDArray] | None:
        return next(self._inputs, None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifests", type=Path, nargs="+")
    parser.add_argument("--models", type=Path, nargs="+", required=True)
    args = parser.parse_args()
    for model in args.models:
        quantise(read_manifests(args.manifests).query("trains"), model, eight_bit_path(model))


if __name__ == "__main__":
    main()
