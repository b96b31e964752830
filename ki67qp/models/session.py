"""An ONNX file, loaded. This is the only use of onnxruntime."""

import hashlib
import json
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar

import cv2
import numpy as np
import onnxruntime
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ValidationError

from ..errors import Ki67Error, ModelError

Spec = TypeVar("Spec", bound=BaseModel)

Device: TypeAlias = Literal["cpu", "cuda", "directml", "coreml"]

# Each device's provider, and the package of onnxruntime that has it.
PROVIDERS = {
    "cpu": ("CPUExecutionProvider", "onnxruntime"),
    "cuda": ("CUDAExecutionProvider", "onnxruntime-gpu, with CUDA and cuDNN,"),
    "directml": ("DmlExecutionProvider", "onnxruntime-directml, on Windows,"),
    "coreml": ("CoreMLExecutionProvider", "onnxruntime, on macOS,"),
}
KEY = "ki67qp"
MOST_BYTES = 2 * 10**9  # what one ONNX file can hold
REMEDY = "Give a model that keeps the contract in docs/models.md"


@dataclass(frozen=True)
class Session:
    """Threads may share it; each call runs on one core, or takes its turn on a GPU."""

    path: Path
    sha256: str
    runtime: onnxruntime.InferenceSession
    device: Device = "cpu"
    _turn: threading.Lock = field(default_factory=threading.Lock)

    @classmethod
    def of(cls, path: Path, content: bytes, device: Device = "cpu") -> "Session":
        """Load the bytes of an ONNX file, which messages call `path`."""
        if device not in PROVIDERS:
            raise Ki67Error("device", f"{device!r} is not known", f"Give {', '.join(PROVIDERS)}")
        provider, package = PROVIDERS[device]
        remedy = f"Install {package} as the only onnxruntime, or use the device cpu"
        if provider not in onnxruntime.get_available_providers():
            raise Ki67Error(device, f"this onnxruntime has no {provider}", remedy)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # errors are raised, so they need not also be printed
        options.enable_mem_pattern = False  # DirectML cannot use it, and tiles differ in size
        try:
            runtime = onnxruntime.InferenceSession(content, options, [provider], enable_fallback=0)
        except Exception as error:  # onnxruntime's errors have no common base
            if device != "cpu":
                cls.of(path, content)
                raise Ki67Error(device, f"it cannot run {path.name} ({error})", remedy) from error
            raise ModelError(path, f"not a usable ONNX file ({error})", REMEDY) from error
        if runtime.get_providers()[0] != provider:  # its libraries did not load
            raise Ki67Error(device, f"{provider} does not start", remedy)
        if len(runtime.get_inputs()) != 1:
            raise ModelError(path, "it must have one input, the image", REMEDY)
        return cls(path, hashlib.sha256(content).hexdigest(), runtime, device)

    @property
    def stated(self) -> dict[str, Any]:
        """What the model says of itself, unchecked."""
        text = self.runtime.get_modelmeta().custom_metadata_map.get(KEY, "{}")
        try:
            return dict(json.loads(text))
        except (ValueError, TypeError, RecursionError) as error:
            raise ModelError(self.path, "its metadata is not a JSON object", REMEDY) from error

    def spec(self, kind: type[Spec]) -> Spec:
        if not self.stated:
            cause = "it does not state its pixel size (mpp) or how to prepare its input"
            raise ModelError(self.path, cause, "Add these with `ki67qp model`")
        return validated(kind, self.stated, self.path)

    def run(self, names: Sequence[str], image: NDArray[Any]) -> list[NDArray[np.float32]]:
        try:
            with nullcontext() if self.device == "cpu" else self._turn:
                return self.runtime.run(list(names), {self.runtime.get_inputs()[0].name: image})
        except Exception as error:  # onnxruntime's errors have no common base
            raise ModelError(self.path, f"the model does not run ({error})", REMEDY) from error

    def recorded(self, role: str) -> dict[str, str]:
        """What a result keeps of the model."""
        return {role: self.path.name, f"{role}_sha256": self.sha256}


def validated(kind: type[Spec], stated: object, source: Path) -> Spec:
    """Check metadata, and name each fault."""
    try:
        return kind.model_validate(stated)
    except ValidationError as error:
        faults = "; ".join(
            f"{' '.join(map(str, e['loc']))}: {e['msg']}".lstrip(": ") for e in error.errors()
        )
        raise ModelError(source, f"its metadata is missing or wrong ({faults})", REMEDY) from error


def normalised(
    rgb: NDArray[np.uint8], divisor: ArrayLike, mean: ArrayLike, std: ArrayLike
) -> NDArray[np.float32]:
    """Turn (H, W, 3) pixels into (3, H, W) planes of (pixel / divisor - mean) / std."""
    light = np.arange(256)[:, None] / np.asarray(divisor)
    tables = np.ascontiguousarray(((light - np.asarray(mean)) / np.asarray(std)).T, np.float32)
    planes = np.empty((3, *rgb.shape[:2]), np.float32)
    for channel, table, plane in zip(cv2.split(rgb), tables, planes, strict=True):
        cv2.LUT(channel, table, plane)
    return planes


def shipped(name: str) -> Path:
    """Shipped weights: inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    root = package if (package / "onnx_models").is_dir() else package.parent
    return root / "onnx_models" / f"{name}.onnx"


def read_model(path: str | PathLike[str]) -> bytes:
    try:
        if Path(path).stat().st_size > MOST_BYTES:
            raise ModelError(path, f"it is over {MOST_BYTES / 1e9:g} GB", REMEDY)
        return Path(path).read_bytes()
    except OSError as error:
        raise ModelError(path, error.strerror, "Check the path of the model") from error
