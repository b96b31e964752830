"""What a model for one stage states about itself."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, PositiveFloat, field_validator, model_validator

from ..counts import IMMUNE, NEGATIVE, POSITIVE, STROMA, TUMOUR

NUCLEUS, BACKGROUND = "Nucleus", "Background"
DETECTED = (BACKGROUND, NUCLEUS, TUMOUR, POSITIVE, NEGATIVE, IMMUNE, STROMA)
_SPELLINGS = {name.lower(): name for name in DETECTED} | {
    "positive": POSITIVE,
    "negative": NEGATIVE,
}
MOST_SIDE_PX = 2048


class StageSpec(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """JSON under the ONNX metadata key `ki67qp`. docs/models.md explains each key."""

    format: Literal[1] = 1
    kind: Literal["windows", "map", "nuclei"]
    mpp: Annotated[float, Field(ge=0.1, le=8)]
    divisor: PositiveFloat | Literal["glass"]
    mean: tuple[float, float, float] = (0, 0, 0)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (1, 1, 1)
    values: Literal["logits", "probabilities"]
    classes: Annotated[tuple[str, ...], Field(min_length=1)]
    outputs: tuple[str, ...] = ()
    layout: Literal["NCHW", "NHWC"] | None = None

    window_px: Annotated[int, Field(ge=8, le=MOST_SIDE_PX)] | None = None
    stride_px: Annotated[int, Field(ge=1)] | None = None
    shared: bool = False
    features: tuple[str, ...] = ()

    halo_px: Annotated[int, Field(ge=0, le=512)] = 32
    align_px: Literal[16, 32, 64, 128] = 32
    centre_threshold: Annotated[float, Field(gt=0, lt=1)] = 0.5

    @field_validator("classes")
    @classmethod
    def _spelled(cls, classes: tuple[str, ...]) -> tuple[str, ...]:
        plain = (name.strip().lower().replace("tumour", "tumor") for name in classes)
        return tuple(_SPELLINGS.get(key, name) for key, name in zip(plain, classes, strict=True))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.shared and not (self.kind == "windows" and self.window_px and self.stride_px):
            raise ValueError("a shared model is of the kind windows, with window_px and stride_px")
        if len(self.outputs) % 2 == 0 and self.outputs:
            raise ValueError("outputs vote, so their number must be odd")
        if self.kind == "nuclei":
            if not set() < set(self.classes) - {BACKGROUND} <= set(DETECTED):
                raise ValueError(f"a detector's classes must be among {', '.join(DETECTED)}")
            if self.mpp > 2:
                raise ValueError("nuclei cannot be found at an mpp over 2")
        return self
