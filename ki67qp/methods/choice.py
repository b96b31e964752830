"""From what a user asks for to a method that is ready to run."""

from os import PathLike
from typing import TypeAlias

from ..errors import Ki67Error, ModelError
from ..models import MOST_DAB, Device, load_model, load_stage_model
from .dcis import Dcis
from .default import Default
from .detector import Detector
from .ptm_net import PtmNet
from .scene import Method
from .tumour import load_tumour_model

MethodLike: TypeAlias = str | Dcis | PtmNet
PAPERS: dict[str, type[Dcis | PtmNet]] = {Dcis.name: Dcis, PtmNet.name: PtmNet}


def prepare_method(
    method: MethodLike = "default",
    model: str | PathLike[str] | None = None,
    tumour_model: str | PathLike[str] | None = None,
    nuclei_model: str | PathLike[str] | None = None,
    dab_threshold: float | None = None,
    device: Device = "cpu",
) -> Method:
    """Load and check the models, and refuse an option that would have no effect."""
    check_dab_threshold(dab_threshold)
    detector = (
        None
        if nuclei_model is None
        else Detector(load_stage_model(nuclei_model, device), dab_threshold)
    )
    if detector and (kind := detector.model.spec.kind) != "nuclei":
        raise ModelError(nuclei_model, f"its kind is {kind}, not nuclei", "Give a nucleus detector")
    if model is not None and (method != "default" or (tumour_model and nuclei_model)):
        remedy = "Leave it out, or give it as the tumour model if it is one"
        raise ModelError(model, "only the default method's own stages use a full model", remedy)
    if method == "default":
        regions = None if tumour_model is None else load_tumour_model(tumour_model, device)
        return Default(load_model(model, device), dab_threshold, regions, detector)

    if isinstance(method, str):
        if method not in PAPERS:
            raise Ki67Error("method", f"{method!r} is not known", "Give default, dcis or ptm-net")
        method = PAPERS[method]()
    if dab_threshold is not None and not detector:
        raise Ki67Error("DAB threshold", f"{method.name} sets its own", "Leave it out")
    return method.with_models(tumour_model, detector, device)


def check_dab_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 < threshold <= MOST_DAB:
        remedy = f"Give an optical density above 0 and up to {MOST_DAB}, such as 0.2"
        raise Ki67Error("DAB threshold", f"{threshold} is out of range", remedy)
