"""Round a network's weights so that each error is made up for by the weights that follow.

This is the method of Frantar and others, "GPTQ" (2023). Plain rounding shifts the tumour call.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import onnx
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import helper, numpy_helper

# The largest of 7-bit weights, in onnxruntime's quantiser.
LEVELS = 64
PATCHES_PER_IMAGE, DAMPING = 256, 0.01


def round_weights(proto: onnx.ModelProto, layers: Sequence[str], images: Iterable[NDArray]) -> None:
    """Put the weights of these convolutions on the levels that the quantiser will then find."""
    nodes = [node for node in proto.graph.node if node.name in layers and node.op_type == "Conv"]
    stored = {tensor.name: tensor for tensor in proto.graph.initializer}
    probe = onnx.ModelProto.FromString(proto.SerializeToString())
    inner = [node.input[0] for node in nodes[1:]]
    probe.graph.output.extend(map(helper.make_empty_tensor_value_info, inner))
    session, rng = onnxruntime.InferenceSession(probe.SerializeToString()), np.random.default_rng(0)
    moments = [np.zeros(())] * len(nodes)
    for image in images:
        for place, planes in enumerate([image, *session.run(inner, {"image": image})]):
            kernel = stored[nodes[place].input[1]].dims[2:]
            windows = sliding_window_view(planes[0], kernel, (1, 2))
            y, x = rng.integers(windows.shape[1:3], size=(PATCHES_PER_IMAGE, 2)).T
            patches = np.c_[
                np.moveaxis(windows[:, y, x], 1, 0).reshape(len(x), -1), np.ones(len(x))
            ]
            moments[place] = moments[place] + patches.T @ patches
    for node, moment in zip(nodes, moments, strict=True):
        kernel, bias = (numpy_helper.to_array(stored[name]) for name in node.input[1:])
        rounded = _rounded(np.c_[kernel.reshape(len(kernel), -1), bias].astype(float), moment)
        parts = rounded[:, :-1].reshape(kernel.shape), rounded[:, -1]
        for name, values in zip(node.input[1:], parts, strict=True):
            stored[name].CopyFrom(numpy_helper.from_array(values.astype(np.float32), name))


def _rounded(weights: NDArray, moment: NDArray) -> NDArray:
    """A row for each output. The last column is the bias, which is not rounded."""
    given = weights[:, :-1].copy()
    top = np.abs(given).max(axis=1)
    step = np.maximum(top, 1e-12) / LEVELS
    moment = moment + DAMPING * np.diag(np.diag(moment) + 1e-3 * np.diag(moment).mean())
    spread = np.linalg.cholesky(np.linalg.inv(moment)).T
    for n, column in enumerate(given.T):
        levels = (weights[:, n] / step).round().clip(-LEVELS, LEVELS)
        # The largest weight sets the step, so it must stay.
        rounded = np.where(np.abs(column) == top, column, levels * step)
        weights[:, n:] -= np.outer((weights[:, n] - rounded) / spread[n, n], spread[n, n:])
    return weights
