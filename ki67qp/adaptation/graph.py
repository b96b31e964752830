"""Write a fitted correction into a model's ONNX graph."""

import numpy as np
from numpy.typing import NDArray

from ..counts import TUMOUR
from ..models import Model, StageModel
from ..models.editing import Appender, exposing, proto_of, stamped

# The most that a correction moves a logit, which keeps its exponential finite.
MOST_CHANGE = 30


def with_features(model: Model) -> Model:
    """The same model, which also returns the tensors that it names as its `features`."""
    return Model(exposing(model.session, model.spec.features), model.spec, model.spec.features)


def corrected_windows(model: StageModel, correction: NDArray[np.float64]) -> bytes:
    """The ONNX file of a window classifier, with `correction` added to its logit of tumour."""
    proto, [logits] = proto_of(model.session), model.outputs
    add, rows = Appender(proto.graph), np.outer(model.channels(TUMOUR), correction)
    weights, bias = add.constant(rows[:, :-1, None, None]), add.constant(rows[:, -1])
    before = add.taken(logits)
    add.node("Add", before, add.node("Conv", *model.spec.features, weights, bias), output=logits)
    return stamped(proto, model.spec)


def corrected(
    model: Model, correction: NDArray[np.float64] | None, dab_threshold: float | None
) -> bytes:
    """The ONNX file of a `with_features` model, with a correction and a threshold where given."""
    proto, spec = proto_of(model.session), model.spec
    if correction is not None:
        _add_correction(Appender(proto.graph), model, correction)
    if dab_threshold is not None:
        spec = spec.model_copy(update={"dab_threshold": dab_threshold})
    return stamped(proto, spec)


def _add_correction(add: Appender, model: Model, correction: NDArray[np.float64]) -> None:
    """Add one linear function of the features to the logits of tumour region and tumour class."""
    maps = model(np.full((64, 64, 3), 200, np.uint8), np.full(3, 240, np.float32))
    node, constant = add.node, add.constant

    def resized(tensor: str, like: str, to: str) -> str:
        scale = maps[to].shape[1] / maps[like].shape[1]
        return tensor if scale == 1 else node("Resize", tensor, "", constant([1, 1, scale, scale]))

    region, classes = add.taken("tumour"), add.taken("classes")
    *weights, change = np.split(correction, np.cumsum([len(maps[name]) for name in model.extra]))
    terms = [
        resized(node("Conv", name, constant(part.reshape(1, -1, 1, 1))), name, "tumour")
        for name, part in zip(model.extra, weights, strict=True)
    ]
    limits = constant(-MOST_CHANGE), constant(MOST_CHANGE)
    odds = node("Exp", node("Clip", node("Sum", constant(change), *terms), *limits))

    raised = node("Mul", region, odds)
    rest = node("Relu", node("Sub", constant(1), region))
    node("Div", raised, node("Add", raised, rest), output="tumour")

    is_tumour = np.equal(model.spec.classes, TUMOUR).reshape(1, 3, 1, 1)
    factors = node("Mul", resized(odds, "tumour", "classes"), constant(is_tumour))
    raised = node("Mul", classes, node("Add", factors, constant(~is_tumour)))
    node("Div", raised, node("Conv", raised, constant(np.ones((1, 3, 1, 1)))), output="classes")
