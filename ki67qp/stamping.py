"""Inspect an ONNX file, check it, and write what ki67qp must know of it into a copy."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import onnx

from .errors import ModelError
from .models import ModelSpec, StageModel, StageSpec, checked, read_model
from .models.editing import stamped
from .models.session import REMEDY, Session, validated
from .models.wsinfer import from_wsinfer
from .outputs.ledger import write_new

MOST_CONFIG_BYTES = 10**6
# Nodes that move values and leave them as they are.
_MOVES = {"Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose", "Cast", "Resize"}


def describe_model(path: str | PathLike[str]) -> str:
    """The inputs, outputs and metadata of an ONNX file, whether or not ki67qp can use it."""
    session = Session.of(Path(path), _whole(Path(path)).SerializeToString())
    tensors = {"Input": session.runtime.get_inputs(), "Output": session.runtime.get_outputs()}
    lines = [f"{side} {t.name}: {t.type} {t.shape}" for side in tensors for t in tensors[side]]
    return "\n".join([*lines, f"Metadata: {json.dumps(session.stated, ensure_ascii=False)}"])


def stamp_model(
    path: str | PathLike[str],
    out: str | PathLike[str],
    config: str | PathLike[str] | None = None,
    **keys: Any,
) -> None:
    """Check a model with this metadata, and write it as one new file.

    Parameters
    ----------
    path : path
        An ONNX file. Its weights may lie in a file beside it.
    out : path
        It must not exist.
    config : path, optional
        A WSInfer `config.json`, or a JSON object of the keys.
    **keys
        The keys in docs/models.md, which override those of `config` and of the model.

    Raises
    ------
    Ki67Error
        If the model would not keep the contract. Nothing is then written.
    """
    path, proto = Path(path), _whole(Path(path))
    stated = Session.of(path, proto.SerializeToString()).stated
    stated |= ({} if config is None else _read_config(Path(config))) | keys
    is_full = "kind" not in stated and "centre_threshold" in stated
    spec = validated(ModelSpec, stated, path) if is_full else validated(StageSpec, stated, path)
    content = stamped(proto, spec)
    model = checked(path, content)
    if isinstance(model, StageModel) and model.spec.values == "logits":
        for name in model.outputs:
            if (last := _last_operation(proto.graph, name)) in ("Softmax", "Sigmoid"):
                cause = f"output {name} comes from a {last}, so it holds no logits"
                raise ModelError(path, cause, "State its values as probabilities")
    write_new(Path(out), content)


def _whole(path: Path) -> onnx.ModelProto:
    """The model, with any weights that it keeps in other files of its folder."""
    content = read_model(path)
    try:
        proto = onnx.load_from_string(content)
        onnx.load_external_data_for_model(proto, str(path.parent))
    except Exception as error:  # protobuf's and onnx's errors have no common base
        raise ModelError(path, f"not a usable ONNX file ({error})", REMEDY) from error
    return proto


def _read_config(path: Path) -> dict[str, Any]:
    remedy = "Give a WSInfer config.json, or a JSON object with the keys in docs/models.md"
    try:
        if path.stat().st_size > MOST_CONFIG_BYTES:
            raise ValueError("it is over 1 MB")
        config = json.loads(path.read_bytes())
        if not isinstance(config, dict):
            raise ValueError("it is not a JSON object")
    except (OSError, ValueError, RecursionError) as error:
        raise ModelError(path, getattr(error, "strerror", error), remedy) from error
    return from_wsinfer(config, path) if {"spacing_um_px", "transform"} & set(config) else config


def _last_operation(graph: onnx.GraphProto, tensor: str) -> str | None:
    node = None
    for earlier in reversed(graph.node):  # they stand in the order of their work
        if tensor in earlier.output:
            if (node := earlier).op_type not in _MOVES:
                break
            tensor = node.input[0]
    return node and str(node.op_type)
