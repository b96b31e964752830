"""Run a model for one stage: a window classifier, a dense map or a nucleus detector."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ModelError
from .session import REMEDY, Device, Session, normalised, read_model
from .stage_spec import MOST_SIDE_PX, StageSpec

TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(uint8)": np.uint8}
BATCH_PIXELS, GPU_BATCH_PIXELS = 512**2, 2048**2
MOST_BATCH = 1024
# More windows than this along one window's side add time and nothing else.
MOST_OVERLAP = 32


@dataclass(frozen=True)
class StageModel:
    """A model and what it states. Its methods give probabilities, with the classes last."""

    session: Session
    spec: StageSpec

    def _refusal(self, cause: str) -> ModelError:
        return ModelError(self.session.path, cause, REMEDY)

    @cached_property
    def _input(self) -> Any:
        given = self.session.runtime.get_inputs()[0]
        if len(given.shape) != 4 or given.type not in TYPES:
            cause = f"its input is {given.type} {given.shape}, not a batch of RGB images"
            raise self._refusal(cause)
        as_they_are = (self.spec.divisor, *self.spec.mean, *self.spec.std) == (1, 0, 0, 0, 1, 1, 1)
        if given.type == "tensor(uint8)" and not as_they_are:
            raise self._refusal("its input is uint8, so its divisor must be 1, with no mean or std")
        return given

    @cached_property
    def layout(self) -> str:
        shape = self._input.shape
        seen = [name for name, axis in (("NCHW", 1), ("NHWC", 3)) if shape[axis] == 3]
        if not seen and self.spec.layout is None:
            raise self._refusal(f"its input {shape} has no axis of three colours")
        return self.spec.layout or seen[0]

    @cached_property
    def fixed_px(self) -> int | None:
        """The side of the input, if only one will do."""
        sides = self._input.shape[2:] if self.layout == "NCHW" else self._input.shape[1:3]
        height, width = (side if isinstance(side, int) else None for side in sides)
        if height != width or (height or 0) > MOST_SIDE_PX:
            cause = f"its input {self._input.shape} must be free, or a square up to {MOST_SIDE_PX}"
            raise self._refusal(cause)
        return height

    @cached_property
    def _fixed_batch(self) -> int | None:
        count = self._input.shape[0]
        if isinstance(count, int) and not 0 < count <= MOST_BATCH:
            raise self._refusal(f"its batch is fixed at {count}, not at 1 to {MOST_BATCH}")
        return count if isinstance(count, int) else None

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        names = tuple(output.name for output in self.session.runtime.get_outputs())
        if len(names) > 1 and not self.spec.outputs:
            raise self._refusal(f"it has the outputs {', '.join(names)}, and names none to use")
        return self.spec.outputs or names

    @cached_property
    def window_px(self) -> int:
        side = self.spec.window_px or self.fixed_px
        if side is None:
            raise self._refusal("its input has a free size, and it does not state window_px")
        if self.fixed_px not in (None, side):
            raise self._refusal(f"its input is {self.fixed_px} px, but it states {side}")
        return side

    @cached_property
    def stride_px(self) -> int:
        stride = self.spec.stride_px or self.window_px // 2
        if not self.window_px / MOST_OVERLAP <= stride <= self.window_px:
            raise self._refusal(
                f"stride_px must be from 1/{MOST_OVERLAP} of the window to all of it"
            )
        return stride

    def channels(self, *names: str) -> NDArray[np.float32]:
        """A vector that sums the probabilities of these classes."""
        return np.isin(self.spec.classes, names).astype(np.float32)

    def prepared(self, rgb: NDArray[np.uint8], background: NDArray[np.float32]) -> NDArray[Any]:
        """The (3, H, W) input for (H, W, 3) pixels on glass of the colour `background`."""
        divisor = background if self.spec.divisor == "glass" else self.spec.divisor
        planes = normalised(rgb, divisor, self.spec.mean, self.spec.std)
        return planes.astype(TYPES[self._input.type], copy=False)

    def raw(self, images: NDArray[Any], names: Sequence[str]) -> list[NDArray[np.float32]]:
        """The named tensors, as (N, h, w, C), for `prepared` images of shape (N, 3, H, W)."""
        count, first = len(images), self.layout == "NCHW"
        if self._fixed_batch:
            images = np.resize(images, (self._fixed_batch, *images.shape[1:]))
        batch = np.ascontiguousarray(images if first else images.transpose(0, 2, 3, 1))
        found = []
        for name, output in zip(names, self.session.run(names, batch), strict=True):
            if not isinstance(output, np.ndarray) or output.dtype.kind != "f":
                raise self._refusal(f"output {name} is not a tensor of floats")
            if output.shape[:1] != (len(batch),) or output.ndim > 4:
                raise self._refusal(f"output {name} has the shape {output.shape}")
            if output.ndim <= 2:
                output = output.reshape(len(batch), 1, 1, -1)
            elif output.ndim == 3:
                output = output[..., None]
            elif first:
                output = output.transpose(0, 2, 3, 1)
            found.append(output[:count].astype(np.float32, copy=False))
        return found

    def _probabilities(self, images: NDArray[Any]) -> NDArray[np.float32]:
        """(N, h, w, C). Of several outputs, the median, which is over a half where most are."""
        voters = []
        for name, output in zip(self.outputs, self.raw(images, self.outputs), strict=True):
            if output.shape[3] != len(self.spec.classes):
                cause = f"output {name} has {output.shape[3]} channels"
                raise self._refusal(f"{cause}, but it states {len(self.spec.classes)} classes")
            if not np.isfinite(output).all():
                raise self._refusal(f"output {name} is NaN or infinite")
            if self.spec.values == "logits":
                # The logit of a single class is against a second class at zero.
                against = np.logaddexp(output, 0) if output.shape[3] == 1 else output
                output = np.exp(output - np.logaddexp.reduce(against, axis=3, keepdims=True))
            elif not -1e-3 <= output.min() <= output.max() <= 1.001:
                raise self._refusal(
                    f"output {name} is outside 0 to 1, so it holds no probabilities"
                )
            voters.append(output)
        if len({voter.shape for voter in voters}) > 1:
            raise self._refusal("its outputs differ in shape")
        return voters[0] if len(voters) == 1 else np.median(voters, axis=0)

    def each_window(self, image: NDArray[Any], wanted: NDArray[np.bool_]) -> NDArray[np.float32]:
        """Run the `wanted` windows of a `prepared` image one by one; the others get zeros."""
        side, stride = self.window_px, self.stride_px
        windows = np.lib.stride_tricks.sliding_window_view(image, (3, side, side))
        windows = windows[0, ::stride, ::stride]
        found = np.zeros((*wanted.shape, len(self.spec.classes)), np.float32)
        rows, columns = np.nonzero(wanted)
        pixels = BATCH_PIXELS if self.session.device == "cpu" else GPU_BATCH_PIXELS
        count = self._fixed_batch or max(1, pixels // side**2)
        for start in range(0, len(rows), count):
            at = rows[start : start + count], columns[start : start + count]
            found[at] = self._sized(self._probabilities(windows[at]), 1, 1)[:, 0, 0]
        return found

    def all_windows(self, image: NDArray[Any]) -> NDArray[np.float32]:
        """Run a `shared` model once for every window of a `prepared` image."""
        rows, columns = ((side - self.window_px) // self.stride_px + 1 for side in image.shape[1:])
        return self._sized(self._probabilities(image[None]), rows, columns)[0]

    def _sized(self, found: NDArray[np.float32], rows: int, columns: int) -> NDArray[np.float32]:
        if found.shape[1:3] != (rows, columns):
            cause = f"its output has the shape {found.shape[1:3]} for {rows} x {columns} windows"
            raise self._refusal(cause)
        return found

    def dense(self, image: NDArray[Any]) -> NDArray[np.float32]:
        """The (H / s, W / s, C) map of a `prepared` image."""
        found = self._probabilities(image[None])[0]
        stride = image.shape[1] // max(1, len(found))
        covers = (stride * found.shape[0], stride * found.shape[1]) == image.shape[1:]
        if not covers or min(found.shape[:2]) < 2 or stride not in (1, 2, 4, 8, 16, 32):
            cause = f"its output has the shape {found.shape[:2]} for an input of {image.shape[1:]}"
            raise self._refusal(cause)
        if self.spec.halo_px % stride or stride > self.spec.align_px:
            raise self._refusal(f"halo_px and align_px must be multiples of its stride, {stride}")
        return found

    def trial(self) -> NDArray[np.float32]:
        """Run on an image of white, black and noise, which finds most faults before any work."""
        windows = self.spec.kind == "windows"
        if windows:
            side = self.window_px + self.stride_px
        elif (side := self.fixed_px or 256) < 3 * self.spec.halo_px and self.fixed_px:
            raise self._refusal(f"its input of {side} px is too small for its halo_px")
        rgb = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
        rgb[: side // 4], rgb[:, : side // 4] = 255, 0
        image = self.prepared(rgb, np.full(3, 240, np.float32))
        if self.spec.shared:
            self.all_windows(image)
        return self.each_window(image, np.ones((2, 2), bool)) if windows else self.dense(image)


def load_stage_model(path: str | PathLike[str], device: Device = "cpu") -> StageModel:
    return stage_model_from(Path(path), read_model(path), device)


@lru_cache(maxsize=6)
def stage_model_from(path: Path, content: bytes, device: Device = "cpu") -> StageModel:
    """Load and check the bytes of an ONNX file, which messages call `path`."""
    session = Session.of(path, content, device)
    if session.stated and "kind" not in session.stated:
        raise ModelError(path, "it states no kind, as only a full model may", REMEDY)
    model = StageModel(session, session.spec(StageSpec))
    model.trial()
    return model


@lru_cache(maxsize=1)
def first_voter(model: StageModel) -> StageModel:
    """The first model of an ensemble, without the work of the others."""
    from .editing import pruned  # onnx takes a time to import that scoring does not otherwise need

    first = model.outputs[:1]
    return StageModel(
        pruned(model.session, first), model.spec.model_copy(update={"outputs": first})
    )
