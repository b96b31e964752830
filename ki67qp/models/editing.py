"""Changes to an ONNX file."""

from dataclasses import replace

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper
from pydantic import BaseModel

from .session import KEY, Session, read_model


def proto_of(session: Session) -> onnx.ModelProto:
    return onnx.load_from_string(read_model(session.path))


def stamped(proto: onnx.ModelProto, spec: BaseModel) -> bytes:
    """The file, with `spec` as its metadata."""
    others = {entry.key: entry.value for entry in proto.metadata_props}
    helper.set_model_props(proto, others | {KEY: spec.model_dump_json()})
    return bytes(proto.SerializeToString())


def exposing(session: Session, names: tuple[str, ...]) -> Session:
    """The same model, which can also give these inner tensors."""
    proto = proto_of(session)
    proto.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    return Session.of(session.path, proto.SerializeToString())


def pruned(session: Session, outputs: tuple[str, ...]) -> Session:
    """The part of a model that gives these outputs. It keeps the hash of the file."""
    inputs = [session.runtime.get_inputs()[0].name]
    part = onnx.utils.Extractor(proto_of(session)).extract_model(inputs, list(outputs))
    loaded = Session.of(session.path, part.SerializeToString(), session.device)
    return replace(loaded, sha256=session.sha256)


class Appender:
    """Adds nodes to the end of a graph. Each method returns the name of a tensor."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph

    def _fresh(self) -> str:
        return f"adapted/{len(self.graph.node)}/{len(self.graph.initializer)}"

    def constant(self, value: ArrayLike) -> str:
        tensor = numpy_helper.from_array(np.asarray(value, np.float32), self._fresh())
        self.graph.initializer.append(tensor)
        return str(tensor.name)

    def node(self, kind: str, *inputs: str, output: str | None = None) -> str:
        self.graph.node.append(helper.make_node(kind, inputs, [output or self._fresh()]))
        return str(self.graph.node[-1].output[0])

    def taken(self, output: str) -> str:
        """Free an output's name, and return the new name of its tensor."""
        name = f"{self._fresh()}/{output}"
        for old in self.graph.node:
            for names in (old.input, old.output):
                names[:] = [name if one == output else one for one in names]
        return name
