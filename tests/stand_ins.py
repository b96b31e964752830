"""Tiny ONNX models, as other frameworks export them, whose answers are easy to work out."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

# A pixel or window darker than this, from 0 to 1, is "tumour".
DARK = 0.7
TYPES = {"float32": TensorProto.FLOAT, "float16": TensorProto.FLOAT16, "uint8": TensorProto.UINT8}


def darkness_model(
    path,
    kind="windows",
    layout="NCHW",
    side=32,
    batch="n",
    values="logits",
    channels=2,
    dtype="float32",
    pool=1,
    darks=(DARK,),
    **stated,
):
    """Save a model of mean darkness, with an output for each of `darks`.

    A `side` of None is a free size. A key of `stated` that is None is left out.
    """
    nodes, constants = [], []

    def node(operation, *inputs, **attributes):
        names = []
        for one in inputs:
            if not isinstance(one, str):
                constants.append(numpy_helper.from_array(np.float32(one), f"c{len(constants)}"))
            names.append(one if isinstance(one, str) else constants[-1].name)
        nodes.append(helper.make_node(operation, names, [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    x = node("Cast", "image", to=TensorProto.FLOAT)
    x = node("Div", x, 255) if dtype == "uint8" else x
    x = node("Transpose", x, perm=[0, 3, 1, 2]) if layout == "NHWC" else x
    if kind == "windows":
        x = node("GlobalAveragePool", x)
    else:
        x = node("AveragePool", x, kernel_shape=[pool] * 2, strides=[pool] * 2)
    outputs, signs = [], np.array([0, 1][-channels:])
    for dark in darks:
        y = node("Conv", x, np.outer(signs, [-20] * 3)[..., None, None], signs * 60 * dark)
        if values == "probabilities":
            y = node("Softmax", y, axis=1) if channels == 2 else node("Sigmoid", y)
        if kind == "windows":
            y = node("Flatten", y)
        elif layout == "NHWC":
            y = node("Transpose", y, perm=[0, 2, 3, 1])
        outputs.append(y)

    sides = side if isinstance(side, tuple) else (side or "height", side or "width")
    shape = [batch, 3, *sides] if layout == "NCHW" else [batch, *sides, 3]
    graph = helper.make_graph(
        nodes,
        "darkness",
        [helper.make_tensor_value_info("image", TYPES[dtype], shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        constants,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    names = ["Background", "Nucleus"] if kind == "nuclei" else ["other", "tumour"]
    spec = {"kind": kind, "mpp": 0.5, "divisor": 1 if dtype == "uint8" else 255, "values": values}
    spec |= {"classes": names[-channels:], "outputs": outputs} | stated.pop("says", {}) | stated
    if stated.get("stamp", True):
        known = {key: value for key, value in spec.items() if value is not None}
        helper.set_model_props(model, {"ki67qp": json.dumps(known)})
    onnx.save(model, path)
    return path
