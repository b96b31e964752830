"""The contract of a full model, which gives the default method its tumour and its nuclei."""

from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, PositiveFloat, field_validator

from ..counts import IMMUNE, STROMA, TUMOUR
from ..errors import ModelError
from .session import REMEDY, Device, Session, normalised, read_model, shipped

Maps = dict[str, NDArray[np.float32]]
MOST_DAB = 3
# A model that takes bytes gets glass at this level, which leaves room for a tenth more light.
GLASS_LEVEL = 232

# Each output's name and channels.
OUTPUTS = {"centre": 1, "classes": 3, "positive": 1, "shape": 3, "tumour": 1}
STRIDES = (1, 2, 4, 8)


class ModelSpec(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """What a model states about itself, as JSON under the ONNX metadata key `ki67qp`."""

    format: Literal[1] = 1
    mpp: Annotated[float, Field(ge=0.1, le=2)]
    mean: tuple[float, float, float]
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    classes: tuple[str, str, str]
    halo_px: Annotated[int, Field(ge=0, le=512)]
    align_px: Literal[16, 32, 64]
    centre_threshold: Annotated[float, Field(gt=0, lt=1)]
    dab_share: Annotated[float, Field(gt=0, lt=1)] | None = None
    dab_threshold: Annotated[float, Field(gt=0, le=MOST_DAB)] | None = None
    features: tuple[str, ...] = ()

    @field_validator("classes")
    @classmethod
    def _known(cls, classes: tuple[str, str, str]) -> tuple[str, str, str]:
        if set(classes) != {TUMOUR, IMMUNE, STROMA}:
            raise ValueError(f"must be {TUMOUR}, {IMMUNE} and {STROMA}, in any order")
        return classes


@dataclass(frozen=True)
class Model:
    """A checked full model."""

    session: Session
    spec: ModelSpec
    extra: tuple[str, ...] = ()  # outputs to return beyond those of the contract

    def __call__(self, rgb: NDArray[np.uint8], background: NDArray[np.float32]) -> Maps:
        """Map (H, W, 3) pixels, on glass of the colour `background`, to (C, h, w) outputs."""
        names, path = [*OUTPUTS, *self.extra], self.session.path
        if self.session.runtime.get_inputs()[0].type == "tensor(uint8)":
            image: NDArray[Any] = cv2.transform(rgb, np.diag(GLASS_LEVEL / background))
        else:
            image = normalised(rgb, background, self.spec.mean, self.spec.std)
        outputs = self.session.run(names, image[None])
        for (name, channels), output in zip(OUTPUTS.items(), outputs, strict=False):
            allowed = [(1, channels, len(rgb) // s, rgb.shape[1] // s) for s in STRIDES]
            if output.shape not in allowed:
                raise ModelError(path, f"output {name} has the shape {output.shape}", REMEDY)
            low, high = (-20, 20) if name == "shape" else (-1e-3, 1.001)
            if not low <= output.min() <= output.max() <= high:
                raise ModelError(path, f"output {name} is NaN or out of range", REMEDY)
        return {name: output[0] for name, output in zip(names, outputs, strict=True)}


def load_model(path: str | PathLike[str] | None = None, device: Device = "cpu") -> Model:
    """Load and check a model; by default the shipped one, in 8 bits unless it is for a GPU."""
    path = Path(path or shipped("default-int8" if device == "cpu" else "default"))
    return model_from(path, read_model(path), device)


@lru_cache(maxsize=2)
def model_from(path: Path, content: bytes, device: Device = "cpu") -> Model:
    """Load and check the bytes of an ONNX file, which messages call `path`."""
    session = Session.of(path, content, device)
    if "kind" in session.stated:
        remedy = "Give it as the tumour model or the nuclei model"
        raise ModelError(path, "it is a model for one stage, not a full one", remedy)
    model = Model(session, session.spec(ModelSpec))
    model(np.full((128, 192, 3), 200, np.uint8), np.full(3, 240, np.float32))
    return model
