"""The contracts that models keep, and running them."""

from .either import checked
from .full import MOST_DAB, OUTPUTS, Maps, Model, ModelSpec, load_model, model_from
from .session import Device, read_model, shipped
from .stage import StageModel, first_voter, load_stage_model
from .stage_spec import StageSpec

__all__ = [
    "MOST_DAB",
    "OUTPUTS",
    "Device",
    "Maps",
    "Model",
    "ModelSpec",
    "StageModel",
    "StageSpec",
    "checked",
    "first_voter",
    "load_model",
    "load_stage_model",
    "model_from",
    "read_model",
    "shipped",
]
