"""How to score an image, as one value that can be sent to another process."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from shapely import MultiPolygon

from .methods.choice import MethodLike, prepare_method
from .methods.loop import TILE_PX, Progress, TileLoop
from .methods.run import score_scene
from .methods.scene import Method, Scene
from .methods.survey import FINEST_MPP, survey_slide
from .models import Device, load_model
from .results import Result
from .scoring.rules import Rules
from .slides import Slide

MODELS = ("model", "tumour_model", "nuclei_model")


@dataclass(frozen=True, kw_only=True)
class Options:
    """Those of `ki67qp.score`, but for the region and the progress."""

    mpp: float | None = None
    method: MethodLike = "default"
    model: str | PathLike[str] | None = None
    tumour_model: str | PathLike[str] | None = None
    nuclei_model: str | PathLike[str] | None = None
    dab_threshold: float | None = None
    device: Device = "cpu"
    threads: int | None = None
    tile_px: int = TILE_PX
    rules: Rules = field(default_factory=Rules)

    @classmethod
    def of(cls, **options: Any) -> "Options":
        """From keywords, among them those of `Rules`."""
        rules = Rules(**taken(options, Rules))
        return cls(**options, rules=rules)

    def prepared(self) -> Method:
        """Load and check the models, and refuse an option that would have no effect."""
        TileLoop(self.tile_px, self.threads)
        models = self.model, self.tumour_model, self.nuclei_model
        return prepare_method(self.method, *models, self.dab_threshold, self.device)

    @property
    def models(self) -> dict[str, Path]:
        """The files that were given, from any working folder."""
        return {name: Path(path).absolute() for name in MODELS if (path := getattr(self, name))}

    @property
    def method_name(self) -> str:
        return self.method if isinstance(self.method, str) else self.method.name

    @property
    def finest_mpp(self) -> float:
        """The finest pixels that the method is known to need; any other model may need them all."""
        if self.tumour_model or self.nuclei_model or self.method_name == "dcis":
            return 0
        return min(FINEST_MPP, load_model(self.model).spec.mpp)

    def score(
        self,
        slide: Slide,
        area: MultiPolygon | None,
        progress: Progress | None,
        mpp_source: str = "file",
        amend: Callable[..., MultiPolygon] | None = None,
    ) -> Result:
        """`amend` takes the tumour that was found and what is scored, and corrects the first."""
        method, loop = self.prepared(), TileLoop(self.tile_px, self.threads, progress)
        scene = Scene(slide, survey_slide(slide, loop), area, loop)
        if amend:
            scene = replace(scene, amend=partial(amend, limit=scene.limit))
        result = score_scene(scene, method, mpp_source if self.mpp is None else "user")
        settings = {"device": self.device, "rules": asdict(self.rules)}
        return replace(result, provenance={**result.provenance, **settings})


def taken(options: dict[str, Any], kind: Any) -> dict[str, Any]:
    """Remove from `options` those that are fields of a dataclass."""
    return {one.name: options.pop(one.name) for one in fields(kind) if one.name in options}
