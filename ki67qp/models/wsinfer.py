"""WSInfer's description of a patch classifier, in the terms of our contract."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from ..errors import ModelError
from .session import validated


class _Size(BaseModel):
    size: PositiveInt | tuple[PositiveInt] | tuple[PositiveInt, PositiveInt]


class _Moments(BaseModel):
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


class _Resize(BaseModel):
    name: Literal["Resize"]
    arguments: _Size


class _ToTensor(BaseModel):
    name: Literal["ToTensor"]


class _Normalize(BaseModel):
    name: Literal["Normalize"]
    arguments: _Moments


class _Config(BaseModel):
    patch_size_pixels: PositiveInt
    spacing_um_px: PositiveFloat
    class_names: tuple[str, ...]
    transform: list[Annotated[_Resize | _ToTensor | _Normalize, Field(discriminator="name")]]


def from_wsinfer(content: dict[str, Any], source: Path) -> dict[str, Any]:
    """A resized patch is the same as a patch that is read at another pixel size."""
    config, remedy = validated(_Config, content, source), "State its keys as in docs/models.md"
    names = [step.name for step in config.transform]
    if "ToTensor" not in names or len(set(names)) < len(names):
        raise ModelError(source, "its transform lacks ToTensor, or repeats a step", remedy)
    side, moments = config.patch_size_pixels, {}
    for step in config.transform:
        if isinstance(step, _Normalize):
            moments = step.arguments.model_dump()
        elif isinstance(step, _Resize):
            size = step.arguments.size
            side, *other = {size} if isinstance(size, int) else set(size)
            if other:
                raise ModelError(source, "it resizes to a shape that is not square", remedy)
    return moments | {
        "kind": "windows",
        "mpp": config.spacing_um_px * config.patch_size_pixels / side,
        "window_px": side,
        "divisor": 255,
        "values": "logits",
        "classes": config.class_names,
    }
