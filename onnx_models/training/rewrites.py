"""Changes to the default network's graph that keep its sums, and suit the integer kernels."""

from collections.abc import Callable

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

GROUP_PX = 4


def _change(graph: onnx.GraphProto, name: str, change: Callable[[NDArray], NDArray]) -> None:
    [stored] = (tensor for tensor in graph.initializer if tensor.name == name)
    values = np.ascontiguousarray(change(numpy_helper.to_array(stored)))
    stored.CopyFrom(numpy_helper.from_array(values, name))


def regroup(graph: onnx.GraphProto) -> None:
    """Take four pixels of a row as 12 channels, and give two of the first layer's as 32.

    The sums are the same. onnxruntime's integer kernels are slow with only three channels.
    """
    first, second = [node for node in graph.node if node.op_type == "Conv"][:2]

    def widened(kernel: NDArray) -> NDArray:
        # The two outputs see pixels -1 to 2 and 1 to 4, of the three groups from -4 to 7.
        wide = np.vstack([np.pad(kernel, [(0, 0)] * 3 + [(left, 8 - left)]) for left in (3, 5)])
        return np.moveaxis(wide.reshape(-1, 3, 4, 3, GROUP_PX), 4, 1).reshape(len(wide), -1, 4, 3)

    _change(graph, first.input[1], widened)
    _change(graph, first.input[2], lambda bias: np.tile(bias, 2))
    _change(graph, second.input[1], lambda k: np.moveaxis(k, 3, 1).reshape(len(k), -1, 2, 1))
    for node, size in [(first, (4, 3)), (second, (2, 1))]:
        for attribute in node.attribute:
            if attribute.name in ("kernel_shape", "strides"):
                attribute.ints[:] = size if attribute.name == "kernel_shape" else (2, 1)
    shape = [1, 3 * GROUP_PX, "height", "groups"]
    graph.input[0].CopyFrom(helper.make_tensor_value_info("image", TensorProto.FLOAT, shape))


def take_bytes(graph: onnx.GraphProto) -> None:
    """In place of the step that turns the input into bytes, take RGB bytes as they are."""
    [place] = (number for number, node in enumerate(graph.node) if "image" in node.input)
    [quantised] = graph.node.pop(place).output
    graph.initializer.append(
        numpy_helper.from_array(np.array([0, 0, -1, 3 * GROUP_PX]), "grouping")
    )
    graph.node.insert(0, helper.make_node("Reshape", ["image", "grouping"], ["grouped"]))
    graph.node.insert(1, helper.make_node("Transpose", ["grouped"], [quantised], perm=[0, 3, 1, 2]))
    shape = [1, "height", "width", 3]
    graph.input[0].CopyFrom(helper.make_tensor_value_info("image", TensorProto.UINT8, shape))
    del graph.value_info[:]


def copy_to_enlarge(graph: onnx.GraphProto) -> None:
    """Double each map by joining it to itself, as onnxruntime resizes bytes one at a time."""
    nodes = list(graph.node)
    maker = {name: node for node in nodes for name in node.output}
    graph.initializer.append(numpy_helper.from_array(np.array([1, 2, 2, 1]), "doubling"))
    for resize in [node for node in nodes if node.op_type == "Resize"]:
        # It stands between a step from bytes and one back to bytes of the same scale.
        before, at = maker[resize.input[0]], nodes.index(resize)
        [after] = (node for node in nodes if resize.output[0] in node.input)
        small, wide, rows, tall, size, large, whole = (f"{resize.name}/{n}" for n in range(7))
        graph.initializer.append(numpy_helper.from_array(np.array([0, 0, -1]), flat := f"{small}f"))
        nodes[at : at + 1] = [
            helper.make_node("Transpose", before.input[:1], [small], perm=[0, 2, 3, 1]),
            helper.make_node("Concat", [small, small], [wide], axis=3),
            helper.make_node("Reshape", [wide, flat], [rows]),
            helper.make_node("Concat", [rows, rows], [tall], axis=2),
            helper.make_node("Shape", [small], [size]),
            helper.make_node("Mul", [size, "doubling"], [large]),
            helper.make_node("Reshape", [tall, large], [whole]),
            helper.make_node("Transpose", [whole], after.output, perm=[0, 3, 1, 2]),
        ]
        unused = before, after, maker[resize.input[2]]
        nodes = [node for node in nodes if not any(node is one for one in unused)]
    del graph.node[:]
    graph.node.extend(nodes)


def head_as_product(graph: onnx.GraphProto) -> None:
    """The last layer, with the channels left last, where the integer kernels have them."""
    place, head = [pair for pair in enumerate(graph.node) if pair[1].op_type == "Conv"][-1]
    (features, weights, bias), [output] = head.input, head.output
    _change(graph, weights, lambda kernel: kernel[..., 0, 0].T)
    _change(graph, bias, lambda values: values[:, None, None])
    del graph.node[place]
    for node in [
        helper.make_node("Add", ["head/2", bias], [output]),
        helper.make_node("Transpose", ["head/1"], ["head/2"], perm=[0, 3, 1, 2]),
        helper.make_node("MatMul", ["head/0", weights], ["head/1"]),
        helper.make_node("Transpose", [features], ["head/0"], perm=[0, 2, 3, 1]),
    ]:
        graph.node.insert(place, node)
